"""The lines with which someone at the chat acts as staff. Any other line that begins with a slash is a message."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from temporalio.client import Client

from turnstep.app.chat.lines import POLL_SECONDS, Lines
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.listing import ListedConversation
from turnstep.workflows import ConversationClient, ConversationError

ACTOR = "turnstep chat"
WITH_A_PERSON = "The conversation is with a person now, and no model answers. Use /reply TEXT, and /hand-back."
HELP = """\
/attach URL [TYPE]  add an image or a file to the next message
/detach             drop those that wait
/stop               stop the running turn, or withdraw the question that waits
/take-over          stop, and take the conversation from the agent
/reply TEXT         answer as a person, once it is taken over or escalated
/hand-back          return it to the agent
/announce TEXT      speak first, as the agent
/approve, /decline  answer a question for staff
/waiting            list the conversations that wait for someone
/help               show this"""
_WAITED_FOR = {"person": "a person", "staff": "an approval", "user": "the customer"}


@dataclass
class Staff:
    conversation: ConversationClient
    client: Client
    task_queues: list[str]
    """Those whose conversations are listed."""

    async def obey(self, line: str) -> TurnResult | str | None:
        """The turn that a line took, or what to say of it; or None if it is none of these commands."""
        match line.strip().split(maxsplit=1):
            case ["/stop"]:
                asked = (await self.conversation.state()).confirmation
                await self.conversation.stop(actor=ACTOR)
                return "The question is withdrawn." if asked else "No turn is running now."
            case ["/take-over"]:
                await self.conversation.take_over(actor=ACTOR)
                return WITH_A_PERSON
            case ["/hand-back"]:
                await self.conversation.hand_back(actor=ACTOR)
                return "The agent has the conversation."
            case ["/reply", text]:
                return await self.conversation.reply_as_person(text, actor=ACTOR)
            case ["/announce", text]:
                return await self.conversation.announce(text, actor=ACTOR)
            case ["/reply" | "/announce" as command]:
                raise ConversationError("invalid", f"write {command} TEXT")
            case ["/waiting"]:
                return "\n".join([line for queue in self.task_queues for line in await self._waiting(queue)])
            case ["/help"]:
                return HELP
        return None

    @asynccontextmanager
    async def listening(self, lines: Lines, message_id: str) -> AsyncIterator[list[str]]:
        """Let a line stop that message's turn. The list gets the line, if one came."""
        heard: list[str] = []
        finished = asyncio.Event()

        async def listen() -> None:
            heard.append((await lines.interruption()).strip())
            # A stop goes ahead of the queue, so one that came before the message would miss it.
            while not (finished.is_set() or await self._is_running(message_id)):  # noqa: ASYNC110
                await asyncio.sleep(POLL_SECONDS)
            await (self.conversation.stop if heard == ["/stop"] else self.conversation.take_over)(actor=ACTOR)

        listener = asyncio.create_task(listen())
        try:
            yield heard
            finished.set()
            await asyncio.wait([listener], timeout=None if heard else 0)
        finally:
            listener.cancel()
            await asyncio.gather(listener, return_exceptions=True)  # The state says what came of it.

    async def _is_running(self, message_id: str) -> bool:
        progress = await self.conversation.progress()
        return progress is not None and progress.message_id == message_id

    async def _waiting(self, task_queue: str) -> list[str]:
        page = await ConversationClient.list(self.client, task_queue=task_queue, status=["escalated", "confirming"])
        lines = list(map(_row, page.conversations)) or [f'Nobody waits on task queue "{task_queue}".']
        lines += ["There are more; `turnstep serve` lists them all."] * bool(page.next_page)
        return lines + ["Some are not indexed; start them with TURNSTEP_SEARCH_ATTRIBUTES=true."] * page.unindexed


def _row(row: ListedConversation) -> str:
    parts = [row.id, row.agent, row.topic, f"waits for {_WAITED_FOR[row.waiting_for or 'person']}"]
    if row.waiting_since:
        waited = datetime.now(UTC) - datetime.fromisoformat(row.waiting_since)
        parts.append(str(timedelta(seconds=max(0, round(waited.total_seconds())))))
    return " · ".join(filter(None, parts))
