"""Running an action from a workflow, so that it never happens more often than its binding allows.

A recorded step turns the call into a plan. Each attempt is then an activity or a child of its own, which Temporal never
retries, because only that shows which attempts went unanswered.
"""

import asyncio
import math
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, get_args

from temporalio import exceptions, workflow
from temporalio.common import RawValue, RetryPolicy

from turnstep.schemas import limits
from turnstep.schemas.bindings import FailureRule
from turnstep.schemas.calls import (
    ATTEMPT,
    ATTEMPT_FAILED,
    PLAN,
    PREPARE,
    READ_RESULT,
    Attempt,
    AttemptFailure,
    Call,
    Callee,
    Delivery,
    Outcome,
    Plan,
    compact,
    unknown_outcome,
)
from turnstep.schemas.consent import Rules
from turnstep.schemas.events import Failure, FailureKind
from turnstep.schemas.frozen import Json, size_of
from turnstep.workflows import room
from turnstep.workflows.heartbeat import HEARTBEAT
from turnstep.workflows.revision import revised

ONCE = RetryPolicy(maximum_attempts=1)
# A worker of the first release lacks the step that prepares a call, and fails it.
UNTIL_TAKEN = RetryPolicy(initial_interval=timedelta(seconds=0.1), maximum_interval=timedelta(seconds=1))
STEP_TIMEOUT = timedelta(seconds=10)
STEP_TIMEOUT_IN_ALL = timedelta(seconds=60)
DISAGREEMENT_WAIT = 0.2
# An attempt times itself out. Temporal's own time-out comes this much later, and is only the backstop.
GRACE = timedelta(seconds=5)
# Someone is waiting for the reply. A server that asks for longer is reported to the model instead.
LONGEST_WAIT = 60
SUMMARY_BYTES = 200
# The types of error with which a callee ends that was stopped part-way.
INTERRUPTIONS = ("CancelledError", "WorkerShutdown")


async def prepare(call: Call, *, summary: str, task_queue: str | None = None) -> Outcome:
    """A plan with settled inputs, or else why the call could not run.

    This is a regular activity. A question may follow, and the updates that a local one would hold back must not.
    """
    if unsendable := _unsendable(call):
        return Outcome(failure=unsendable.failure)
    step = workflow.execute_activity(
        PREPARE,
        compact(call),
        task_queue=task_queue,
        start_to_close_timeout=STEP_TIMEOUT,
        schedule_to_close_timeout=STEP_TIMEOUT_IN_ALL,
        retry_policy=UNTIL_TAKEN,
        summary=_fit(f"Prepare {summary}"),
    )
    try:
        plan = Plan.model_validate(await _cancellable(step))
    except exceptions.FailureError as error:
        return Outcome(failure=(_reported(error) or _not_started(call)).failure)
    if call.repeat and not plan.repeatable and plan.attempts == 1:
        return Outcome(failure=unknown_outcome(call.action_id))
    parameters = call.parameters if plan.parameters is None else plan.parameters
    return Outcome(plan=plan.model_copy(update={"parameters": parameters}))


async def perform(
    call: Call, *, summary: str, task_queue: str | None = None, known: Plan | None = None, planned: Plan | None = None
) -> Outcome:
    """Make a call, with as many attempts as its binding allows. Only cancellation raises.

    The outcome says `again` if the binding has changed, or has rules that the caller has not seen.

    Args:
        known: A plan recorded earlier, which spares the step that makes one. Only our own activity can tell if it
            still holds.
        planned: This call's own plan, whose rules have been applied.
    """
    assumed = known if known and not (planned or known.callee or call.repeat) else None
    plan = _unsendable(call) or planned or assumed or await _plan(call, summary, task_queue)
    if isinstance(plan, AttemptFailure):
        return Outcome(failure=unknown_outcome(call.action_id) if call.repeat else plan.failure)
    if plan is not planned and plan.rules and plan.rules.come_first:
        return Outcome(plan=plan, again=True)
    first = _first_attempt(call, plan, assumed=assumed is not None)
    in_doubt = call.repeat and not plan.repeatable
    failure, tried = unknown_outcome(call.action_id), list[Failure | None]()
    for number in range(2 if in_doubt else 1, plan.attempts + 1):
        label = summary if number == 1 else f"{summary} (attempt {number})"
        ended = await _attempt(first.model_copy(update={"number": number}), plan, label, task_queue)
        if isinstance(ended, Outcome):
            return ended.model_copy(update={"plan": plan, "attempts": [*tried, None]})
        if ended.outdated:
            if not assumed:  # The plan is fresh, so two workers disagree.
                await workflow.sleep(DISAGREEMENT_WAIT, summary=_fit(f"Wait to plan {summary} again"))
            return Outcome(failure=unknown_outcome(call.action_id) if in_doubt else None, attempts=tried, again=True)
        tried.append(failure := ended.failure)
        in_doubt |= ended.unanswered and not plan.repeatable
        wait = min(2 ** (number - 2), 30) if ended.wait is None else ended.wait
        if wait > LONGEST_WAIT:
            failure = failure.model_copy(update={"message": f"{failure.message} Try in {math.ceil(wait)} seconds."})
        if not ended.retry or number == plan.attempts or wait > LONGEST_WAIT:
            break
        if room.is_spent() and revised():  # Each attempt writes the inputs to history again.
            break
        if wait > 0:
            await workflow.sleep(wait, summary=_fit(f"Wait to retry {summary}"))
    if in_doubt and not failure.outcome_unknown:
        failure = unknown_outcome(call.action_id)
    return Outcome(failure=failure, simulated=plan.kind == "simulated", plan=plan, attempts=tried)


