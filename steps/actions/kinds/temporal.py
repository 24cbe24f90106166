"""`kind = "activity"` and `kind = "workflow"`: the calling workflow schedules these itself, by name."""

from typing import Any

from turnstep.schemas.bindings import ActivityBinding, OutputFields, Terms, WorkflowBinding
from turnstep.schemas.calls import Callee
from turnstep.steps.actions.failures import UnusableResult
from turnstep.steps.actions.runner import Runner
from turnstep.steps.config.references import Place


class ActivityRunner(Runner):
    kind = "activity"

    def __init__(self, binding: ActivityBinding, place: Place) -> None:
        super().__init__(binding.over(Terms(attempts=1, timeout=30)), place)
        self.callee = Callee(
            name=binding.activity, task_queue=binding.task_queue, arguments=binding.arguments, fields=binding.outputs
        )


class WorkflowRunner(Runner):
    kind = "workflow"

    def __init__(self, binding: WorkflowBinding, place: Place) -> None:
        super().__init__(binding.over(Terms(attempts=1)), place)
        self.callee = Callee(name=binding.workflow, task_queue=binding.task_queue, fields=binding.outputs)


def payload_of(output: Any, fields: OutputFields, declared: dict[str, str]) -> Any:
    """A chain's result is its `text`, unless outputs are asked of it by name."""
    if not isinstance(output, dict) or fields or len(declared) > 1 or declared.keys() & output.keys():
        return output
    if "text" not in output and not declared:
        raise UnusableResult('the workflow\'s output has no "text"')
    return output.get("text")
