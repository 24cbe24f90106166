"""The API's routes. Each docstring is the route's description in the OpenAPI document."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.security import HTTPBearer
from fastapi.sse import EventSourceResponse, ServerSentEvent

from turnstep.app.server import following, idempotency
from turnstep.app.server.bodies import (
    Accepted,
    Agents,
    ByStaff,
    Captured,
    Conversation,
    Id,
    Key,
    Lifetime,
    Link,
    Message,
    Reply,
    Start,
    Values,
    Verdict,
    VisitorToken,
)
from turnstep.app.server.following import Closing
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.guard import API
from turnstep.app.server.problems import Problem, Refused
from turnstep.app.server.visitors.tokens import VisitorTokens
from turnstep.app.server.visitors.views import update_id
from turnstep.app.specs.capturing import NoCase, as_spec, capture
from turnstep.schemas.conversation import Transcript, TurnResult
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation.transcript import run_of_turn

TURNS_PER_PAGE = 200
CONVERSATION = "/conversations/{conversation_id}"
Responses = dict[int | str, dict[str, Any]]
PROBLEM = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}
PROBLEMS: Responses = {
    "4XX": {"description": "The request is refused", **PROBLEM},
    "5XX": {"description": "Temporal or the workers did not answer", **PROBLEM},
}
UNFINISHED: Responses = {202: {"model": Accepted, "description": "The turn has not finished"}}

# The guard checks the token. This dependency only puts it in the document.
api = APIRouter(prefix=API, responses=PROBLEMS, dependencies=[Depends(HTTPBearer(auto_error=False))])
probes = APIRouter()


async def _gateway(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


Through = Annotated[Gateway, Depends(_gateway)]


async def _conversation(conversation_id: Id, gateway: Through) -> ConversationClient:
    return await gateway.find(conversation_id)


Existing = Annotated[ConversationClient, Depends(_conversation)]


async def _message(message_id: Id, conversation: Existing, gateway: Through) -> TurnResult | Accepted:
    return await gateway.message(conversation, message_id, update_id(message_id))


async def _actor(by: ByStaff | None = None) -> str | None:
    return by.actor if by else None


Actor = Annotated[str | None, Depends(_actor)]
Sent = Annotated[TurnResult | Accepted, Depends(_message)]
Wait = Annotated[bool, Query(description="If false, answer as soon as the message is accepted.")]
After = Annotated[int | None, Query(ge=0, description="Begin with the turns numbered above this.")]
LastEventId = Annotated[int | None, Header(ge=0, description="Takes the place of `after`.")]
Last = Annotated[int, Query(ge=1, le=TURNS_PER_PAGE)]
Before = Annotated[int | None, Query(ge=1)]
WithText = Annotated[bool, Query(description="Add `text` and `withdraw` events, for replies as they are written.")]


@probes.get("/healthz")
async def live() -> dict[str, str]:
    """The server runs."""
    return {"status": "ok"}


@probes.get("/readyz", responses={503: {"model": Problem, "description": "Temporal does not answer"}})
async def ready(gateway: Through) -> dict[str, str]:
    """The server reaches Temporal."""
    await gateway.ping()
    return {"status": "ok"}


@api.get("/agents")
async def list_agents(gateway: Through) -> Agents:
    """The agents that this server knows of."""
    return gateway.agents


@api.put(CONVERSATION, responses={201: {"model": Conversation, "description": "It has started"}})
async def start_conversation(
    conversation_id: Id, gateway: Through, response: Response, start: Start | None = None
) -> Conversation:
    """Start a conversation without a message, to get its welcome. One that exists is returned unchanged."""
    start = start or Start()
    conversation, new = await gateway.find_or_start(conversation_id, start)
    if new:
        response.status_code = 201
        return gateway.view(conversation, await gateway.change(conversation.open()))
    state = await gateway.state(conversation)
    if start.agent not in (None, state.agent):
        raise Refused("conflict", f'conversation "{conversation_id}" is with the agent "{state.agent}"')
    return state


@api.get(CONVERSATION)
async def read_conversation(conversation: Existing, gateway: Through) -> Conversation:
    """Its status, topic and variables, and the confirmation that waits."""
    return await gateway.state(conversation)


@api.post(CONVERSATION + "/messages", response_model=TurnResult, responses=UNFINISHED)
async def send_message(
    conversation_id: Id,
    message: Message,
    gateway: Through,
    key: Key = None,
    wait: Wait = True,
) -> TurnResult | Response:
    """Send the user's message and get its turn. The first message starts the conversation."""
    conversation, _ = await gateway.find_or_start(conversation_id, message.start)
    if wait:
        return await idempotency.send(gateway, conversation, message, key)
    return unfinished(Accepted(message_id=await idempotency.submit(gateway, conversation, message, key)))


