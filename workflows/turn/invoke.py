"""Every action call of a turn, whoever makes it: resolve its inputs, apply the rules, run it, record it."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from turnstep.schemas.agent import Action
from turnstep.schemas.calls import Call, Outcome
from turnstep.schemas.conversation import ToolUse
from turnstep.schemas.events import ActionEvent, Failure, must_succeed_first
from turnstep.schemas.expressions import Expression
from turnstep.schemas.frozen import Json
from turnstep.schemas.trace import Ran
from turnstep.workflows.turn.effects import Doing, Superseded
from turnstep.workflows.turn.expressions import Scope, evaluate
from turnstep.workflows.turn.program import declared_schema
from turnstep.workflows.turn.state import Turn

DECLINED = Failure(kind="ask_user", message="The user did not agree to this call, so it was not made.")
UNANSWERED_KEPT = 100


@dataclass
class Invocation:
    action: Action
    by: Literal["model", "script", "transition"]
    event: ActionEvent
    """The call as the model would be shown it: its topic, its name, and the inputs that the model gave."""
    scope: Scope
    bound: dict[str, Expression]
    inputs: Json = field(default_factory=dict)
    """What will be sent, once resolved."""


async def invoke(turn: Turn, call: Invocation) -> Outcome:
    """The only way in which a turn runs an action."""
    call.inputs = _resolved(call)
    for rule in RULES:
        if refusal := await rule(turn, call):
            return _record(turn, call, Outcome(failure=refusal), seconds=0)
    began = turn.effects.now()
    outcome = await _run(turn, call)
    return _record(turn, call, outcome, seconds=round(turn.effects.now() - began, 3))


async def _consent(turn: Turn, call: Invocation) -> Failure | None:
    if call.by == "transition" or not (call.action.confirm or turn.program.contract(call.action).confirm):
        return None
    try:
        return None if await turn.effects.confirm(call.event.action_id, call.inputs) else DECLINED
    except Superseded:
        turn.memory.history.append(call.event.model_copy(update={"failure": DECLINED}))
        raise


async def _order(turn: Turn, call: Invocation) -> Failure | None:
    """The step keeps an action from the model until what it requires has succeeded. This keeps it from a script."""
    required, succeeded = turn.program.contract(call.action).requires, turn.memory.ledger.succeeded
    reason = must_succeed_first(name for name in required if name not in succeeded)
    return Failure(kind="escalate", message=reason) if reason else None


# Consent issues workflow commands, so open conversations depend on this order.
RULES: list[Callable[[Turn, Invocation], Awaitable[Failure | None]]] = [_consent, _order]


def _resolved(call: Invocation) -> Json:
    """A bound value wins over the model's, and the model's over a default."""
    picked = call.event.parameters
    values = picked | {name: evaluate(expression, call.scope) for name, expression in call.bound.items()}
    for item in call.action.inputs or []:
        if values.get(item.name) is None and item.default is not None:
            values[item.name] = evaluate(item.default, call.scope)
    return {name: value for name, value in values.items() if value is not None or name in picked}


async def _run(turn: Turn, call: Invocation) -> Outcome:
    action, name, memory = call.action, call.event.action_id, turn.memory
    if call.by == "model":
        turn.effects.emit(ToolUse(name=name, topic=call.event.module_id, parameters=call.inputs))
    turn.effects.emit(Doing(action.progress_message or f"Running {name}"))
    # A script may well run the same call again next turn. Under the first key, it still takes effect once.
    identity = json.dumps([turn.program.contract(action).name, call.inputs], sort_keys=True)
    digest = hashlib.sha256(identity.encode()).hexdigest()[:32]
    sent = Call(
        target=action.target,
        action_id=name,
        parameters=call.inputs,
        inputs=declared_schema(action),
        outputs={output.name: output.type for output in action.outputs},
        key=memory.unanswered.get(digest) or turn.effects.new_key(),
        repeat=digest in memory.unanswered,
    )
    outcome = await turn.effects.act(sent, f"{memory.topic} · {name}")
    if outcome.failure is None:
        memory.unanswered.pop(digest, None)
    elif outcome.failure.outcome_unknown:
        memory.unanswered = dict([*memory.unanswered.items(), (digest, sent.key)][-UNANSWERED_KEPT:])
    return outcome


def _record(turn: Turn, call: Invocation, outcome: Outcome, seconds: float) -> Outcome:
    """The model is told of its own calls, and of any that the user declined."""
    action, result, failure = call.action, outcome.result, outcome.failure
    turn.memory.ledger = turn.memory.ledger.after(turn.program.contract(action).name, failure)
    turn.effects.emit(
        Ran(
            name=call.event.action_id,
            target=action.target,
            parameters={} if failure == DECLINED else call.inputs,
            outputs=result,
            failure=failure,
            simulated=outcome.simulated,
            seconds=seconds,
        )
    )
    if call.by == "model" or failure == DECLINED:
        if isinstance(result, dict):
            hidden = {output.name for output in action.outputs if output.hidden}
            result = {name: value for name, value in result.items() if name not in hidden}
        turn.memory.history.append(call.event.model_copy(update={"result": result, "failure": failure}))
    return outcome