def _first_attempt(call: Call, plan: Plan, *, assumed: bool) -> Attempt:
    if not assumed:
        parameters = call.parameters if plan.parameters is None else plan.parameters
        call = call.model_copy(update={"parameters": parameters, "inputs": None, "settled": plan.settled})
    if plan.rules and plan.rules.are_new:
        # A worker of the first release would skip `rules`. But no plan of its own names a binding, so it declines this.
        named = plan.policy.model_copy(update={"binding": plan.binding or call.target})
        return Attempt(call=call, assumed=named, rules=plan.rules.digest)
    return Attempt(call=call, assumed=plan) if assumed else Attempt(call=call, rules=(plan.rules or Rules()).digest)


def _unsendable(call: Call) -> AttemptFailure | None:
    try:
        size = size_of(call)
    except ValueError:
        return AttemptFailure(
            failure=Failure(kind="escalate", message=f"The inputs of {call.action_id} are not JSON data.")
        )
    if size > limits.PAYLOAD_BYTES:
        message = f"The inputs of {call.action_id} are over the payload limit of {limits.PAYLOAD_BYTES} bytes."
        return AttemptFailure(failure=Failure(kind="ask_user", message=message))
    return None


async def _plan(call: Call, summary: str, task_queue: str | None) -> Plan | AttemptFailure:
    try:
        return Plan.model_validate(await _step(PLAN, [compact(call)], f"Check {summary}", task_queue))
    except exceptions.FailureError as error:
        return _reported(error) or _not_started(call)


async def _attempt(attempt: Attempt, plan: Plan, summary: str, task_queue: str | None) -> Outcome | AttemptFailure:
    call = attempt.call
    try:
        if plan.callee is None:
            return Outcome.model_validate(await _cancellable(_run_here(attempt, plan, summary, task_queue)))
        returned = await _cancellable(_run_callee(attempt, plan, plan.callee, summary, task_queue))
    except exceptions.FailureError as error:
        return _failure_of(error, call, plan.callee)
    return await _read(returned, call, plan, summary, task_queue)


async def _read(
    returned: RawValue | None, call: Call, plan: Plan, summary: str, task_queue: str | None
) -> Outcome | AttemptFailure:
    delivery = Delivery(call=call.model_copy(update={"parameters": {}, "settled": None}), plan=plan.policy)
    if returned and returned.payload.ByteSize() + size_of(delivery) > limits.PAYLOAD_BYTES:
        return AttemptFailure.unusable(call.action_id, "it is over the payload limit", repeatable=plan.repeatable)
    try:
        return Outcome.model_validate(
            await _step(READ_RESULT, [compact(delivery), returned], f"Read {summary}", task_queue)
        )
    except exceptions.FailureError as error:
        return _reported(error) or AttemptFailure.unusable(
            call.action_id, "it could not be read", repeatable=plan.repeatable
        )


async def _run_here(attempt: Attempt, plan: Plan, summary: str, task_queue: str | None) -> Any:
    return await workflow.execute_activity(
        ATTEMPT,
        compact(attempt),
        task_queue=task_queue,
        schedule_to_start_timeout=timedelta(seconds=plan.start_timeout),
        start_to_close_timeout=timedelta(seconds=plan.timeout or 0) + GRACE,
        heartbeat_timeout=HEARTBEAT,
        retry_policy=ONCE,
        summary=_fit(summary),
    )