@api.get(CONVERSATION + "/messages/{message_id}", response_model=TurnResult, responses=UNFINISHED)
async def read_message(sent: Sent) -> TurnResult | Response:
    """A message's turn, if it has finished."""
    return unfinished(sent) if isinstance(sent, Accepted) else sent


@api.get(CONVERSATION + "/messages/{message_id}/events", response_class=EventSourceResponse)
async def follow_message(
    sent: Sent, conversation: Existing, gateway: Through, closing: Closing, text: WithText = False
) -> AsyncIterator[ServerSentEvent]:
    """`progress` events while the message's turn runs, then one `turn` or `problem`."""
    changes = following.follow_message(gateway, conversation, sent.message_id, text)
    async for event in closing(following.as_events(changes)):
        yield event


@api.get(CONVERSATION + "/events", response_class=EventSourceResponse)
async def follow_conversation(
    conversation: Existing,
    gateway: Through,
    closing: Closing,
    after: After = None,
    last_event_id: LastEventId = None,
    text: WithText = False,
    interventions: Annotated[bool, Query(description="Add `intervention` events, for what staff do.")] = False,
) -> AsyncIterator[ServerSentEvent]:
    """`state`, `progress` and `turn` events, until the conversation ends or there is a `problem`."""
    after = after if last_event_id is None else last_event_id
    changes = following.follow(gateway, conversation, after, text, interventions)
    async for event in closing(following.as_events(changes)):
        yield event


@api.get(CONVERSATION + "/turns")
async def read_transcript(
    conversation: Existing, gateway: Through, last: Last = 50, before: Before = None
) -> Transcript:
    """The `last` finished turns that are numbered below `before`, oldest first, with their traces."""
    return await gateway.read(conversation.transcript(last=last, before=before), needs_worker=False)


@api.get(CONVERSATION + "/turns/{number}")
async def read_turn(number: Annotated[int, Path(ge=1)], conversation: Existing, gateway: Through) -> TurnResult:
    """One finished turn, with its trace."""
    found = await gateway.read(conversation.transcript(last=1, before=number + 1), needs_worker=False)
    if found.turns and found.turns[0].number == number:
        return found.turns[0]
    cause = "has passed Temporal's retention" if number <= found.expired else "has not finished"
    raise Refused("not_found", f"turn {number} {cause}")


@api.get(CONVERSATION + "/turns/{number}/link")
async def link_to_turn(number: Annotated[int, Path(ge=1)], conversation: Existing, gateway: Through) -> Link:
    """The run that took a turn, in the Temporal UI. A long conversation has many runs."""
    run_id = await gateway.read(run_of_turn(gateway.connection.client, conversation.id, number), needs_worker=False)
    return Link(link=run_id and gateway.connection.link(conversation.id, run_id))


@api.get(CONVERSATION + "/turns/{number}/test-case")
async def capture_turn(number: Annotated[int, Path(ge=1)], conversation: Existing, gateway: Through) -> Captured:
    """A spec for `turnstep test`, whose one case expects what this turn did."""
    capturing = capture(gateway.connection.client, conversation.id, number)
    try:
        return Captured(spec=as_spec(*await gateway.read(capturing, needs_worker=False)))
    except NoCase as error:
        raise Refused("conflict", str(error)) from None


