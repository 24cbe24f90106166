"""One run: tell the client what it missed, take what it brings, and follow the conversation until that is answered."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Self

from ag_ui import core

from turnstep.app.server import following
from turnstep.app.server.ag_ui import inputs
from turnstep.app.server.ag_ui.thread import Events, Thread
from turnstep.app.server.bodies import Said, Start
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.problems import Refused
from turnstep.app.server.visitors import views
from turnstep.schemas.conversation import Transcript, TurnResult
from turnstep.schemas.drafts import DraftText, DraftWithdrawn
from turnstep.workflows import ConversationClient, ConversationError

TURNS_RESTORED = 50
ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}},
    "required": ["approved"],
    "additionalProperties": False,
}


@dataclass
class Run:
    """It shows only a visitor's views of the conversation, whichever token began it."""

    gateway: Gateway
    conversation: ConversationClient
    state: views.Conversation
    turns: list[views.Turn]
    thread: Thread
    messages: dict[str, Said]
    approved: bool | None
    count_message: Callable[[], None]
    ignored: list[str]
    """The interrupts that the client answers, and that were not waiting for it."""

    @classmethod
    async def prepare(cls, gateway: Gateway, given: core.RunAgentInput, count_message: Callable[[], None]) -> Self:
        """A run that is refused here has changed nothing."""
        try:
            conversation, is_new = await gateway.find_or_start(given.thread_id, Start())
        except Refused as refusal:
            if refusal.kind != "invalid":
                raise
            advice = "this thread has no agent; PUT its conversation first, or start the server with --agent"
            raise Refused("invalid", advice, public=True) from None
        state, past = None, Transcript(turns=[])
        if not is_new:
            past = await gateway.read(conversation.transcript(last=TURNS_RESTORED), needs_worker=False)
            state = await gateway.state(conversation)
        turns = list(map(views.Turn.finished, past.turns))
        thread = Thread(given.thread_id, given.messages, finished=past.expired)
        messages = inputs.new_messages(given.messages, taken=thread.ids_from(turns))
        thread.unanswered = set(messages)
        question = views.Question.of(state.confirmation) if state else None
        approved = inputs.verdict(given.resume or [], question.id, moved_on=bool(messages)) if question else None
        if messages or approved is not None:
            count_message()
        answered = dict.fromkeys(each.interrupt_id for each in given.resume or [] if each.status == "resolved")
        ignored = [each for each in answered if not question or each != question.id]
        state = state or gateway.view(conversation, await gateway.change(conversation.open()))
        seen = views.Conversation.of(state)
        return cls(gateway, conversation, seen, turns, thread, messages, approved, count_message, ignored)

    async def events(self) -> AsyncGenerator[core.BaseEvent]:
        """All that comes between the run's start and its end."""
        for event in self.thread.show(self.turns, self.state.welcome):
            yield event
        if self.messages or self.approved is not None or self.state.turns > self.thread.finished:
            async with aclosing(self._changes()) as changes:
                async for change in changes:
                    for event in self._show(change):
                        yield event
            self.state = views.Conversation.of(await self.gateway.state(self.conversation))

    @property
    def outcome(self) -> core.RunFinishedOutcome:
        """Any run that ends while a question waits asks it, so a client that has lost an interrupt gets it again."""
        if not (asked := self.state.confirmation):
            return core.RunFinishedSuccessOutcome()
        interrupt = core.Interrupt(
            id=asked.id,
            reason="confirmation",
            message=asked.question,
            response_schema=ANSWER_SCHEMA,
            expires_at=asked.expires_at,
        )
        return core.RunFinishedInterruptOutcome(interrupts=[interrupt])

    def _show(self, change: following.Change) -> Events:
        match change:
            case DraftText():
                yield from self.thread.extend(change.draft, change.delta)
            case DraftWithdrawn():
                yield from self.thread.withdraw(change.draft)
            case TurnResult():
                yield from self.thread.show([views.Turn.finished(change)])

    async def _changes(self) -> AsyncGenerator[following.Change]:
        """What happens until the last of this run's requests has had its turn."""
        changes = following.follow(self.gateway, self.conversation, self.thread.finished, text=True)
        change, sending = asyncio.ensure_future(anext(changes, None)), asyncio.ensure_future(self._send())
        try:
            while not sending.done() or self.thread.finished < sending.result():
                await asyncio.wait([change] if sending.done() else [change, sending], return_when="FIRST_COMPLETED")
                if change.done():
                    if (changed := change.result()) is None:  # the conversation has ended
                        await sending
                        return
                    yield changed
                    change = asyncio.ensure_future(anext(changes, None))
        finally:
            change.cancel()
            sending.cancel()
            await asyncio.gather(change, sending, return_exceptions=True)
            await changes.aclose()

    async def _send(self) -> int:
        """The number of the last turn that the client waits for."""
        last = self.state.turns
        if self.approved is not None and (question := self.state.confirmation):
            # The question is the user's, and an id never changes its approver. With no actor, the record says "user".
            confirming = self.conversation.confirm(question.id, approved=self.approved)
            try:
                last = (await self.gateway.change(confirming)).number
            except ConversationError as error:
                if error.kind not in ("conflict", "ended"):
                    raise
                self.ignored.append(question.id)  # It stopped waiting meanwhile.
        for position, (key, said) in enumerate(self.messages.items()):
            if position or self.approved is not None:
                self.count_message()
            sending = self.conversation.send(
                said.text, attachments=said.attachments, answers=said.answers, message_id=views.update_id(key)
            )
            last = max(last, (await self.gateway.change(sending)).number)
        return last
