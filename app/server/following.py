"""Following a conversation as it changes, as server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from fastapi.sse import ServerSentEvent
from temporalio.client import WorkflowHandle
from temporalio.service import RPCError

from turnstep.app.server.bodies import Conversation
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.problems import EXPECTED, Refused, problem_of
from turnstep.schemas.conversation import Progress, TurnResult
from turnstep.workflows import ConversationClient

Change = Conversation | Progress | TurnResult
# A quiet conversation is still looked at this often, so that a follower hears of an outage.
QUIET_SECONDS = 30


async def follow(gateway: Gateway, conversation: ConversationClient, after: int | None) -> AsyncGenerator[Change]:
    """Each turn numbered above `after` (unset: each from now on), with progress and state, until the end."""
    changed = asyncio.Event()
    watcher = asyncio.create_task(_watch(gateway.connection.client.get_workflow_handle(conversation.id), changed))
    stopping = asyncio.create_task(gateway.stopping.wait())
    stopping.add_done_callback(lambda _: changed.set())
    told_state = told_progress = None
    try:
        while True:
            changed.clear()
            gateway.refuse_if_stopping()
            state = await gateway.state(conversation)
            progress = None if state.status == "ended" else await gateway.read(conversation.progress())
            finished = progress.number - 1 if progress else state.turns
            if after is not None and finished > after:
                missed = conversation.transcript(before=finished + 1, last=finished - after + 1)
                for turn in (await gateway.read(missed, needs_worker=False)).turns:
                    if turn.number > after:
                        yield turn
            after = max(finished, after or 0)
            if state != told_state:
                yield (told_state := state)
            if progress and progress != told_progress:
                yield (told_progress := progress)
            if state.status == "ended":
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), QUIET_SECONDS)
    finally:
        watcher.cancel()
        stopping.cancel()


async def follow_message(gateway: Gateway, conversation: ConversationClient, message_id: str) -> AsyncGenerator[Change]:
    """One message's progress, and then its turn."""
    if not (turn := await gateway.turn_of(conversation, message_id)):
        async with aclosing(follow(gateway, conversation, None)) as changes:
            async for change in changes:
                if isinstance(change, Progress) and change.message_id == message_id:
                    yield change
                elif turn := await gateway.turn_of(conversation, message_id):
                    break
    if not turn:
        raise Refused("ended", "the conversation ended before this message's turn")
    yield turn


async def as_events(changes: AsyncGenerator[Change]) -> AsyncGenerator[ServerSentEvent]:
    """The status line has gone by now, so a failure is the last event."""
    try:
        async with aclosing(changes):
            async for change in changes:
                match change:
                    case TurnResult():
                        yield ServerSentEvent(event="turn", id=str(change.number), data=change)
                    case Progress():
                        yield ServerSentEvent(event="progress", data=change)
                    case Conversation():
                        yield ServerSentEvent(event="state", data=change)
    except EXPECTED as error:
        yield ServerSentEvent(event="problem", data=problem_of(error))


async def _watch(workflow: WorkflowHandle[Any, Any], changed: asyncio.Event) -> None:
    """Long-poll the history, run after run, so that a quiet conversation costs its workers nothing."""
    while True:
        with suppress(RPCError):  # the follower's own next request reports a fault that lasts
            async for event in workflow.fetch_history_events(wait_new_event=True):
                changed.set()
                if event.HasField("workflow_execution_continued_as_new_event_attributes"):
                    break
            else:
                return
            continue
        changed.set()
        await asyncio.sleep(1)
