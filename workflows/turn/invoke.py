"""Every action call of a turn, whoever makes it: resolve its inputs, apply the rules, run it, record it.

A yes starts the rules again from the first, since the world may have moved while the question waited. So does a worker
whose binding is no longer the one that they were read from.
"""

from collections.abc import Awaitable, Callable
from typing import Literal

from turnstep.schemas.agent import Action
from turnstep.schemas.calls import Outcome, unknown_outcome
from turnstep.schemas.conversation import ToolUse
from turnstep.schemas.events import ActionEvent, Failure, must_succeed_first
from turnstep.schemas.frozen import Json, unreadable
from turnstep.workflows.turn import background, budget, consent, provenance
from turnstep.workflows.turn.effects import Doing, Superseded, TurnFailed
from turnstep.workflows.turn.expressions import evaluate
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.state import Turn

UNANSWERED_KEPT = 100
# Workers that disagree about a binding hand a call back and forth.
MOST_RUNS = 30


async def invoke(turn: Turn, call: Invocation) -> Outcome:
    """The only way in which a turn runs an action."""
    call.contract, call.inputs = turn.program.contract(call.action), _resolved(turn, call)
    turn.calls.append(call)
    try:
        while True:
            outcome, began = await _apply_rules(turn, call), turn.effects.now()
            outcome = outcome or await _run(turn, call)
            if not outcome.again:
                return _record(turn, call, outcome, seconds=round(turn.effects.now() - began, 3))
    except Superseded:
        _record(turn, call, consent.refusal(call))
        raise
    except Exception:
        call.running = False  # Only a turn's own limits raise, and they do so before anything is sent.
        _abandon(turn, call)
        raise
    finally:
        turn.calls.remove(call)


async def judge(turn: Turn, name: str, by: Literal["check", "guard"], inputs: Json) -> Outcome:
    """Call a check or a guard. A bare `False` is how many a function says no, so it is a failure."""
    event = ActionEvent(module_id=by, action_id=name, parameters=inputs)
    outcome = await invoke(turn, Invocation(Action(name=name), by, event, {}, {}))
    if outcome.result is False:
        return Outcome(failure=Failure(kind="escalate", message=f"{name} does not allow this."))
    if outcome.failure and outcome.failure.outcome_unknown:  # That must not be taken for the judged call's outcome.
        return Outcome(failure=Failure(kind="retry_later", message=f"{name} gave no usable answer."))
    return outcome


def conclude(turn: Turn, call: Invocation, outcome: Outcome, seconds: float) -> None:
    """Record how a background call ended."""
    budget.pay_for_call(turn, outcome)
    _remember(turn, call, outcome)
    _record(turn, call, outcome, seconds)


def interrupt(turn: Turn) -> None:
    """Record the calls of a turn that is about to be cancelled."""
    for call in reversed(turn.calls):
        _abandon(turn, call)


async def _order(turn: Turn, call: Invocation) -> Outcome | None:
    """The step keeps an action from the model until what it requires has succeeded. This keeps it from a script."""
    reason = must_succeed_first(name for name in call.contract.requires if name not in turn.memory.ledger.succeeded)
    # The first release asked, and refused only after the yes.
    asks_first = reason and call.rules.confirm and not call.consent and call.by != "transition"
    if not reason or (asks_first and not turn.effects.revised()):
        return None
    return _refusal("escalate", reason)


async def _prepare(turn: Turn, call: Invocation) -> Outcome | None:
    """Before anything is decided, read the binding as it is now, and the inputs as it will get them."""
    if not (call.rules.come_first or call.consent or consent.is_repeat(turn, call)):
        return None
    if not turn.effects.revised():  # The first release skipped the rules in a newer worker's plan.
        call.plan = call.plan and call.plan.model_copy(update={"rules": None})
        return None
    if not call.alone:  # The binding has gained rules since the conversation recorded it.
        return _refusal("retry_later", f"{call.name} did not start. Call it on its own.")
    if call.is_judge:
        return _refusal("escalate", f"{call.name} has rules of its own, so it cannot serve as a {call.by}.")
    request = call.request(turn.memory, turn.effects.new_key)
    outcome = await turn.effects.prepare(request, turn.label(call.name))
    call.plan = call.prepared = outcome.plan
    return outcome if outcome.failure else None


async def _check(turn: Turn, call: Invocation) -> Outcome | None:
    rules, call.checked = call.rules, None
    if not (rules.check and call.prepared):
        return None
    given, takes = call.prepared.parameters or {}, call.settled if rules.check_takes is None else rules.check_takes
    inputs = call.settled | {name: given[name] for name in rules.check_settles if name in given}
    outcome = await judge(turn, rules.check, "check", {name: inputs[name] for name in inputs if name in takes})
    call.checked, call.refused = outcome.result, bool(outcome.failure)
    return Outcome(failure=outcome.failure) if outcome.failure else None


