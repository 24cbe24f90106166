"""Calling an action on a turn's behalf: its defaults, its ordering, the user's consent and its idempotency key."""

import hashlib
import json
from dataclasses import dataclass

from turnstep.schemas.agent import Action
from turnstep.schemas.calls import Call, Outcome
from turnstep.schemas.conversation import Memory
from turnstep.schemas.events import ActionEvent, Failure
from turnstep.schemas.expressions import Expression
from turnstep.schemas.frozen import Json
from turnstep.schemas.trace import Ran
from turnstep.workflows.turn import inputs
from turnstep.workflows.turn.effects import Effects, Superseded
from turnstep.workflows.turn.expressions import Scope, evaluate
from turnstep.workflows.turn.program import Program
from turnstep.workflows.turn.report import Report, clip, clip_each

DECLINED = Failure(kind="ask_user", message="The user did not agree to this call, so it was not made.")
UNANSWERED_KEPT = 100


def arguments(action: Action, bound: dict[str, Expression], scope: Scope, picked: Json) -> Json:
    """A call's parameters. A binding wins over the model, and the model over a default."""
    values = picked | {name: evaluate(expression, scope) for name, expression in bound.items()}
    for item in action.inputs or []:
        if values.get(item.name) is None and item.default is not None:
            values[item.name] = evaluate(item.default, scope)
    return {name: value for name, value in values.items() if value is not None or name in picked}


@dataclass
class Caller:
    program: Program
    memory: Memory
    report: Report
    effects: Effects

    async def permitted(self, action: Action, parameters: Json, event: ActionEvent) -> bool:
        """Whether the user agrees to a call, if it needs that. If they do not, the model is told through `event`."""
        contract = self.program.bundle.contracts.get(action.target)
        if not (action.confirm or (contract and contract.confirm)):
            return True
        declined = event.model_copy(update={"failure": DECLINED})
        try:
            approved = await self.effects.confirm(event.action_id, parameters)
        except Superseded:
            self.memory.history.append(declined)
            raise
        if not approved:
            self.memory.history.append(declined)
            self.report.note(Ran(name=event.action_id, target=action.target, failure=DECLINED))
        return approved

    async def call(self, action: Action, name: str, parameters: Json) -> Outcome:
        self.report.doing = action.progress_message or f"Running {name}"
        began = self.effects.now()
        outcome = self._out_of_order(action) or await self._act(action, name, parameters)
        self.memory.ledger = self.memory.ledger.after(self.program.binding_name(action), outcome.failure)
        self.report.note(
            Ran(
                name=name,
                target=action.target,
                parameters=clip_each(parameters),
                outputs=clip(outcome.result),
                failure=outcome.failure,
                simulated=outcome.simulated,
                seconds=round(self.effects.now() - began, 3),
            )
        )
        return outcome

    def _out_of_order(self, action: Action) -> Outcome | None:
        """The step keeps such an action from the model. This keeps it from a `run` statement."""
        contract = self.program.bundle.contracts.get(action.target)
        objection = self.memory.ledger.objection([], contract.requires if contract else [])
        return Outcome(failure=Failure(kind="escalate", message=objection)) if objection else None

    async def _act(self, action: Action, name: str, parameters: Json) -> Outcome:
        # A script may well run the same call again next turn. Under the first key, it still takes effect once.
        identity = json.dumps([self.program.binding_name(action), parameters], sort_keys=True)
        digest = hashlib.sha256(identity.encode()).hexdigest()[:32]
        unanswered = self.memory.unanswered
        call = Call(
            target=action.target,
            action_id=name,
            parameters=parameters,
            inputs=inputs.declared_schema(action),
            outputs={output.name: output.type for output in action.outputs},
            key=unanswered.get(digest) or self.effects.new_key(),
            repeat=digest in unanswered,
        )
        outcome = await self.effects.act(call, f"{self.memory.topic} · {name}")
        if outcome.failure is None:
            unanswered.pop(digest, None)
        elif outcome.failure.outcome_unknown:
            self.memory.unanswered = dict([*unanswered.items(), (digest, call.key)][-UNANSWERED_KEPT:])
        return outcome