async def _run_callee(attempt: Attempt, plan: Plan, callee: Callee, summary: str, task_queue: str | None) -> Any:
    """Its result is left undecoded: one that this worker cannot decode would fail every workflow task."""
    parameters = attempt.call.parameters
    timeout = timedelta(seconds=plan.timeout) if plan.timeout else None
    if plan.kind == "workflow":
        return await workflow.execute_child_workflow(
            callee.name,
            parameters,
            id=f"{callee.name}-{attempt.call.key}",
            task_queue=callee.task_queue or task_queue,
            result_type=RawValue,
            execution_timeout=timeout,
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            static_summary=_fit(summary),
        )
    return await workflow.execute_activity(
        callee.name,
        args=[parameters] if callee.arguments is None else [parameters.get(name) for name in callee.arguments],
        task_queue=callee.task_queue or task_queue,
        schedule_to_start_timeout=timedelta(seconds=plan.start_timeout),
        result_type=RawValue,
        start_to_close_timeout=timeout,
        retry_policy=ONCE,
        summary=_fit(summary),
    )


async def _step(name: str, args: list[Any], summary: str, task_queue: str | None) -> Any:
    """Run a step that has no effect on the world, and so can be retried freely."""
    options: Json = {
        "start_to_close_timeout": STEP_TIMEOUT,
        "schedule_to_close_timeout": STEP_TIMEOUT_IN_ALL,
        "retry_policy": RetryPolicy(maximum_attempts=3),
        "summary": _fit(summary),
    }
    if task_queue is None:
        return await _cancellable(workflow.execute_local_activity(name, args=args, **options))
    return await _cancellable(workflow.execute_activity(name, args=args, task_queue=task_queue, **options))


async def _cancellable(step: Coroutine[Any, Any, Any]) -> Any:
    """Await a step so that our own cancellation is always `CancelledError`.

    The SDK turns it into the step's failure, which looks just like a child that someone else cancelled.
    """
    task = asyncio.create_task(step)
    try:
        await workflow.wait([task])
    except asyncio.CancelledError:
        task.cancel()
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # or asyncio logs that failure
        raise
    return task.result()


def _fit(summary: str) -> str:
    return summary.encode()[:SUMMARY_BYTES].decode(errors="ignore")


def _failure_of(error: exceptions.FailureError, call: Call, callee: Callee | None) -> AttemptFailure:
    """What an attempt's error says about the world. Unless it proves otherwise, the action may have run."""
    ours = callee is None
    if ours and (failed := _reported(error)):
        return failed
    cause = error.cause
    # A chain that lets its own activity's error through has still given its answer.
    while isinstance(cause, exceptions.ActivityError | exceptions.ChildWorkflowError):
        cause = cause.cause
    match cause:
        case exceptions.TimeoutError(type=exceptions.TimeoutType.SCHEDULE_TO_START) if cause is error.cause:
            return _not_started(call)
        case exceptions.ApplicationError(type="NotFoundError") if ours:
            return _not_started(call)
        case exceptions.ApplicationError() if callee and (rule := _rule_for(cause, callee)):
            stated = AttemptFailure.stated(rule.failure(cause.message))
            return stated.model_copy(update={"retry": stated.retry and not cause.non_retryable})
        case exceptions.ApplicationError(type=kind) if not ours and kind not in INTERRUPTIONS:
            return AttemptFailure.fault(call.action_id, retry=not cause.non_retryable)
        case exceptions.CancelledError() | exceptions.TerminatedError():
            # A person stopped it, and would not want it started again.
            return AttemptFailure.silence(call.action_id).model_copy(update={"retry": False})
        case _:
            return AttemptFailure.silence(call.action_id)


def _rule_for(error: exceptions.ApplicationError, callee: Callee) -> FailureRule | None:
    """The binding's rule for an error's type, or else the kind of failure that the type itself names."""
    rule = callee.failures.get(error.type or "")
    # A worker of the first release may have been handed this plan, and gone on without its rules.
    if rule and (rule.settles_doubt or error.type not in INTERRUPTIONS) and revised():
        return rule
    return FailureRule.model_validate({"kind": error.type}) if error.type in get_args(FailureKind) else None


def cause_of(error: Exception) -> BaseException | None:
    """Why an activity failed. A local activity's error comes unwrapped."""
    return error.cause if isinstance(error, exceptions.ActivityError) else error


def _reported(error: Exception) -> AttemptFailure | None:
    """The failure that one of our own activities raised."""
    match cause_of(error):
        case exceptions.ApplicationError(type=kind, details=[failed]) if kind == ATTEMPT_FAILED:
            return AttemptFailure.model_validate(failed)
    return None


def _not_started(call: Call) -> AttemptFailure:
    return AttemptFailure.stated(
        Failure(kind="retry_later", message=f"{call.action_id} did not start: no worker took it.")
    )
