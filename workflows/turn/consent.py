"""When a call needs a yes, and for how long that yes holds. None of it depends on the model's good sense.

A yes is given for one binding, one approver, one question and one set of inputs. If any of them is different when the
rules are applied again, the yes is withdrawn and the question is asked anew.
"""

import json
from collections.abc import Sequence

from turnstep.schemas import limits
from turnstep.schemas.calls import Contract, Outcome, Plan
from turnstep.schemas.consent import Confirmation, Consent
from turnstep.schemas.events import ActionEvent, Event, Failure, UserMessage
from turnstep.schemas.expressions import Expression, references
from turnstep.schemas.frozen import Json, size_of
from turnstep.workflows.turn import question, variables
from turnstep.workflows.turn.effects import Superseded, TurnFailed
from turnstep.workflows.turn.expressions import EvaluationError, Scope, evaluate, without_point_zero
from turnstep.workflows.turn.invocation import Condition, Invocation
from turnstep.workflows.turn.state import Turn

_NOT_AGREED = {
    "user": "The user did not agree to this call, so it was not made.",
    "staff": "The staff did not approve this call, so it was not made.",
}
_NOT_ALLOWED = "This call is no longer allowed, so it was not made."
_REPEATED = "This very call has already succeeded in this turn, so it was not made again. Tell the user of its result."
_CHANGED = "The call changed while the question waited."


async def gates(turn: Turn, call: Invocation) -> Outcome | None:
    """The host can write variables while a question waits, and so close what led to the call."""
    closed = next((condition for condition in call.conditions if not _stands(turn, condition)), None)
    if not (closed and call.consent and turn.effects.revised()):
        return None
    call.consent = call.consent.model_copy(update={"outcome": "withdrawn", "cause": f"No longer so: {closed.text}"})
    call.refused = True
    return Outcome(failure=Failure(kind="ask_user", message=_NOT_ALLOWED))


async def first_repeat(turn: Turn, call: Invocation) -> Outcome | None:
    """A model that loops is told once. After that, `ask` puts each repeat to a person."""
    if not (call.prepared and is_repeat(turn, call)) or turn.writes[_identity(call)]:
        return None
    turn.writes[_identity(call)] = True
    return Outcome(failure=Failure(kind="ask_user", message=_REPEATED))


def is_repeat(turn: Turn, call: Invocation) -> bool:
    again = call.by == "model" and bool(turn.writes) and _identity(call) in turn.writes
    return again and not _is_repeatable(call, call.prepared)


def note_write(turn: Turn, call: Invocation, outcome: Outcome) -> None:
    if not (outcome.failure or call.is_judge or _is_repeatable(call, outcome.plan)):
        turn.writes.setdefault(_identity(call), False)


def retrace(turn: Turn, history: Sequence[Event], call: Invocation) -> None:
    """Take this turn's writes from a history of the user's own. Its events leave out the inputs that are bound."""
    bound = {name: call.event.parameters.get(name) for name in call.bound}
    for event in history:
        if isinstance(event, UserMessage):
            turn.writes.clear()
        elif isinstance(event, ActionEvent) and (event.module_id, event.action_id) == (call.event.module_id, call.name):
            identity = _identity_of(turn.program.contract(call.action), event.parameters | bound)
            if event.failure is None:
                turn.writes.setdefault(identity, False)
            elif event.failure.message == _REPEATED:
                turn.writes[identity] = True


async def ask(turn: Turn, call: Invocation) -> Outcome | None:
    reason = call.consent.reason if call.consent else _reason(turn, call)
    if not reason or (call.by == "transition" and not turn.effects.revised()):
        return None
    rules, text = call.rules, _question(turn, call)
    subject = (call.binding, rules.approver, rules.question and text, call.settled)
    if subject == call.agreed:
        return None
    if call.consent:
        turn.effects.emit(call.trace(Outcome(failure=Failure(kind="ask_user", message=_CHANGED))))

    asked = Confirmation(
        id=turn.effects.new_key(),
        name=call.name,
        parameters=call.settled,
        question=text,
        approver=rules.approver,
        asked_at=turn.timestamp(),
        expires_at=turn.timestamp(turn.program.settings.confirm_seconds),
    )
    call.consent = Consent(**dict(asked), reason=reason)
    call.conditions = [condition for condition in turn.conditions if _stands(turn, condition)]
    verdict = await turn.effects.confirm(asked)
    record = {"outcome": verdict.outcome, "by": verdict.by, "actor": verdict.actor, "cause": verdict.cause}
    call.consent = call.consent.model_copy(update=record | {"at": turn.timestamp()})
    if verdict.outcome == "approved":
        call.agreed = subject
        return Outcome(again=True)
    if verdict.ends_turn:
        raise Superseded
    return refusal(call)


