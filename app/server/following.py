"""Following a conversation as it changes, as server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi.sse import ServerSentEvent

from turnstep.app.server.bodies import Conversation
from turnstep.app.server.feeds import joined
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.problems import EXPECTED, Refused, problem_of
from turnstep.schemas.conversation import Progress, TurnResult
from turnstep.schemas.drafts import DraftText, DraftWithdrawn
from turnstep.workflows import ConversationClient
from turnstep.workflows.drafts import Shown

Change = Conversation | Progress | TurnResult | DraftText | DraftWithdrawn
EVENTS: dict[type[Change], str] = {
    Conversation: "state",
    Progress: "progress",
    TurnResult: "turn",
    DraftText: "text",
    DraftWithdrawn: "withdraw",
}


def follow(
    gateway: Gateway, conversation: ConversationClient, after: int | None, text: bool = False
) -> AsyncGenerator[Change]:
    """Each turn numbered above `after` (unset: each from now on), with progress and state, until the end."""
    shown = Shown()
    return _settling(_conversation(gateway, conversation, after, shown if text else None), shown)


def follow_message(
    gateway: Gateway, conversation: ConversationClient, message_id: str, text: bool = False
) -> AsyncGenerator[Change]:
    """One message's progress, and then its turn."""
    shown = Shown()
    return _settling(_message(gateway, conversation, message_id, shown if text else None), shown)


async def as_events(changes: AsyncGenerator[Change]) -> AsyncGenerator[ServerSentEvent]:
    """The status line has gone by now, so a failure is the last event."""
    try:
        async with aclosing(changes):
            async for change in changes:
                number = str(change.number) if isinstance(change, TurnResult) else None
                yield ServerSentEvent(event=EVENTS[type(change)], id=number, data=change)
    except EXPECTED as error:
        yield ServerSentEvent(event="problem", data=problem_of(error))


async def _conversation(
    gateway: Gateway, conversation: ConversationClient, after: int | None, shown: Shown | None
) -> AsyncGenerator[Change]:
    told_state = told_progress = None
    with joined(gateway, conversation, text=shown is not None) as feed:
        async for _ in feed.changes():
            view, finished = feed.view, feed.finished
            for turn in await feed.turns_after(finished if after is None else after):
                yield turn
            after = max(finished, after or 0)
            if view and view.state != told_state:
                yield (told_state := view.state)
            if view and view.progress and view.progress != told_progress and view.progress.number > after:
                yield (told_progress := view.progress)
            if view and view.state.status == "ended":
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
            if not (turn or progress) and view is not asked_at:
                turn, asked_at = await gateway.turn_of(conversation, message_id), view
            if turn:
                yield turn
                return
            if view and view.state.status == "ended":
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
    for event in shown.settle([]):
        yield event
    if failure:
        raise failure
