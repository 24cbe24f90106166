"""One call of an action, and all that is learnt about it on its way through the rules."""

import hashlib
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from turnstep.schemas.agent import Action
from turnstep.schemas.calls import Call, Contract, Outcome, Plan
from turnstep.schemas.consent import Consent, Rules
from turnstep.schemas.conversation import Memory
from turnstep.schemas.events import ActionEvent, Failure
from turnstep.schemas.expressions import Expression
from turnstep.schemas.frozen import Json
from turnstep.schemas.statements import Statement
from turnstep.schemas.trace import Ran
from turnstep.workflows.turn.expressions import Scope
from turnstep.workflows.turn.parameters import declared_schema


class Condition(NamedTuple):
    """A gate or an `if` that the turn has passed, and the way that it came out."""

    expression: Expression
    held: bool
    outputs: Any
    text: str


@dataclass(eq=False)
class Invocation:
    action: Action
    by: Literal["model", "script", "transition", "check", "guard", "hook"]
    event: ActionEvent
    """The call as the model would be shown it: its topic, its name, and the inputs that the model gave."""
    scope: Scope
    bound: dict[str, Expression]
    waived: bool = False
    """The caller answers for `confirm = true` itself."""
    alone: bool = True
    """No other call runs beside it, so it can wait for a yes."""
    then: list[Statement] | None = None
    """Its callbacks, if its caller can leave them for later. If not, even a `background` binding is waited for."""
    chained: dict[str, Json] | None = None
    """For a call that is part of a tool: by action, what the model gave for the runs among that tool's callbacks."""
    for_runs: Collection[str] = ()
    """The event's parameters that are for those runs alone."""

    contract: Contract = field(init=False)
    """What the conversation recorded of the binding, which may have changed since."""
    inputs: Json = field(init=False)
    """As the model and the script gave them."""
    suspects: Json = field(default_factory=dict)
    """Those that may have come from untrusted text."""
    key: str = ""
    plan: Plan | None = None
    """What a worker has said of the binding since the call began."""
    prepared: Plan | None = None
    """The latest plan with settled inputs."""
    checked: Any = None
    """The check's outputs."""

    consent: Consent | None = None
    agreed: object = None
    """All that the yes was given for."""
    refused: bool = False
    """A person, a gate or a check said no. That is no fault, so the turn goes on and the model is told."""

    runs: int = 0
    """How often it was handed to a worker. A worker whose binding has changed hands it back."""
    running: bool = False
    ran: bool = False
    attempts: list[Failure | None] = field(default_factory=list)
    unknown: Failure | None = None
    """An attempt may have taken effect, whatever a rule says afterwards."""
    background: Literal["started", "ended"] | None = None

    @property
    def name(self) -> str:
        return self.event.action_id

    @property
    def picked(self) -> Json:
        """The inputs that the model gave for this action."""
        return {name: value for name, value in self.event.parameters.items() if name not in self.for_runs}

    @property
    def is_judge(self) -> bool:
        return self.by in ("check", "guard", "hook")

    @property
    def is_for_later(self) -> bool:
        return self.then is not None and (self.rules.background or self.by == "hook")

    @property
    def digest(self) -> str:
        """Open conversations have stored these, so it cannot be the more forgiving `consent.identity`."""
        return hashlib.sha256(json.dumps([self.contract.name, self.inputs], sort_keys=True).encode()).hexdigest()[:32]

    @property
    def was_sent(self) -> bool:
        return self.running or self.ran or bool(self.attempts)

    @property
    def binding(self) -> str:
        return (self.plan.binding or self.action.target) if self.plan else self.contract.name

    @property
    def rules(self) -> Rules:
        """Those of the binding that will run. A `confirm` in the script, or on record, stands beside them."""
        recorded = self.contract.rules
        rules = (self.plan.rules or Rules()) if self.plan else recorded
        confirm = self.action.confirm or rules.confirm or recorded.confirm
        if self.waived and confirm is True and rules.approver == "user":
            confirm = False
        return rules if confirm is rules.confirm else rules.model_copy(update={"confirm": confirm})

    @property
    def settled(self) -> Json:
        """The inputs as the action will get them, as far as that is known."""
        return self.inputs if self.prepared is None or self.prepared.settled is None else self.prepared.settled

    @property
    def schema(self) -> Json:
        """The binding's own, for its inputs."""
        return (self.prepared and self.prepared.inputs) or self.contract.parameters or {}

    def request(self, memory: Memory, new_key: Callable[[], str], *, metered: bool = False) -> Call:
        """This gives the call its key. An unanswered call that is made again keeps the first, and takes effect once."""
        earlier, prepared = memory.unanswered.get(self.digest), self.prepared
        self.key = earlier or self.key or new_key()
        return Call(
            target=self.action.target,
            action_id=self.name,
            parameters=prepared.parameters or {} if prepared else self.inputs,
            inputs=None if prepared else declared_schema(self.action),
            outputs={output.name: output.type for output in self.action.outputs},
            key=self.key,
            repeat=earlier is not None,
            metered=metered,
        )

    def trace(self, outcome: Outcome, seconds: float = 0) -> Ran:
        consent = self.consent
        if consent and consent.outcome == "approved" and outcome.failure and not self.was_sent:
            consent = consent.model_copy(update={"outcome": "withdrawn", "cause": outcome.failure.message})
        return Ran(
            name=self.name,
            target=self.action.target,
            parameters={} if consent and consent.outcome != "approved" else self.settled,
            outputs=outcome.result,
            failure=outcome.failure,
            simulated=outcome.simulated,
            seconds=seconds,
            usage=outcome.usage,
            answered_by=outcome.answered_by,
            attempts=self.attempts if len(self.attempts) > 1 else [],
            consent=consent,
            background=self.background,
        )