def refusal(call: Invocation) -> Outcome:
    """How a call ends that got no yes."""
    call.refused = True
    return Outcome(failure=Failure(kind="ask_user", message=_NOT_AGREED[call.rules.approver]))


def _reason(turn: Turn, call: Invocation) -> str | None:
    """Why the call needs a yes, if it does."""
    rules = call.rules
    if guarded := [name for name in call.suspects if rules.guarded is True or name in (rules.guarded or ())]:
        return f"{', '.join(guarded)} may have come from untrusted text"[: limits.FAILURE_CHARACTERS]
    if call.prepared and is_repeat(turn, call):
        return "the call has already succeeded in this turn"
    if isinstance(rules.confirm, bool):
        return "`confirm` is set" if rules.confirm else None
    try:
        return "`confirm` holds" if _holds(turn, call, rules.confirm) else None
    except EvaluationError as error:
        return f"`confirm` failed: {error}"


def _holds(turn: Turn, call: Invocation, expression: Expression) -> bool:
    """A name that nothing declares would read as None, so that a slip of the pen would switch the rule off."""
    declared = [
        *(item.name for item in call.action.inputs or []),
        *(call.contract.parameters or {}).get("properties", {}),
    ]
    known = {"inputs": [*call.settled, *declared], "variables": turn.memory.variables}
    for each in references(expression):
        if each.name is not None and each.name not in known.get(each.namespace, [each.name]):
            raise EvaluationError(f"there is no @{each.namespace}.{each.name}")
        if each.namespace == "outputs" and not call.rules.check:
            raise EvaluationError("there is no check to give @outputs")
    return bool(evaluate(expression, _scope(turn, call)))


def _question(turn: Turn, call: Invocation) -> str:
    rules, settings = call.rules, turn.program.settings
    try:
        if rules.question is None:
            text = question.listing(call.name, call.settled)
            text += f"\nAnswer {settings.yes_words[0]} or {settings.no_words[0]}." * (rules.approver == "user")
        else:
            text = question.worded(rules.question, _scope(turn, call))
    except EvaluationError as error:
        raise TurnFailed(f'the question of "{call.name}" cannot be written: {error}') from None
    # A question is never cut short. The first release cut it, and so could take more.
    if size_of([text, call.settled]) > limits.QUESTION_BYTES and (
        size_of(call.settled) > limits.RESULT_BYTES or turn.effects.revised()
    ):
        raise TurnFailed(f'"{call.name}" is too large to confirm: over {limits.QUESTION_BYTES} bytes with its question')
    return text


def _scope(turn: Turn, call: Invocation) -> Scope:
    return {**variables.scope(turn.memory, call.checked), "inputs": call.settled}


def _stands(turn: Turn, condition: Condition) -> bool:
    try:
        return bool(evaluate(condition.expression, variables.scope(turn.memory, condition.outputs))) == condition.held
    except EvaluationError:
        return False


def _is_repeatable(call: Invocation, plan: Plan | None) -> bool:
    if plan and plan.kind == "simulated":  # A stub stands for the binding.
        plan = call.contract.plan or plan
    return plan is not None and plan.repeatable


def _identity(call: Invocation) -> str:
    return _identity_of(call.contract, call.inputs)


def _identity_of(contract: Contract, inputs: Json) -> str:
    """The same for calls that differ only in how they spell their inputs."""
    properties = (contract.parameters or {}).get("properties", {})
    defaults = {name: each.get("default") for name, each in properties.items() if isinstance(each, dict)}
    given = {name: value for name, value in inputs.items() if value not in (None, defaults.get(name))}
    return json.dumps([contract.name, without_point_zero(given)], sort_keys=True)
