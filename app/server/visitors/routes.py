"""All that a visitor may call. The paths are the staff's, but each answer is one of `views`."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.security import HTTPBearer
from fastapi.sse import EventSourceResponse, ServerSentEvent

from turnstep.app.server import following, idempotency, routes
from turnstep.app.server.bodies import Accepted, Id, Said, Start, key_header
from turnstep.app.server.bodies import Conversation as State
from turnstep.app.server.following import Closing
from turnstep.app.server.guard import API
from turnstep.app.server.problems import EXPECTED, Problem, problem_of
from turnstep.app.server.routes import CONVERSATION, PROBLEMS, UNFINISHED, Through, WithText
from turnstep.app.server.visitors import views
from turnstep.app.server.visitors.limits import Limits
from turnstep.app.server.visitors.tokens import Visitor
from turnstep.schemas.conversation import Progress, TurnResult
from turnstep.schemas.drafts import DraftText, DraftWithdrawn
from turnstep.workflows import ConversationClient

# A model must be named once, or the document would lack the schema to which every error refers.
ERRORS: routes.Responses = PROBLEMS | {429: {"model": Problem, "description": "A limit is reached; see Retry-After"}}

api = APIRouter(prefix=API, responses=ERRORS, dependencies=[Depends(HTTPBearer(auto_error=False))])


async def _limits(request: Request) -> Limits:
    limits: Limits = request.app.state.limits
    return limits


async def _owner(conversation_id: Id, request: Request) -> Visitor:
    visitor: Visitor = request.user
    visitor.must_own(conversation_id)
    return visitor


Within = Annotated[Limits, Depends(_limits)]
Owner = Annotated[Visitor, Depends(_owner)]


async def _conversation(visitor: Owner, limits: Within, gateway: Through) -> ConversationClient:
    limits.reads.count(visitor.conversation_id)
    return await gateway.find(visitor.conversation_id)


Own = Annotated[ConversationClient, Depends(_conversation)]


async def _message(message_id: Id, conversation: Own, gateway: Through) -> TurnResult | Accepted:
    """The host may have sent it for them. Its turn shows no more here than in the transcript."""
    return await gateway.message(conversation, views.update_id(message_id), message_id)


Sent = Annotated[TurnResult | Accepted, Depends(_message)]


async def _place(visitor: Owner, limits: Within) -> AsyncIterator[Visitor]:
    with limits.stream(visitor.conversation_id):
        yield visitor


Follower = Annotated[Visitor, Depends(_place)]


@api.get(CONVERSATION)
async def read_conversation(conversation: Own, gateway: Through) -> views.Conversation:
    """Its welcome and status, and the question that waits for the customer."""
    return views.Conversation.of(await gateway.state(conversation))


@api.post(CONVERSATION + "/messages", response_model=views.Turn, responses=UNFINISHED)
async def send_message(
    visitor: Owner,
    said: Said,
    limits: Within,
    gateway: Through,
    key: Annotated[str | None, key_header(views.KEY_BYTES)] = None,
    wait: routes.Wait = True,
) -> views.Turn | Response:
    """Send a message and get its turn. If the conversation has not started, it starts with the default agent."""
    limits.messages.count(visitor.conversation_id)
    conversation, _ = await gateway.find_or_start(visitor.conversation_id, Start())
    if wait:
        return views.Turn.finished(await idempotency.send(gateway, conversation, said, views.update_id(key)))
    return _unfinished(await idempotency.submit(gateway, conversation, said, views.update_id(key)))


@api.get(CONVERSATION + "/messages/{message_id}", response_model=views.Turn, responses=UNFINISHED)
async def read_message(sent: Sent) -> views.Turn | Response:
    """A message's turn, if it has finished."""
    return _unfinished(sent.message_id) if isinstance(sent, Accepted) else views.Turn.finished(sent)


@api.get(CONVERSATION + "/messages/{message_id}/events", response_class=EventSourceResponse)
async def follow_message(
    visitor: Follower, sent: Sent, conversation: Own, gateway: Through, closing: Closing, text: WithText = False
) -> AsyncIterator[ServerSentEvent]:
    """A `progress` event when the message's turn begins, then one `turn` or `problem`."""
    changes = following.follow_message(gateway, conversation, sent.message_id, text)
    async for event in closing(_events(visitor, changes)):
        yield event


@api.get(CONVERSATION + "/events", response_class=EventSourceResponse)
async def follow_conversation(
    visitor: Follower,
    conversation: Own,
    gateway: Through,
    closing: Closing,
    after: routes.After = None,
    last_event_id: routes.LastEventId = None,
    text: WithText = False,
) -> AsyncIterator[ServerSentEvent]:
    """`state`, `progress` and `turn` events, until the conversation ends, the token expires or there is a `problem`."""
    changes = following.follow(gateway, conversation, after if last_event_id is None else last_event_id, text)
    async for event in closing(_events(visitor, changes)):
        yield event


@api.get(CONVERSATION + "/turns")
async def read_transcript(
    conversation: Own, gateway: Through, last: routes.Last = 50, before: routes.Before = None
) -> views.Transcript:
    """The `last` finished turns that are numbered below `before`, oldest first."""
    found = await routes.read_transcript(conversation, gateway, last, before)
    return views.Transcript(turns=list(map(views.Turn.finished, found.turns)), expired=found.expired)


@api.get(CONVERSATION + "/turns/{number}")
async def read_turn(number: Annotated[int, Path(ge=1)], conversation: Own, gateway: Through) -> views.Turn:
    """One finished turn."""
    return views.Turn.finished(await routes.read_turn(number, conversation, gateway))


def _unfinished(update_id: str) -> Response:
    return routes.unfinished(Accepted(message_id=update_id.removeprefix(views.ID_PREFIX)))


async def _events(visitor: Visitor, changes: AsyncGenerator[following.Change]) -> AsyncGenerator[ServerSentEvent]:
    """A change to nothing but private fields is no event."""
    told: dict[str | None, ServerSentEvent] = {}
    on_show = set[str]()
    try:
        async with aclosing(visitor.until_expiry(changes)) as unexpired:
            async for change in unexpired:
                match change:
                    case DraftText():
                        on_show.add(change.draft)
                    case DraftWithdrawn():
                        on_show.discard(change.draft)
                    case TurnResult():
                        on_show.clear()
                if (event := _event(change)) and event != told.get(event.event):
                    if event.event in ("state", "progress"):
                        told[event.event] = event
                    yield event
    except EXPECTED as error:
        for draft in on_show:  # The token has expired in the middle of a reply.
            yield ServerSentEvent(event="withdraw", data={"draft": draft})
        yield ServerSentEvent(event="problem", data=problem_of(views.refusal(error)))


def _event(change: object) -> ServerSentEvent | None:
    match change:
        case State():
            return ServerSentEvent(event="state", data=views.Conversation.of(change))
        case Progress():
            return ServerSentEvent(event="progress", data=views.Progress.of(change))
        case TurnResult():
            return ServerSentEvent(event="turn", id=str(change.number), data=views.Turn.finished(change))
        case DraftText():
            return ServerSentEvent(event="text", data={"draft": change.draft, "delta": change.delta})
        case DraftWithdrawn():
            return ServerSentEvent(event="withdraw", data={"draft": change.draft})
    return None