@api.post(CONVERSATION + "/confirmations/{confirmation_id}")
async def confirm(confirmation_id: Id, verdict: Verdict, conversation: Existing, gateway: Through) -> TurnResult:
    """Approve or decline the call that waits, and get the rest of its turn. The same answer again runs nothing.

    This also answers a question for staff, so pass a customer's answer on as a message instead.
    """
    return await gateway.change(conversation.confirm(confirmation_id, approved=verdict.approved, actor=verdict.actor))


@api.post(CONVERSATION + "/visitor-token")
async def issue_visitor_token(
    conversation_id: Id, gateway: Through, request: Request, lifetime: Lifetime | None = None
) -> VisitorToken:
    """A token for the customer's own browser. /openapi-visitor.json describes all that it reaches."""
    try:
        await gateway.find_or_start(conversation_id, Start())
    except Refused as refusal:
        if refusal.kind not in ("conflict", "invalid"):
            raise
        message = f'there is no conversation "{conversation_id}", and a visitor could not start it; PUT it first'
        raise Refused("not_found", message) from None
    tokens: VisitorTokens = request.app.state.visitor_tokens
    token, visitor = await tokens.issue(conversation_id, (lifetime or Lifetime()).seconds)
    return VisitorToken(token=token, expires_at=datetime.fromtimestamp(visitor.expires_at, UTC))


@api.post(CONVERSATION + "/replies")
async def reply_as_person(reply: Reply, conversation: Existing, gateway: Through, key: Key = None) -> TurnResult:
    """Answer an escalated conversation."""
    turn = await gateway.change(conversation.reply_as_person(reply.text, message_id=key, actor=reply.actor))
    idempotency.refuse_unless(turn.by_person and turn.reply == reply.text)
    return turn


@api.post(CONVERSATION + "/announcements")
async def announce(news: Reply, conversation: Existing, gateway: Through, key: Key = None) -> TurnResult:
    """Speak first: a turn whose reply is the text, which the model later sees as its own."""
    turn = await gateway.change(conversation.announce(news.text, message_id=key, actor=news.actor))
    idempotency.refuse_unless(turn.origin == "announcement" and turn.replies[:1] == [news.text])
    return turn


@api.post(CONVERSATION + "/stop")
async def stop(conversation: Existing, gateway: Through, actor: Actor) -> Conversation:
    """Cancel the running turn, or withdraw the question that waits. The conversation goes on."""
    return gateway.view(conversation, await gateway.change(conversation.stop(actor=actor)))


@api.post(CONVERSATION + "/take-over")
async def take_over(conversation: Existing, gateway: Through, actor: Actor) -> Conversation:
    """Stop, and make the conversation `escalated`, without the agent's say."""
    return gateway.view(conversation, await gateway.change(conversation.take_over(actor=actor)))


@api.patch(CONVERSATION)
async def set_variables(values: Values, conversation: Existing, gateway: Through) -> Conversation:
    """Write variables between turns, linked ones included: all of them, or none."""
    writing = conversation.set_variables(values.variables, actor=values.actor)
    return gateway.view(conversation, await gateway.change(writing))


@api.post(CONVERSATION + "/hand-back")
async def hand_back(conversation: Existing, gateway: Through, actor: Actor) -> Conversation:
    """Return an escalated conversation to the agent."""
    return gateway.view(conversation, await gateway.change(conversation.hand_back(actor=actor)))


@api.post(CONVERSATION + "/upgrade")
async def upgrade(conversation: Existing, gateway: Through, actor: Actor) -> Conversation:
    """Move to the script that the workers have now."""
    return gateway.view(conversation, await gateway.change(conversation.upgrade(actor=actor)))


@api.post(CONVERSATION + "/end", status_code=204)
async def end(conversation: Existing, gateway: Through, actor: Actor) -> None:
    """End the conversation, cancelling any running turn. Its transcript stays."""
    await gateway.read(conversation.end(actor=actor))


def unfinished(accepted: Accepted) -> Response:
    return Response(accepted.model_dump_json(), 202, media_type="application/json")
