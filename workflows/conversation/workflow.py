"""The `Conversation` workflow: the updates, queries and signal that it answers, and its life from start to end."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from turnstep.schemas import limits
from turnstep.schemas.background import ENDED, Ended
from turnstep.schemas.conversation import (
    Answer,
    Continuation,
    ConversationStart,
    ConversationState,
    Message,
    Progress,
    Standing,
    TurnResult,
)
from turnstep.schemas.frozen import Json, size_of
from turnstep.workflows import room
from turnstep.workflows.conversation.dispatcher import Dispatcher
from turnstep.workflows.conversation.inbox import (
    Announce,
    HandBack,
    Inbox,
    ReplyAsPerson,
    Stop,
    Supply,
    TakeOver,
    Upgrade,
    refusal,
    update_id,
)
from turnstep.workflows.turn.variables import why_not_values


# The plugin passes turnstep's modules through the sandbox, so a sandbox here would only add its cost to every run.
@workflow.defn(sandboxed=False)
class Conversation:
    """One conversation with one agent. `ConversationClient` is the typed way to talk to it."""

    @workflow.init
    def __init__(self, start: ConversationStart) -> None:
        self._outbox = room.Outbox()
        self._inbox = Inbox(start.continuation.answered if start.continuation else [], self._outbox)
        self._dispatcher = Dispatcher(start, self._inbox, self._outbox)
        self._ending = False

    @workflow.run
    async def run(self, start: ConversationStart) -> ConversationState:
        """Serve the queue until the conversation ends, and return where it stood."""
        work = asyncio.create_task(self._dispatcher.serve())
        idle = asyncio.create_task(self._dispatcher.wait_until_idle())
        self._stopping = asyncio.create_task(self._dispatcher.stopper.watch())
        while await self._until_full(work, idle):
            self._dispatcher.summarizer.stop()
            await workflow.wait_condition(self._is_settled)
            await self._outbox.wait_for_room(size_of(carried := self._continuation()))
            if self._ending:
                break
            if not self._dispatcher.jobs.ended:
                memo = index.carried() if (index := self._dispatcher.index) else None
                workflow.continue_as_new(ConversationStart(agent=start.agent, continuation=carried), memo=memo)
            work = asyncio.create_task(self._dispatcher.serve())  # An outcome could be too large to carry over.
        await self._close(work, refusal("Ended", "the conversation has ended"))
        await self._outbox.send(size_of(self._dispatcher.state()))
        return self._dispatcher.state()

    @workflow.update
    async def send(self, message: Message) -> TurnResult:
        """Take a turn. The update's id is the message's id."""
        result: TurnResult = await self._inbox.submit(message)
        return result

    @workflow.update
    async def confirm(self, answer: Answer) -> TurnResult:
        """Approve or decline the call that waits, and go on with its turn."""
        result: TurnResult = await self._inbox.submit(answer)
        return result

    @workflow.update
    async def reply_as_person(self, message: Message) -> TurnResult:
        """Answer an escalated conversation."""
        result: TurnResult = await self._inbox.submit(ReplyAsPerson(message.text, message.actor))
        return result

    @workflow.update
    async def announce(self, message: Message) -> TurnResult:
        """Speak first, as the agent."""
        result: TurnResult = await self._inbox.submit(Announce(message.text, message.actor))
        return result

    # An `actor` is for the record, which is the update's own event in history.
    @workflow.update
    async def stop(self, actor: str | None = None) -> ConversationState:
        """Cancel the running turn, or withdraw the question that waits."""
        state: ConversationState = await self._inbox.submit(Stop(actor))
        return state

    @workflow.update
    async def take_over(self, actor: str | None = None) -> ConversationState:
        """Stop, and hand the conversation to a person."""
        state: ConversationState = await self._inbox.submit(TakeOver(actor))
        return state

    @workflow.update
    async def set_variables(self, values: Json, actor: str | None = None) -> ConversationState:
        """Write variables, linked ones included."""
        state: ConversationState = await self._inbox.submit(Supply(values))
        return state

    @workflow.update
    async def hand_back(self, actor: str | None = None) -> ConversationState:
        """Return the conversation to the agent, which may again use actions whose outcome was unknown."""
        state: ConversationState = await self._inbox.submit(HandBack())
        return state

    @workflow.update
    async def upgrade(self, actor: str | None = None) -> ConversationState:
        """Move to the script and settings that the workers have now."""
        state: ConversationState = await self._inbox.submit(Upgrade())
        return state

    @workflow.signal
    def end(self, actor: str | None = None) -> None:
        """End now, cancelling the running turn. A signal, since ten updates in flight would hold back an eleventh."""
        self._ending = True

    @workflow.signal(name=ENDED)
    def _background_ended(self, ended: Ended) -> None:
        self._dispatcher.jobs.note(ended)

    @workflow.query
    def state(self) -> ConversationState:
        return self._dispatcher.state()

    @workflow.query
    def progress(self) -> Progress | None:
        return self._dispatcher.progress()

    @workflow.query(name="standing")
    def _standing(self) -> Standing:
        """Both of the above, for the price of one query."""
        return Standing(state=self.state(), progress=self.progress())

    @reply_as_person.validator
    @announce.validator
    def _admit_reply(self, message: Message) -> None:
        _admit_actor(message.actor)
        self._admit_message(message)
        if message.attachments:
            raise refusal("Invalid", "a person's reply or an announcement cannot have attachments")

    @send.validator
    def _admit_message(self, message: Message) -> None:
        self._outbox.count(size_of(message))  # The task sends an update back, whether it is accepted or refused.
        if not (message.text.strip() or message.attachments):
            raise refusal("Invalid", "the message is empty")
        if (length := len(message.text)) > limits.MESSAGE_CHARACTERS:
            raise refusal("Invalid", f"the message has {length} characters; the limit is {limits.MESSAGE_CHARACTERS}")
        if len(message.answers or "") > limits.MESSAGE_ID_BYTES:
            raise refusal("Invalid", "`answers` is too long to be a confirmation's id")
        self._admit_request()
        if pending := self._dispatcher.pending:
            pending.admit(update_id())

    @confirm.validator
    def _admit_answer(self, answer: Answer) -> None:
        if len(answer.confirmation_id) > limits.MESSAGE_ID_BYTES:
            raise refusal("Invalid", "that is too long to be a confirmation's id")
        _admit_actor(answer.actor)
        self._inbox.admit()

    @stop.validator
    @take_over.validator
    def _admit_urgent(self, actor: str | None = None) -> None:
        _admit_actor(actor)
        self._inbox.admit(urgent=self._dispatcher.stopper.turn is not None)

    @set_variables.validator
    def _admit_values(self, values: Json, actor: str | None = None) -> None:
        self._outbox.count(size_of(values))
        if reason := why_not_values(values):
            raise refusal("Invalid", reason)
        self._admit_request(actor)

    @hand_back.validator
    @upgrade.validator
    def _admit_request(self, actor: str | None = None) -> None:
        _admit_actor(actor)
        self._inbox.admit()
        if room.history_bytes() > room.FULL_BYTES and self._dispatcher.progress():
            raise refusal("Busy", "the conversation is about to continue as new; send this again under the same id")

    async def _until_full(self, work: asyncio.Task[None], idle: asyncio.Task[None]) -> bool:
        """False if the conversation ends instead."""
        try:
            await workflow.wait_condition(lambda: work.done() or idle.done() or self._ending)
        except asyncio.CancelledError:
            await self._close(work, refusal("Ended", "the conversation was cancelled"))
            raise
        if work.done() and (failure := work.exception()):
            if isinstance(failure, ApplicationError):  # it could not begin
                await self._close(work, failure)
            raise failure
        return work.done() and self._dispatcher.memory.status != "ended"

    def _is_lean(self) -> bool:
        return self._dispatcher.program.settings.lean

    def _is_settled(self) -> bool:
        return workflow.all_handlers_finished() and not self._dispatcher.jobs.starting

    async def _close(self, work: asyncio.Task[None], error: ApplicationError) -> None:
        work.cancel()
        self._dispatcher.close()
        self._inbox.close(error)
        await workflow.wait_condition(self._is_settled)

    def _continuation(self) -> Continuation:
        memory = self._dispatcher.memory
        carried = Continuation(bundle=self._dispatcher.packed, memory=memory, answered=self._inbox.answered())
        if (excess := size_of(carried) - limits.PAYLOAD_BYTES) > 0:
            self._dispatcher.summarizer.trim(max_bytes=size_of(memory.history) - excess)
        return carried


def _admit_actor(actor: object) -> None:
    if actor is not None and not (isinstance(actor, str) and len(actor) <= limits.ACTOR_CHARACTERS):
        raise refusal("Invalid", f"an actor's name may have {limits.ACTOR_CHARACTERS} characters at most")
