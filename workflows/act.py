"""Running what the step picked, from a workflow of the user's own. The call takes the same way as a conversation's."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from pydantic_core import to_json
from temporalio import workflow

from turnstep.schemas.agent import Action, Agent, Topic
from turnstep.schemas.background import Launch
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import ActionResult, Call, Outcome, Plan
from turnstep.schemas.consent import Confirmation, Consent
from turnstep.schemas.conversation import Memory
from turnstep.schemas.events import ActionEvent, AgentMessage, Event, Failure
from turnstep.schemas.expressions import Constant, Expression
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Pick, Selection, SelectionRequest
from turnstep.schemas.trace import Ran
from turnstep.workflows import attempts
from turnstep.workflows.revision import revised
from turnstep.workflows.turn import consent, provenance
from turnstep.workflows.turn.effects import Output, TurnFailed, Verdict
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.invoke import invoke
from turnstep.workflows.turn.program import Program
from turnstep.workflows.turn.state import Turn
from turnstep.workflows.turn.variables import scope


async def run_action(
    selection: Selection | Pick,
    *,
    task_queue: str | None = None,
    conversation_id: str | None = None,
    ask: Callable[[Confirmation], Awaitable[bool]] | None = None,
    history: Sequence[Event] | None = None,
    variables: Json | None = None,
    context: Json | None = None,
) -> ActionResult:
    """Run what `select_tool` picked. A failure is returned, never raised.

    Args:
        selection: A reply runs nothing, and gives its text. One of a selection's `more_calls` can be given too.
        task_queue: Where the workers with the bindings listen, if this workflow's own worker has none.
        conversation_id: Passed on to Python actions.
        ask: Puts a question to its approver, and returns whether they agree. Without it, `confirm = true` is left to
            the caller, and a call that needs a yes for any other reason is refused.
        history: All events so far, from which repeats and guarded values are told. Without it, every guarded value
            that the model gave needs a yes.
        variables: What `@variables` means in a binding's rules. Their values are trusted.
        context: Values for the action alone, such as a tenant.
    """
    if not isinstance(selection, Selection):
        selection = Selection(**dict(selection))
    if selection.is_reply:
        said = AgentMessage(text=selection.text, opaque=selection.opaque)
        return ActionResult(text=selection.text, should_execute_another_action=False, event=said)
    name = f"{selection.module_id}.{selection.action_id}"
    memory = Memory(variables=variables or {}, context=context or {})
    effects = _Embedded(name, selection.action_id, task_queue, conversation_id, ask, history, memory)
    turn = Turn(_no_agent(), memory, effects)
    action = Action(name=selection.action_id, target=selection.smart_chain_binding_name or name)
    bound: dict[str, Expression] = {key: Constant(value=selection.parameters.get(key)) for key in selection.bound}
    event = ActionEvent(module_id=selection.module_id, action_id=selection.action_id, parameters=selection.parameters)
    call = Invocation(action, "model", event, scope(memory), bound, waived=ask is None)
    consent.retrace(turn, history or ())
    try:
        outcome = await invoke(turn, call)
    except TurnFailed as error:
        outcome = Outcome(failure=Failure(kind="escalate", message=str(error)))
    exposed = any(map(provenance.is_untrusted, history or ()))
    told = {
        "parameters": {key: value for key, value in selection.parameters.items() if key not in selection.bound},
        "result": outcome.result,
        "failure": outcome.failure,
        "smart_chain_binding_name": call.binding,
        "opaque": selection.opaque,
        "digest": "" if history is None else consent.identity(call),
        "untrusted": effects.untrusted or (exposed and provenance.is_models_word(outcome)),
    }
    return ActionResult(
        action_result=outcome.result,
        text=_text_of(outcome),
        should_execute_another_action=True,
        failure=outcome.failure,
        event=event.model_copy(update=told),
        consents=effects.consents,
    )


@dataclass
class _Embedded:
    """The effects of a turn that is one call long."""

    summary: str
    action_id: str
    task_queue: str | None
    conversation_id: str | None
    ask: Callable[[Confirmation], Awaitable[bool]] | None
    history: Sequence[Event] | None
    memory: Memory
    consents: list[Consent] = field(default_factory=list)
    untrusted: bool = False
    """The call went to an untrusted binding, or its check did, whose refusal the model is told."""

    async def select(self, request: SelectionRequest, label: str, *, to_user: bool) -> Selection:
        raise AssertionError("a call asks no model")

    async def prepare(self, call: Call, label: str) -> Outcome:
        outcome = await attempts.prepare(call, summary=self.summary, task_queue=self.task_queue)
        if self.history is not None and outcome.plan and outcome.plan.rules and outcome.plan.rules.guarded:
            provenance.retrace(self.memory, self.history)  # No sooner, since it reads the whole history.
        return outcome

    async def act(self, call: Call, label: str, *, known: Plan | None, planned: Plan | None) -> Outcome:
        call = call.model_copy(update={"conversation_id": self.conversation_id, "context": self.memory.context})
        summary = self.summary if call.action_id == self.action_id else call.action_id
        outcome = await attempts.perform(call, summary=summary, task_queue=self.task_queue, planned=planned)
        self.untrusted |= bool(
            outcome.attempts and outcome.plan and outcome.plan.rules and outcome.plan.rules.untrusted
        )
        return outcome

    def launch(self, launch: Launch, label: str) -> None:
        raise AssertionError("`run_action` waits for every call")

    async def confirm(self, question: Confirmation) -> Verdict:
        if self.ask is None:
            return Verdict("withdrawn", cause="run_action was given no `ask`.")
        approved = await self.ask(question.model_copy(update={"expires_at": ""}))
        return Verdict("approved" if approved is True else "declined", by=question.approver)

    def revised(self) -> bool:
        return revised()

    def emit(self, output: Output) -> None:
        if isinstance(output, Ran) and output.consent:
            self.consents.append(output.consent)

    def new_key(self) -> str:
        return str(workflow.uuid4())

    def now(self) -> float:
        return workflow.time()


@cache
def _no_agent() -> Program:
    return Program(Bundle(agent=Agent(name="embedded", start="call", topics=[Topic(name="call")])))


def _text_of(outcome: Outcome) -> str:
    if outcome.failure:
        return outcome.failure.message
    if outcome.result is None:
        return ""
    return outcome.result if isinstance(outcome.result, str) else to_json(outcome.result).decode()
