"""`POST /v1/ag-ui`. Staff and visitors get the same from it, since a host usually passes it all on to a browser."""

import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Annotated, Any

from ag_ui import core
from fastapi import APIRouter, Body, Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import ValidationError

from turnstep.app.server.ag_ui.run import Run
from turnstep.app.server.following import Closing, Events
from turnstep.app.server.guard import API
from turnstep.app.server.problems import EXPECTED, Refused
from turnstep.app.server.routes import PROBLEMS, Through
from turnstep.app.server.visitors import views
from turnstep.app.server.visitors.limits import Limits
from turnstep.app.server.visitors.tokens import Visitor
from turnstep.schemas import limits

logger = logging.getLogger(__name__)
api = APIRouter(prefix=API, responses=PROBLEMS, dependencies=[Depends(HTTPBearer(auto_error=False))])


async def _input(
    request: Request, body: Annotated[dict[str, Any], Body(description="The protocol's `RunAgentInput`.")]
) -> core.RunAgentInput:
    """The protocol's models stay out of our OpenAPI document, which is ours to keep unchanged."""
    try:
        given = core.RunAgentInput.model_validate_json(await request.body())
    except ValidationError as error:
        if (fault := error.errors()[0])["type"] == "json_invalid":  # a lone surrogate, which no event could carry back
            raise Refused("malformed", fault["msg"], public=True) from None
        raise RequestValidationError(error.errors()) from None
    if not (0 < len(given.thread_id.encode()) <= limits.MESSAGE_ID_BYTES and given.thread_id.isprintable()):
        raise Refused("invalid", f"threadId: give 1 to {limits.MESSAGE_ID_BYTES} bytes, all printable", public=True)
    return given


Given = Annotated[core.RunAgentInput, Depends(_input)]


async def _run(given: Given, request: Request, gateway: Through) -> AsyncIterator[Run]:
    visitor: Visitor | None = request.user
    allowed: Limits | None = None
    if visitor:
        visitor.must_own(given.thread_id)
        allowed = request.app.state.limits
    with allowed.stream(given.thread_id) if allowed else nullcontext():
        if allowed:
            allowed.reads.count(given.thread_id)
        count_message = partial(allowed.messages.count, given.thread_id) if allowed else lambda: None
        try:
            run = await Run.prepare(gateway, given, count_message)
        except EXPECTED as error:
            raise views.refusal(error) from None
        yield run


@api.post("/ag-ui", response_class=EventSourceResponse)
async def run_agent(
    given: Given, run: Annotated[Run, Depends(_run)], request: Request, closing: Closing
) -> AsyncIterator[ServerSentEvent]:
    """One run of the AG-UI protocol. `threadId` is the conversation, and a confirmation is an interrupt."""
    async for event in closing(_events(given, run, request.user)):
        yield event


async def _events(given: core.RunAgentInput, run: Run, visitor: Visitor | None) -> Events:
    yield _framed(core.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id))
    try:
        async with aclosing(visitor.until_expiry(run.events()) if visitor else run.events()) as events:
            async for event in events:
                yield _framed(event)
    except Exception as error:  # A client takes a stream that just stops for a success.
        if not isinstance(error, EXPECTED):
            logger.exception("An AG-UI run failed")
        for event in run.thread.abandon():
            yield _framed(event)
        refusal = views.refusal(error)
        yield _framed(core.RunErrorEvent(message=str(refusal), code=refusal.kind))
    else:
        # Not an error, after which a client would keep the interrupt open and send nothing else.
        result = {"ignoredInterrupts": run.ignored} if run.ignored else None
        yield _framed(
            core.RunFinishedEvent(thread_id=given.thread_id, run_id=given.run_id, outcome=run.outcome, result=result)
        )


def _framed(event: core.BaseEvent) -> ServerSentEvent:
    """As the protocol's encoder writes it, but through FastAPI, which keeps a quiet connection alive."""
    return ServerSentEvent(raw_data=event.model_dump_json(by_alias=True))
