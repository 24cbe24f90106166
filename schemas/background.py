"""A call that goes on while its conversation does."""

from typing import Literal

from turnstep.schemas.agent import Action
from turnstep.schemas.calls import Call, Outcome, Plan
from turnstep.schemas.events import ActionEvent
from turnstep.schemas.frozen import Json, Record, added, skip_unknown_keys
from turnstep.schemas.statements import Statement

WORKFLOW = "TurnstepBackgroundAction"
ENDED = "background_ended"
RECORD_TURN = "turnstep_record_turn"


class Running(Record):
    """A background action that has not ended, or has not been told of yet."""

    id: str
    name: str
    started_at: str


class Job(Running):
    """All that a later run needs in order to take the call up where its turn left it."""

    action: Action
    by: Literal["model", "script", "hook"]
    event: ActionEvent
    key: str
    inputs: Json = {}
    settled: Json | None = None
    """Unset, they are the inputs."""
    suspects: list[str] = []
    then: list[Statement] = []
    depth: int = 1
    """How many background actions have led to it with no message in between, itself included."""
    chained: dict[str, Json] | None = added(None)
    """As in `Invocation`."""

    _stored_action = skip_unknown_keys("action")
    _stored_event = skip_unknown_keys("event")
    _stored_then = skip_unknown_keys("then")


class Launch(Record):
    """The input of the workflow that makes the call."""

    id: str
    call: Call
    plan: Plan | None = None


class Ended(Record):
    """The argument of the signal `background_ended`."""

    id: str
    outcome: Outcome


def workflow_id_of(name: str, job_id: str) -> str:
    return f"{name[:100]}-{job_id}"
