"""Serving a conversation's queue, one request at a time."""

import contextlib
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from turnstep.schemas import limits, window
from turnstep.schemas.bundle import LOAD_AGENT
from turnstep.schemas.conversation import (
    Answer,
    Confirmation,
    ConversationStart,
    ConversationState,
    Memory,
    Progress,
    TurnResult,
)
from turnstep.schemas.events import AgentMessage, UserMessage
from turnstep.schemas.frozen import Json, size_of
from turnstep.schemas.ledger import Ledger
from turnstep.schemas.names import suggestion
from turnstep.workflows.conversation import confirmation, display
from turnstep.workflows.conversation.effects import DurableEffects
from turnstep.workflows.conversation.inbox import (
    HandBack,
    Inbox,
    ReplyAsPerson,
    Request,
    Send,
    Supply,
    Upgrade,
    refusal,
)
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.effects import Superseded, TurnFailed
from turnstep.workflows.turn.loop import Turn, fixed_message
from turnstep.workflows.turn.program import Program, program_for
from turnstep.workflows.turn.report import Report

# Temporal takes 2,000 updates in a run, and a run cannot continue as new while it waits for a confirmation.
UPDATES_PER_RUN = 1900


class Desk:
    def __init__(self, start: ConversationStart, inbox: Inbox) -> None:
        self._start, self._inbox = start, inbox
        self.packed = start.continuation.bundle if start.continuation else ""
        self.memory = start.continuation.memory if start.continuation else Memory()
        self._program: Program | None = None
        self._turns_before = self.memory.turns
        self._report = Report()
        self._offers_sent: set[str] = set()
        self._current: Request | None = None
        self._confirmation: Confirmation | None = None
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
            request = await self._inbox.next()
            if isinstance(request.command, Send):
                await self._take_turn(request, request.command.text)
            else:
                await self._administer(request)
            self._trim_history()
            self._inbox.draining = (
                workflow.info().is_continue_as_new_suggested()
                or self.memory.turns - self._turns_before >= self.program.settings.max_turns_per_run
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
        self.memory.status, self._confirmation = "ended", None
        self._finish_turn()

    def state(self) -> ConversationState:
        return ConversationState(
            agent=self._start.agent,
            welcome=self.memory.welcome,
            topic=self.memory.topic,
            status=self.memory.status,
            turns=self.memory.turns,
            variables=self.memory.variables,
            confirmation=self._confirmation,
        )

    def progress(self) -> Progress | None:
        if not (request := self._current):
            return None
        return Progress(
            number=self.memory.turns,
            message_id=request.id,
            message=request.command.text if isinstance(request.command, Send) else None,
            doing=self._report.doing,
            trace=self._report.trace,
        )

    async def _begin(self) -> None:
        start, memory = self._start, self.memory
        await self._load()
        if start.topic and start.topic not in self.program.topics:
            raise refusal("Invalid", f'no topic "{start.topic}"{suggestion(start.topic, self.program.topics)}')
        self._supply(start.variables)
        memory.topic, memory.ledger = start.topic, Ledger.of(start.history)
        memory.welcome = fixed_message(self.program.agent.welcome, memory)
        memory.history = list(start.history) or ([AgentMessage(text=memory.welcome)] if memory.welcome else [])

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

    async def _take_turn(self, request: Request, text: str) -> None:
        self._open_turn(request)
        if self.memory.status == "escalated":
            self.memory.history.append(UserMessage(text=text))
        else:
            effects = DurableEffects(self.program.bundle, self.memory, self._ask_user, self._offers_sent)
            await Turn(self.program, self.memory, self._report, effects).take(text)
        self._finish_turn()

    async def _ask_user(self, name: str, parameters: Json) -> bool:
        """Answer the sender with the question, then hold the turn where it is until the queue brings an answer."""
        if size_of(parameters) > limits.RESULT_BYTES:
            raise TurnFailed(f'the parameters of "{name}" are too large to confirm: over {limits.RESULT_BYTES} bytes')
        expiry = workflow.now() + timedelta(seconds=self.program.settings.confirm_seconds)
        asked = Confirmation(id=str(workflow.uuid4()), name=name, parameters=parameters, expires_at=expiry.isoformat())
        self.memory.status, self._confirmation, self._inbox.draining = "confirming", asked, False
        self._report.replies.append(confirmation.question(asked))
        self._finish_turn()

        approved = await self._wait_for_verdict(asked, expiry)
        self.memory.status, self._confirmation = "open", None
        if approved is None:
            raise Superseded
        return approved

    async def _wait_for_verdict(self, asked: Confirmation, expiry: datetime) -> bool | None:
        waiting = self._inbox.waiting
        label = f"Turn {self.memory.turns} · await confirmation of {asked.name[:40]}"
        unseeing = {request.id for request in waiting}  # a "yes" that was sent before the question is no answer to it
        while self._inbox.accepted < UPDATES_PER_RUN and workflow.now() < expiry:
            if not waiting:
                with contextlib.suppress(TimeoutError):
                    await workflow.wait_condition(
                        lambda: bool(waiting), timeout=expiry - workflow.now(), timeout_summary=label
                    )
            if not waiting:
                break
            verdict = None if waiting[0].id in unseeing else confirmation.verdict(waiting[0].command, asked)
            if verdict is not None:
                self._open_turn(waiting.popleft())
                return verdict
            if isinstance(waiting[0].command, Send):
                break
            await self._administer(waiting.popleft())
        return None

    async def _administer(self, request: Request) -> None:
        """Serve a request that needs no model."""
        memory = self.memory
        self._active_at = workflow.now()
        try:
            match request.command, memory.status:
                case ReplyAsPerson(text=text), "escalated":
                    self._open_turn(request)
                    memory.history.append(AgentMessage(text=text))
                    self._report.replies.append(text)
                    return self._finish_turn()
                case Supply(values=values), _:
                    self._supply(values)
                case HandBack(), "escalated" | "open":
                    memory.status, memory.unanswered = "open", {}
                    memory.ledger = Ledger(succeeded=memory.ledger.succeeded)
                case Upgrade(), "escalated" | "open":
                    await self._load()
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
        self._report.reset()

    def _finish_turn(self) -> None:
        """Answer the sender whose turn is running, if there is one."""
        if (request := self._current) and (progress := self.progress()):
            memory, report = self.memory, self._report
            person = isinstance(request.command, ReplyAsPerson)
            self._last = TurnResult(
                number=memory.turns,
                message_id=request.id,
                message=progress.message,
                replies=report.replies,
                by_person=person,
                topic=memory.topic,
                status=memory.status,
                actions=report.actions,
                variables=memory.variables,
                confirmation=self._confirmation,
                error=report.error,
                trace=report.trace,
                started_at=self._active_at.isoformat(),
                seconds=round((workflow.now() - self._active_at).total_seconds(), 3),
            )
            request.result.set_result(self._last)
            self._current, self._active_at = None, workflow.now()
        self._show()

    def _trim_history(self) -> None:
        counts = [ready.options["max_history_events"] for ready in self.program.topics.values()]
        count = None if None in counts else max(counts)
        self.memory.history = window.within_bytes(window.newest(self.memory.history, count))

    def _show(self) -> None:
        state = self.state()
        workflow.set_current_details(display.details(state, self._last))
        if self.packed and self.program.bundle.search_attributes:
            display.index(state)
