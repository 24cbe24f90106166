"""When a call needs a yes, and for how long that yes holds. None of it depends on the model's good sense.

A yes is given for one binding, one approver, one question and one set of inputs. If any of them is different when the
rules are applied again, the yes is withdrawn and the question is asked anew.
"""

import hashlib
import json
from collections.abc import Sequence

from turnstep.schemas import limits
from turnstep.schemas.calls import Contract, Outcome, Plan
from turnstep.schemas.consent import Confirmation, Consent
from turnstep.schemas.events import ActionEvent, Event, Failure, UserMessage
from turnstep.schemas.expressions import references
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
    """The host can write variables while a question waits. What it closed then lets no write through in this turn."""
    closed = next((each for each in turn.closed if each in turn.conditions and not _stands(turn, each)), None)
    is_harmless = call.is_judge or (call.contract.read_only and not call.consent)
    if not closed or is_harmless or not turn.effects.revised():
        return None
    if call.consent:
        call.consent = call.consent.model_copy(update={"outcome": "withdrawn", "cause": f"No longer so: {closed.text}"})
    call.refused = True
    return Outcome(failure=Failure(kind="ask_user", message=_NOT_ALLOWED))


async def first_repeat(turn: Turn, call: Invocation) -> Outcome | None:
    """A model that loops is told once. After that, `ask` puts each repeat to a person."""
    if not (call.prepared and is_repeat(turn, call)) or turn.writes[identity(call)]:
        return None
    turn.writes[identity(call)] = True
    return Outcome(failure=Failure(kind="ask_user", message=_REPEATED))


def identity(call: Invocation) -> str:
    """The same for calls that differ only in how they spell their inputs."""
    return identity_of(call.contract, call.inputs)


def identity_of(contract: Contract, inputs: Json) -> str:
    properties = (contract.parameters or {}).get("properties", {})
    defaults = {name: each.get("default") for name, each in properties.items() if isinstance(each, dict)}
    given = {name: value for name, value in inputs.items() if value not in (None, defaults.get(name))}
    text = json.dumps([contract.name, without_point_zero(given)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def is_repeat(turn: Turn, call: Invocation) -> bool:
    again = call.by == "model" and bool(turn.writes) and identity(call) in turn.writes
    return again and not _is_repeatable(call, call.prepared)


def note_write(turn: Turn, call: Invocation, outcome: Outcome) -> None:
    if not (outcome.failure or call.is_judge or _is_repeatable(call, outcome.plan)):
        turn.writes.setdefault(identity(call), False)


def retrace(turn: Turn, history: Sequence[Event]) -> None:
    """Take this turn's writes from a history of the user's own."""
    for event in history:
        if isinstance(event, UserMessage):
            turn.writes.clear()
        elif isinstance(event, ActionEvent) and event.digest:
            if event.failure is None:
                turn.writes.setdefault(event.digest, False)
            elif event.failure.message == _REPEATED:
                turn.writes[event.digest] = True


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
    standing = [condition for condition in turn.conditions if _stands(turn, condition)]
    verdict = await turn.effects.confirm(asked)
    turn.closed += [condition for condition in standing if not _stands(turn, condition)]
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
    by = call.consent.by if call.consent and call.consent.outcome == "withdrawn" else None
    return Outcome(failure=Failure(kind="ask_user", message=_NOT_AGREED[by or call.rules.approver]))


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
        _require_names(call, rules.confirm, "inputs", "variables", "outputs")
        return "`confirm` holds" if evaluate(rules.confirm, _scope(call)) else None
    except EvaluationError as error:
        return f"`confirm` failed: {error}"


def _require_names(call: Invocation, rule: object, *namespaces: str) -> None:
    """A name that does not exist would read as None, so that a slip of the pen could switch a rule off."""
    declared = [*(item.name for item in call.action.inputs or []), *call.schema.get("properties", {})]
    outputs = call.checked if isinstance(call.checked, dict) else {}
    known = {"inputs": [*call.settled, *declared], "variables": call.scope["variables"], "outputs": outputs}
    for each in references(rule):
        if each.namespace in namespaces and each.name is not None and each.name not in known[each.namespace]:
            raise EvaluationError(f"there is no @{each.namespace}.{each.name}")


def _question(turn: Turn, call: Invocation) -> str:
    rules, settings = call.rules, turn.program.settings
    try:
        if rules.question is None:
            text = question.listing(call.name, call.settled)
            text += f"\nAnswer {settings.yes_words[0]} or {settings.no_words[0]}." * (rules.approver == "user")
        else:
            _require_names(call, rules.question, "inputs", "variables")
            text = question.worded(rules.question, _scope(call))
    except EvaluationError as error:
        raise TurnFailed(f'the question of "{call.name}" cannot be written: {error}') from None
    # A question is never cut short. The first release cut it, and so could take more.
    if size_of([text, call.settled]) > limits.QUESTION_BYTES and (
        size_of(call.settled) > limits.RESULT_BYTES or turn.effects.revised()
    ):
        raise TurnFailed(f'"{call.name}" is too large to confirm: over {limits.QUESTION_BYTES} bytes with its question')
    return text


def _scope(call: Invocation) -> Scope:
    """The variables are those that the inputs were bound from, so that a question tells of the values that will run."""
    return {**call.scope, "outputs": call.checked, "inputs": call.settled}


def _stands(turn: Turn, condition: Condition) -> bool:
    try:
        return bool(evaluate(condition.expression, variables.scope(turn.memory, condition.outputs))) == condition.held
    except EvaluationError:
        return False


def _is_repeatable(call: Invocation, plan: Plan | None) -> bool:
    if plan and plan.kind == "simulated":  # A stub stands for the binding.
        plan = call.contract.plan or plan
    return plan is not None and plan.repeatable
