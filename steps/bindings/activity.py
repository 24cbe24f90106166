"""`kind = "activity"`: someone's existing activity, which the calling workflow schedules by name."""

from turnstep.schemas.bindings import ActivityBinding, Terms
from turnstep.schemas.calls import Callee
from turnstep.steps.actions.runner import Runner
from turnstep.steps.config import Place


class ActivityRunner(Runner):
    kind = "activity"

    def __init__(self, binding: ActivityBinding, place: Place) -> None:
        super().__init__(binding.over(Terms(attempts=1, timeout=30)), place)
        self.callee = Callee(
            name=binding.activity, task_queue=binding.task_queue, arguments=binding.arguments, fields=binding.outputs
        )