async def _workers_agree(turn: Turn, call: Invocation) -> Outcome | None:
    if call.runs < MOST_RUNS:
        return None
    return _refusal("retry_later", f"{call.name} did not start: the workers do not agree on its binding.")


Rule = Callable[[Turn, Invocation], Awaitable[Outcome | None]]
# Some of these issue workflow commands, so open conversations depend on this order.
RULES: list[Rule] = [
    consent.gates,
    _order,
    _prepare,
    background.has_room,
    consent.first_repeat,
    _check,
    provenance.suspect,
    consent.ask,
    background.start,
    _workers_agree,
    budget.allows,
]


async def _apply_rules(turn: Turn, call: Invocation) -> Outcome | None:
    for rule in RULES:
        if outcome := await rule(turn, call):
            return outcome
    return None


def _refusal(kind: Literal["escalate", "retry_later"], message: str) -> Outcome:
    return Outcome(failure=Failure(kind=kind, message=message))


def _resolved(turn: Turn, call: Invocation) -> Json:
    """A bound value wins over the model's, and the model's over a default."""
    picked = call.picked
    values = picked | {name: evaluate(expression, call.scope) for name, expression in call.bound.items()}
    for item in call.action.inputs or []:
        if values.get(item.name) is None and item.default is not None:
            values[item.name] = evaluate(item.default, call.scope)
    for name, value in values.items():
        if (reason := unreadable(value)) and turn.effects.revised():
            raise TurnFailed(f'the input "{name}" of {call.name} {reason}')
    return {name: value for name, value in values.items() if value is not None or name in picked}


async def _run(turn: Turn, call: Invocation) -> Outcome:
    turn.effects.emit(Doing(call.action.progress_message or f"Running {call.name}"))
    request = call.request(turn.memory, turn.effects.new_key, metered=budget.is_set(turn.program.settings))
    known = None if call.runs else call.contract.plan
    call.runs, call.running = call.runs + 1, True
    outcome = await turn.effects.act(request, turn.label(call.name), known=known, planned=call.plan)
    call.running, call.plan, call.attempts = False, outcome.plan, [*call.attempts, *outcome.attempts]
    call.ran = not outcome.again
    budget.pay_for_call(turn, outcome)
    _remember(turn, call, outcome)
    return outcome


def _remember(turn: Turn, call: Invocation, outcome: Outcome) -> None:
    """Keep the key of a call whose outcome is unknown, until a call under that key succeeds."""
    memory = turn.memory
    if call.is_judge:  # The same text must be judged again.
        return
    if outcome.failure and outcome.failure.outcome_unknown:
        call.unknown = outcome.failure
        memory.unanswered = dict([*memory.unanswered.items(), (call.digest, call.key)][-UNANSWERED_KEPT:])
    elif not (outcome.failure or outcome.again):
        memory.unanswered.pop(call.digest, None)


def _abandon(turn: Turn, call: Invocation) -> None:
    plan = call.plan or call.contract.plan
    outcome = _refusal("retry_later", f"The turn ended before {call.name} did.")
    if call.running and not (plan and plan.repeatable):
        _remember(turn, call, outcome := Outcome(failure=unknown_outcome(call.name)))
    if call.consent and not call.consent.at:
        call.consent = call.consent.model_copy(update={"at": turn.timestamp(), "cause": "The turn ended."})
    if call.running or call.consent or call.unknown:
        _record(turn, call, outcome)


def _record(turn: Turn, call: Invocation, outcome: Outcome, seconds: float = 0) -> Outcome:
    """The model is told of its own calls, and of any that was refused."""
    if call.unknown and outcome.failure:
        outcome, call.refused = outcome.model_copy(update={"failure": call.unknown}), False
    result, failure = outcome.result, outcome.failure
    if call.background == "started":  # and so has not succeeded yet
        result = background.STARTED
    else:
        turn.memory.ledger = turn.memory.ledger.after(call.contract.name, failure)
        consent.note_write(turn, call, outcome)
    if call.by == "model" and call.was_sent and call.background != "ended":
        for_runs = {name: value for name, value in call.event.parameters.items() if name in call.for_runs}
        turn.effects.emit(ToolUse(name=call.name, topic=call.event.module_id, parameters=for_runs | call.settled))
    turn.effects.emit(call.trace(outcome, seconds))
    provenance.learn(turn, call, outcome)
    if call.by == "model" or call.refused or (call.background and not call.is_judge):
        if isinstance(result, dict):
            hidden = {output.name for output in call.action.outputs if output.hidden}
            result = {name: value for name, value in result.items() if name not in hidden}
        turn.memory.history.append(call.event.model_copy(update={"result": result, "failure": failure}))
    return outcome
