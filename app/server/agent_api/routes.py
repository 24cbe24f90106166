"""The Agent API's routes. The guard has checked the access token."""

import logging
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from turnstep.app.server.agent_api import messages, sessions, stream
from turnstep.app.server.agent_api.addresses import PREFIX, links, public_url
from turnstep.app.server.agent_api.bodies import SessionFeedback, SessionRequest, SessionStart
from turnstep.app.server.agent_api.exchange import Exchange
from turnstep.app.server.bodies import Id
from turnstep.app.server.following import Closing
from turnstep.app.server.routes import Through
from turnstep.schemas.frozen import Json
from turnstep.workflows import ConversationClient

SESSION = "/sessions/{session_id}"
ratings = logging.getLogger("turnstep.feedback")
api = APIRouter(prefix=PREFIX, responses={"4XX": {"description": "The request is refused"}})


async def _url(request: Request) -> str:
    return public_url(request)


async def _session(session_id: Id, gateway: Through) -> ConversationClient:
    return await sessions.find(gateway, session_id)


async def _submitted(session_id: Id, body: SessionRequest, gateway: Through) -> tuple[Exchange, list[Json] | None]:
    """What can be refused is refused here, while there is still a status to say it with."""
    exchange = await Exchange.prepare(gateway, session_id, body)
    if turn := exchange.finished:
        return exchange, await exchange.answer(turn)
    await exchange.submit()
    return exchange, None


Url = Annotated[str, Depends(_url)]
Session = Annotated[ConversationClient, Depends(_session)]


@api.post("/agents/{agent_id}/sessions")
async def start_session(agent_id: Id, url: Url, gateway: Through, body: SessionStart | None = None) -> Json:
    """Start a conversation, and get its welcome. An agent's id is its name."""
    state = await sessions.start(gateway, agent_id, body or SessionStart())
    welcome = messages.welcome(state.id, state.welcome)
    return {"sessionId": state.id, "_links": links(url, state.agent, state.id), "messages": [welcome]}


@api.post(SESSION + "/messages")
async def send_session_message(session_id: Id, body: SessionRequest, url: Url, gateway: Through) -> Json:
    """Take a turn."""
    exchange = await Exchange.prepare(gateway, session_id, body)
    agent = await sessions.agent_of(gateway, exchange.session)
    return {"messages": await exchange.answer(await exchange.take_turn()), "_links": links(url, agent, session_id)}


@api.post(SESSION + "/messages/stream", response_class=EventSourceResponse)
async def stream_session_message(
    submitted: Annotated[tuple[Exchange, list[Json] | None], Depends(_submitted)], request: Request, closing: Closing
) -> AsyncIterator[ServerSentEvent]:
    """Take a turn, with its progress and its text while it is written."""
    async for event in closing(stream.events(*submitted, request.scope["path"])):
        yield event


@api.delete(SESSION)
async def end_session(session: Session, url: Url, gateway: Through) -> Json:
    """End the conversation, cancelling any running turn. Ending it twice is no error."""
    await gateway.read(session.end())
    agent = await sessions.agent_of(gateway, session)
    return {"messages": [messages.ended(session.id, "ClientRequest")], "_links": links(url, agent, session.id)}


@api.post(SESSION + "/feedback", status_code=201)
async def rate_session_turn(session: Session, body: SessionFeedback) -> Json:
    """Log a rating. Its text is the user's own words, which no log may hold."""
    number = messages.turn_rated(session.id, body.feedback_id)
    turn = "an unknown turn" if number is None else f"turn {number}"
    ratings.info("Feedback on %s of conversation %s: %s", turn, session.id, body.feedback)
    return {}
