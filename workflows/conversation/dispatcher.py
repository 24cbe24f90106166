"""Serving a conversation's queue, one request at a time."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from turnstep.schemas.background import Job, Running
from turnstep.schemas.calls import Outcome
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import (
    Answer,
    ConversationStart,
    ConversationState,
    Memory,
    Message,
    Origin,
    Progress,
    TurnResult,
)
from turnstep.schemas.events import AgentMessage, Ledger
from turnstep.workflows import room
from turnstep.workflows.conversation import beginning, display
from turnstep.workflows.conversation.background import Jobs
from turnstep.workflows.conversation.confirmation import PendingConfirmation
from turnstep.workflows.conversation.effects import DurableEffects
from turnstep.workflows.conversation.inbox import (
    Announce,
    HandBack,
    Inbox,
    ReplyAsPerson,
    Request,
    Stop,
    Supply,
    TakeOver,
    Upgrade,
    refusal,
)
from turnstep.workflows.conversation.report import Report, fitted, has_consent
from turnstep.workflows.conversation.stopping import Stopper
from turnstep.workflows.conversation.summarizer import Summarizer
from turnstep.workflows.revision import revised
from turnstep.workflows.turn import provenance
from turnstep.workflows.turn.afterwards import take_own_turn, trace_of_hook
from turnstep.workflows.turn.effects import Reply, Verdict
from turnstep.workflows.turn.invoke import interrupt
from turnstep.workflows.turn.loop import take_note, take_turn
from turnstep.workflows.turn.program import Program, program_for
from turnstep.workflows.turn.state import Turn
from turnstep.workflows.turn.waiting import call_staff

Work = Callable[[Turn], Awaitable[None]]

_ORIGINS: dict[type, Origin] = {Announce: "announcement", Job: "background"}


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
        self.stopper = Stopper(inbox)
        self.jobs = Jobs(self.memory, outbox, self._hook_ended)
        self.pending: PendingConfirmation | None = None
        self._last: TurnResult | None = None
        self._index = display.Index()
        self._active_at: datetime = workflow.now()
        self.play: Callable[[Turn, Any, Work], Awaitable[None]] = lambda turn, _cause, work: work(turn)
        """`turnstep replay` replaces this, to watch each turn."""

    @property
    def program(self) -> Program:
        self._program = self._program or program_for(self.packed)
        return self._program

    @property
    def index(self) -> display.Index | None:
        return self._index if self.packed and self.program.bundle.search_attributes else None

    async def serve(self) -> None:
        """Return when the conversation has ended, or when this run is full and its queue is empty."""
        if not self.packed:
            await self._load()
            beginning.begin(self.program, self.memory, self._start)
        self._show()
        while self.memory.status != "ended" and (self._has_work() or not self._inbox.draining):
            self.summarizer.catch_up()
            await workflow.wait_condition(self._has_work)
            await self._serve_next()
            self.summarizer.trim()
            self._inbox.draining = (
                workflow.info().is_continue_as_new_suggested()
                or self.memory.turns - self._turns_before >= self.program.settings.max_turns_per_run
                or ((room.is_crowded(self._inbox.accepted) or room.is_spent()) and revised())
            )

    async def wait_until_idle(self) -> None:
        """One timer serves many turns: it is set again only when it fires early."""
        while True:
            await workflow.wait_condition(
                lambda: bool(self.packed) and not (self._current or self._inbox.waiting or self.memory.background)
            )
            remaining = self._active_at + timedelta(seconds=self.program.settings.idle_seconds) - workflow.now()
            if remaining <= timedelta(0):
                return
            await workflow.sleep(remaining, summary="End when idle")

    def close(self) -> None:
        self.memory.status, self.pending = "ended", None
        self.summarizer.stop()
        if turn := self.stopper.turn:
            self.stopper.turn = None
            if not self.stopper.by:
                interrupt(turn)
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
            background=[Running(**dict(job)) for job in self.memory.background if job.by != "hook"],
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
            started_at=self._active_at.isoformat(),
            origin=_ORIGINS.get(type(request.command)),
        )

    def _has_work(self) -> bool:
        return bool(self._inbox.waiting or self.jobs.ended)

    async def _serve_next(self) -> None:
        """News from the background comes before any message, so that the answer to that can take it into account."""
        if self.jobs.ended and not self._inbox.urgent:
            job, outcome = self.jobs.take()
            request = Request(f"background-{job.id}", job, task=0)
            await self._take_turn(request, partial(take_own_turn, job=job, outcome=outcome))
        elif isinstance(message := (request := self._inbox.waiting.popleft()).command, Message):
            hear = take_note if self.memory.status == "escalated" else take_turn
            await self._take_turn(request, partial(hear, text=message.text, attachments=message.attachments))
        else:
            await self._administer(request)

    async def _load(self) -> None:
        program = program_for(packed := await beginning.load(self._start.agent))
        beginning.adopt(program, self.memory, self.program if self.packed else None)
        self.packed, self._program = packed, program

    async def _take_turn(self, request: Request, work: Work) -> None:
        self._open_turn(request)
        was_escalated = self.memory.status == "escalated"
        with self.stopper.running(turn := self._new_turn()):
            await self.play(turn, request.command, work)
        if self.memory.status == "escalated" and not was_escalated:
            await call_staff(turn, workflow.info().workflow_id)
        self._finish_turn()
        self.stopper.by = None

    def _new_turn(self) -> Turn:
        bundle, memory = self.program.bundle, self.memory
        effects = DurableEffects(
            bundle, memory, self._ask, lambda: self._report, self._digests_sent, self._outbox, self.jobs, self.stopper
        )
        return Turn(self.program, memory, effects)

    def _hook_ended(self, job: Job, outcome: Outcome) -> None:
        if outcome.failure:
            workflow.logger.warning("Staff may not know that they are waited for: %s failed", job.name)
        self.memory.unreported.append(trace_of_hook(self._new_turn(), job, outcome))

    async def _ask(self, question: Confirmation) -> Verdict:
        """Answer the sender with the question, then hold the turn where it is until the queue brings an answer."""
        self.pending = pending = PendingConfirmation(question, self.program.settings, self._inbox)
        before, self.memory.status = self.memory.status, "confirming"
        self._report.add(Reply(pending.for_customer, fixed=True))
        if question.approver == "staff":
            await call_staff(self._new_turn(), workflow.info().workflow_id, question)
        self._finish_turn()
        try:
            while True:
                with self.stopper.asking():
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
                self.memory.status, self.pending = before, None
        if self.index and revised():  # or it would be listed as waiting for as long as the call runs
            self._show()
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
                case (ReplyAsPerson(text=text), "escalated") | (Announce(text=text), _):
                    self._open_turn(request)
                    memory.history.append(AgentMessage(text=text))
                    self._report.add(Reply(text, fixed=True))
                    if self.pending and self.pending.asked.approver == "user":  # or a yes to the news would approve
                        self._report.add(Reply(self.pending.for_customer, fixed=True))
                    return self._finish_turn()
                case Stop(), _:
                    pass  # It did its work by coming to the head of the queue.
                case TakeOver(), _:
                    memory.status = "escalated"
                case Supply(values=values), _:
                    beginning.supply(self.program, memory, values)
                case HandBack(), "escalated" | "open":
                    memory.status, memory.unanswered = "open", {}
                    memory.ledger = Ledger(succeeded=memory.ledger.succeeded)
                case Upgrade(), _ if running := self.state().background:
                    raise refusal("Conflict", f"{running[0].name} is running, and its callbacks need this script")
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
            by = self.stopper.by or request.command
            result = TurnResult(
                number=memory.turns,
                message_id=request.id,
                message=progress.message,
                replies=report.replies,
                by_person=isinstance(request.command, ReplyAsPerson),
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
                origin=progress.origin,
                stopped=self.stopper.by is not None,
                actor=by.actor if isinstance(by, ReplyAsPerson | Announce | Stop | TakeOver) else None,
            )
            self._last = fitted(result)
            request.result.set_result(self._last)
            if isinstance(request.command, Job):
                self.jobs.record(self._last)
            self._current, self._active_at = None, workflow.now()
        else:
            self.memory.unreported += filter(has_consent, self._report.trace)
        self._report = Report()
        self._show()

    def _show(self) -> None:
        state = self.state()
        workflow.set_current_details(display.details(state, self._last))
        if self.index:
            self.index.update(state, self._last)
