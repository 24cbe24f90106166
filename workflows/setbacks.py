"""What Temporal's errors say about an attempt at an action."""

from typing import get_args

from temporalio import exceptions

from turnstep.schemas.calls import SETBACK, Call, Setback
from turnstep.schemas.failures import Failure, FailureKind


def setback_of(error: exceptions.FailureError, call: Call, *, ours: bool) -> Setback:
    """What an attempt's error says about the world. Unless it proves otherwise, the action may have run."""
    if ours and (setback := reported(error)):
        return setback
    cause = error.cause
    # A chain that lets its own activity's error through has still given its answer.
    while isinstance(cause, exceptions.ActivityError | exceptions.ChildWorkflowError):
        cause = cause.cause
    match cause:
        case exceptions.TimeoutError(type=exceptions.TimeoutType.SCHEDULE_TO_START) if cause is error.cause:
            return not_started(call)
        case exceptions.ApplicationError(type="NotFoundError") if ours:
            return not_started(call)
        case exceptions.ApplicationError(type=kind) if not ours and kind in get_args(FailureKind):
            stated = Setback.stated(Failure.model_validate({"kind": kind, "message": cause.message}))
            return stated.model_copy(update={"retry": stated.retry and not cause.non_retryable})
        case exceptions.ApplicationError(type=kind) if not ours and kind not in ("CancelledError", "WorkerShutdown"):
            return Setback.fault(call.action_id, retry=not cause.non_retryable)
        case exceptions.CancelledError() | exceptions.TerminatedError():
            # A person stopped it, and would not want it started again.
            return Setback.silence(call.action_id).model_copy(update={"retry": False})
        case _:
            return Setback.silence(call.action_id)


def reported(error: Exception) -> Setback | None:
    """The setback that one of our own activities raised. A local activity's error comes unwrapped."""
    match error.cause if isinstance(error, exceptions.ActivityError) else error:
        case exceptions.ApplicationError(type=kind, details=[setback]) if kind == SETBACK:
            return Setback.model_validate(setback)
    return None


def not_started(call: Call) -> Setback:
    return Setback.stated(Failure(kind="retry_later", message=f"{call.action_id} did not start: no worker took it."))


def unknown_outcome(call: Call) -> Failure:
    message = (
        f"{call.action_id} did not answer, so its outcome is unknown: it may have taken effect. "
        "The call must not be repeated. A person must check it."
    )
    return Failure(kind="escalate", message=message, outcome_unknown=True)
