"""One message's turn as it happens: the drafts of its replies, and then its result."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from temporalio.client import Client

from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.drafts import Channel
from turnstep.workflows.drafts import DraftEvent, Shown, Watch


async def streamed(
    client: Client, conversation_id: str, message_id: str, take_turn: Callable[[], Awaitable[TurnResult]]
) -> AsyncIterator[DraftEvent | TurnResult]:
    changed, shown = asyncio.Event(), Shown()
    watch = Watch(client, Channel(client.namespace, conversation_id), changed.set)
    with watch.open():  # before the message goes, since a worker in this process writes only for a reader
        turn = asyncio.ensure_future(take_turn())
        turn.add_done_callback(lambda _: changed.set())
        try:
            while await changed.wait() and not turn.done():
                changed.clear()
                if any(draft.slot.message_id == message_id for draft in watch.drafts.values()):
                    for event in shown.catch_up(watch.drafts):
                        yield event
        finally:
            turn.cancel()
    for event in shown.settle([] if turn.exception() else turn.result().replies):
        yield event
    yield turn.result()
