"""Serving a conversation's queue, one request at a time."""

from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from turnstep.schemas.bundle import LOAD_AGENT
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import (
    Answer,
    ConversationStart,
    ConversationState,
    Memory,
    Message,
    Progress,
    TurnResult,
    why_not_start,
)
from turnstep.schemas.events import ActionEvent, AgentMessage, Ledger
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion
from turnstep.workflows import room
from turnstep.workflows.conversation import display
from turnstep.workflows.conversation.confirmation import PendingConfirmation
from turnstep.workflows.conversation.effects import DurableEffects
from turnstep.workflows.conversation.inbox import (
    HandBack,
    Inbox,
    ReplyAsPerson,
    Request,
    Supply,
    Upgrade,
    refusal,
)
from turnstep.workflows.conversation.report import Report, fitted, has_consent
from turnstep.workflows.conversation.summarizer import Summarizer
from turnstep.workflows.revision import revised
from turnstep.workflows.turn import provenance, variables
from turnstep.workflows.turn.effects import Reply, Verdict
from turnstep.workflows.turn.invoke import interrupt
from turnstep.workflows.turn.loop import take_note, take_turn
from turnstep.workflows.turn.program import Program, program_for
from turnstep.workflows.turn.state import Turn, fixed_message


class Dispatcher:
    def __init__(self, start: ConversationStart, inbox: Inbox, outbox: room.Outbox) -> None:
        self._start, self._inbox, self._outbox = start, inbox, outbox
        self.packed = start.continuation.bundle if start.continuation else ""
        self.memory = start.continuation.memory if start.continuation else Memory()
        self._program: Program | None = None
        self.summarizer = Summarizer(self.memory, lambda: self.program, outbox)
        self._turns_before = self.memory.turns
        self._report = Report()
        self._digests_sent: set[str] = set()
        self._current: Request | None = None
        self._turn: Turn | None = None
        self.pending: PendingConfirmation | None = None
        self._last: TurnResult | None = None
        self._active_at: datetime = workflow.now()

    @property
    def program(self) -> Program:
        self._program = self._program or program_for(self.packed)
        return self._program

    async def serve(self) -> None:
        """Return when the conversation has ended, or when this run is full and its queue is empty."""
        if not self.packed:
            await self._begin()
        self._show()
        while self.memory.status != "ended" and (self._inbox.waiting or not self._inbox.draining):
            self.summarizer.catch_up()
            request = await self._inbox.next()
            if isinstance(request.command, Message):
                await self._take_turn(request, request.command)
            else:
                await self._administer(request)
            self.summarizer.trim()
            self._inbox.draining = (
                workflow.info().is_continue_as_new_suggested()
                or self.memory.turns - self._turns_before >= self.program.settings.max_turns_per_run
                or ((room.is_crowded(self._inbox.accepted) or room.is_spent()) and revised())
            )

    async def wait_until_idle(self) -> None:
        """One timer serves many turns: it is set again only when it fires early."""
        while True:
            await workflow.wait_condition(lambda: bool(self.packed) and not (self._current or self._inbox.waiting))
            remaining = self._active_at + timedelta(seconds=self.program.settings.idle_seconds) - workflow.now()
            if remaining <= timedelta(0):
                return
            await workflow.sleep(remaining, summary="End when idle")

    def close(self) -> None:
        self.memory.status, self.pending = "ended", None
        self.summarizer.stop()
        if self._turn:
            interrupt(self._turn)
            self._turn = None
        self._finish_turn()

    def state(self) -> ConversationState:
        return ConversationState(
            agent=self._start.agent,
            welcome=self.memory.welcome,
            topic=self.memory.topic,
            status=self.memory.status,
            turns=self.memory.turns,
            variables=self.memory.variables,
            confirmation=self.pending.asked if self.pending else None,
            unreported=self.memory.unreported,
        )

    def progress(self) -> Progress | None:
        if not (request := self._current):
            return None
        return Progress(
            number=self.memory.turns,
            message_id=request.id,
            message=request.command.text if isinstance(request.command, Message) else None,
            doing=self._report.doing,
            trace=self._report.trace,
            attachments=request.command.attachments if isinstance(request.command, Message) else [],
        )

    async def _begin(self) -> None:
        start, memory = self._start, self.memory
        await self._load()
        if start.topic and start.topic not in self.program.topics:
            raise refusal("Invalid", f'no topic "{start.topic}"{suggestion(start.topic, self.program.topics)}')
        if (reason := why_not_start(start)) and revised():
            raise refusal("Invalid", reason)
        provenance.start(self.program, memory, start.history)
        self._supply(start.variables)
        memory.topic, memory.ledger, memory.context = start.topic, self._first_ledger(), start.context
        memory.welcome = fixed_message(self.program.agent.welcome, memory)
        memory.history = list(start.history) or ([AgentMessage(text=memory.welcome)] if memory.welcome else [])

    def _first_ledger(self) -> Ledger:
        """In the first release, a call in the given history met a requirement that spelt its bare id."""
        calls = [event for event in self._start.history if isinstance(event, ActionEvent)]
        ledger, names = (
            Ledger.of(calls),
            {name for each in self.program.bundle.contracts.values() for name in each.requires},
        )
        released = Ledger()
        for call in calls:
            for name in filter(None, (call.action_id, call.smart_chain_binding_name)):
                released = released.after(name, call.failure)
        differs = names & (set(ledger.succeeded) ^ set(released.succeeded))
        return released if differs and not workflow.patched("ledger-by-module") else ledger

    async def _load(self) -> None:
        try:
            packed = await workflow.execute_activity(
                LOAD_AGENT,
                self._start.agent,
                result_type=str,
                summary=f"Load {self._start.agent[:40]}",
                start_to_close_timeout=timedelta(seconds=5),
                retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_attempts=10),
            )
        except ActivityError as error:
            raise refusal(
                "Invalid", error.cause.message if isinstance(error.cause, ApplicationError) else str(error)
            ) from None
        self.packed, self._program = packed, None
        memory, program = self.memory, self.program
        memory.variables = variables.adopt(program, memory.variables)
        if memory.topic not in program.topics:
            memory.topic = None
        if memory.collecting and memory.collecting[0] not in program.topics:
            memory.collecting = None

    async def _take_turn(self, request: Request, message: Message) -> None:
        self._open_turn(request)
        self._turn = self._new_turn()
        await (take_note if self.memory.status == "escalated" else take_turn)(
            self._turn, message.text, message.attachments
        )
        self._turn = None
        self._finish_turn()

    def _new_turn(self) -> Turn:
        bundle, memory = self.program.bundle, self.memory
        effects = DurableEffects(bundle, memory, self._ask, lambda: self._report, self._digests_sent, self._outbox)
        return Turn(self.program, memory, effects)

    async def _ask(self, question: Confirmation) -> Verdict:
        """Answer the sender with the question, then hold the turn where it is until the queue brings an answer."""
        self.pending = pending = PendingConfirmation(question, self.program.settings, self._inbox)
        self.memory.status = "confirming"
        self._report.add(Reply(pending.for_customer, fixed=True))
        self._finish_turn()
        try:
            while True:
                request, verdict = await pending.next(self.memory.turns)
                if verdict:
                    break
                assert request, "only a verdict comes without one"
                if isinstance(request.command, Message):
                    await self._keep_waiting(request, request.command, pending)
                else:
                    await self._administer(request)
        finally:
            if self.memory.status == "confirming":  # and not ended meanwhile
                self.memory.status, self.pending = "open", None
        if request:
            self._open_turn(request)
        return verdict

    async def _keep_waiting(self, request: Request, message: Message, pending: PendingConfirmation) -> None:
        """A customer's message does not settle a question for staff."""
        self._open_turn(request)
        await take_note(self._new_turn(), message.text, message.attachments)
        self._report.add(Reply(pending.for_customer, fixed=True))
        self._finish_turn()

    async def _administer(self, request: Request) -> None:
        """Serve a request that needs no model."""
        memory = self.memory
        self._active_at = workflow.now()
        try:
            match request.command, memory.status:
                case ReplyAsPerson(text=text), "escalated":
                    self._open_turn(request)
                    memory.history.append(AgentMessage(text=text))
                    self._report.add(Reply(text, fixed=True))
                    return self._finish_turn()
                case Supply(values=values), _:
                    self._supply(values)
                case HandBack(), "escalated" | "open":
                    memory.status, memory.unanswered = "open", {}
                    memory.ledger = Ledger(succeeded=memory.ledger.succeeded)
                case Upgrade(), "escalated" | "open":
                    before = self.program
                    await self._load()
                    provenance.upgrade(self.program, memory, before)
                case Answer(), _:
                    raise refusal("Conflict", "that confirmation is not waiting: it was answered, or has expired")
                case _:
                    raise refusal("Conflict", f"that cannot be done while the conversation is {memory.status}")
        except ApplicationError as error:
            request.result.set_exception(error)
        else:
            self._show()
            request.result.set_result(self.state())

    def _supply(self, values: Json) -> None:
        try:
            variables.supply(self.program, self.memory, values)
        except variables.InvalidVariables as error:
            raise refusal("Invalid", str(error)) from None

    def _open_turn(self, request: Request) -> None:
        self.memory.turns += 1
        self._current, self._active_at = request, workflow.now()
        self._report = Report(request.id)
        while self.memory.unreported:
            self._report.add(self.memory.unreported.pop(0))
        for entry in self.summarizer.news():
            self._report.add(entry)

    def _finish_turn(self) -> None:
        """Answer the sender whose turn is running, if there is one."""
        if (request := self._current) and (progress := self.progress()):
            memory, report = self.memory, self._report
            person = isinstance(request.command, ReplyAsPerson)
            result = TurnResult(
                number=memory.turns,
                message_id=request.id,
                message=progress.message,
                replies=report.replies,
                by_person=person,
                topic=memory.topic,
                status=memory.status,
                actions=report.actions,
                variables=memory.variables,
                confirmation=self.pending.asked if self.pending else None,
                error=report.error,
                trace=report.trace,
                untraced=report.untraced,
                attachments=progress.attachments,
                started_at=self._active_at.isoformat(),
                seconds=round((workflow.now() - self._active_at).total_seconds(), 3),
            )
            self._last = fitted(result)
            request.result.set_result(self._last)
            self._current, self._active_at = None, workflow.now()
        else:
            self.memory.unreported += filter(has_consent, self._report.trace)
        self._report = Report()
        self._show()

    def _show(self) -> None:
        state = self.state()
        workflow.set_current_details(display.details(state, self._last))
        if self.packed and self.program.bundle.search_attributes:
            display.index(state)
