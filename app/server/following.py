"""Following a conversation as it changes, as server-sent events."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing
from typing import Annotated

from fastapi import Depends
from fastapi.sse import ServerSentEvent

from turnstep.app.server.bodies import Conversation
from turnstep.app.server.feeds import Underway, joined
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.problems import EXPECTED, Refused, problem_of
from turnstep.schemas.conversation import Intervention, TurnResult
from turnstep.schemas.drafts import DraftText, DraftWithdrawn
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation.transcript import number_of
from turnstep.workflows.drafts import Shown

logger = logging.getLogger(__name__)

Change = Conversation | Underway | TurnResult | Intervention | DraftText | DraftWithdrawn
EVENTS: dict[type[Change], str] = {
    Conversation: "state",
    Underway: "progress",
    Intervention: "intervention",
    TurnResult: "turn",
    DraftText: "text",
    DraftWithdrawn: "withdraw",
}


Events = AsyncGenerator[ServerSentEvent]


async def _closing() -> AsyncIterator[Callable[[Events], Events]]:
    """When a reader hangs up, FastAPI leaves the route's generator to the garbage collector, and with it the feed."""

    def closed_with_request(events: Events) -> Events:
        stack.push_async_callback(events.aclose)
        return events

    async with AsyncExitStack() as stack:
        yield closed_with_request


Closing = Annotated[Callable[[Events], Events], Depends(_closing)]


def follow(
    gateway: Gateway,
    conversation: ConversationClient,
    after: int | None,
    text: bool = False,
    interventions: bool = False,
) -> AsyncGenerator[Change]:
    """Each turn numbered above `after` (unset: each from now on), with progress and state, until the end."""
    shown = Shown()
    return _settling(_conversation(gateway, conversation, after, shown if text else None, interventions), shown)


def follow_message(
    gateway: Gateway, conversation: ConversationClient, message_id: str, text: bool = False
) -> AsyncGenerator[Change]:
    """One message's progress, and then its turn."""
    shown = Shown()
    return _settling(_message(gateway, conversation, message_id, shown if text else None), shown)


async def as_events(changes: AsyncGenerator[Change]) -> Events:
    """The status line has gone by now, so a failure is the last event."""
    try:
        async with aclosing(changes):
            async for change in changes:
                number = str(change.number) if isinstance(change, TurnResult) else None
                yield ServerSentEvent(event=EVENTS[type(change)], id=number, data=change)
    except EXPECTED as error:
        yield ServerSentEvent(event="problem", data=problem_of(error))


async def _conversation(
    gateway: Gateway, conversation: ConversationClient, after: int | None, shown: Shown | None, interventions: bool
) -> AsyncGenerator[Change]:
    told_state = told_progress = None
    told_interventions: list[Intervention] = []
    with joined(gateway, conversation, text=shown is not None) as feed:
        resets = len(feed.resets)
        async for _ in feed.changes():
            after = feed.finished if after is None else after
            while resets < len(feed.resets):
                after, resets = min(after, feed.resets[resets]), resets + 1
                told_state = told_progress = None
                for event in shown.settle([]) if shown else ():
                    yield event
            view, finished, known = feed.view, feed.finished, list(feed.interventions) if interventions else []
            news: list[TurnResult | Intervention] = [*await feed.turns_after(after)]
            news += [each for each in known if each.after_turn >= after and each not in told_interventions]
            for entry in sorted(news, key=number_of):
                yield entry
            after, told_interventions = max(finished, after), known
            if view and view.state != told_state:
                yield (told_state := view.state)
            if view and view.progress and view.progress != told_progress and view.progress.number > after:
                yield (told_progress := view.progress)
            if view and view.has_ended:
                return
            if shown and any(draft.slot.turn == after + 1 for draft in feed.drafts.values()):
                for event in shown.catch_up(feed.drafts):
                    yield event


async def _message(
    gateway: Gateway, conversation: ConversationClient, message_id: str, shown: Shown | None
) -> AsyncGenerator[Change]:
    if turn := await gateway.turn_of(conversation, message_id):
        yield turn
        return
    told_progress = asked_at = None
    with joined(gateway, conversation, text=shown is not None) as feed:
        async for _ in feed.changes():
            view = feed.view
            turn = next((each for each in feed.turns if each.message_id == message_id), None)
            progress = view.progress if view and view.progress and view.progress.message_id == message_id else None
            # A request that was refused in its turn, or that many others have followed, is not among the feed's turns.
            if view and view is not asked_at and not (turn or progress):
                turn, asked_at = await gateway.turn_of(conversation, message_id), view
            if turn:
                yield turn
                return
            if view and view.has_ended:
                raise Refused("ended", "the conversation ended before this message's turn")
            if progress and progress != told_progress:
                yield (told_progress := progress)
            if shown and any(draft.slot.message_id == message_id for draft in feed.drafts.values()):
                for event in shown.catch_up(feed.drafts):
                    yield event


async def _settling(changes: AsyncGenerator[Change], shown: Shown) -> AsyncGenerator[Change]:
    """Before a turn, its drafts are made whole or withdrawn. However the stream ends, none is left on show."""
    failure = None
    try:
        async with aclosing(changes):
            async for change in changes:
                for event in shown.settle(change.replies) if isinstance(change, TurnResult) else ():
                    yield event
                yield change
    except EXPECTED as error:
        failure = error
    except Exception as error:  # such as the codec's. A stream that just stops looks like the conversation's end.
        logger.exception("A conversation cannot be followed")
        failure = Refused("internal", problem_of(error).message)
    for event in shown.settle([]):
        yield event
    if failure:
        raise failure
