"""Putting the API and the page together, and running them on a socket."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from turnstep.app.server import listing, problems, routes
from turnstep.app.server.ag_ui import route as ag_ui_route
from turnstep.app.server.agent_api import errors, oauth
from turnstep.app.server.agent_api import routes as agent_api_routes
from turnstep.app.server.agent_api.tokens import AccessTokens
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.guard import PROBES, Guard
from turnstep.app.server.visitors import routes as visitor_routes
from turnstep.app.server.visitors import views
from turnstep.app.server.visitors.limits import MESSAGES_PER_MINUTE, Limits
from turnstep.app.server.visitors.tokens import VisitorTokens
from turnstep.schemas.drafts import Channel
from turnstep.workflows.drafts import Watch

PAGE = Path(__file__).with_name("page")
GRACE_SECONDS = 10


@dataclass(frozen=True)
class Visitors:
    """On what terms customers' browsers may call."""

    origins: frozenset[str] = frozenset()
    messages_per_minute: int = MESSAGES_PER_MINUTE


@dataclass(frozen=True)
class AgentApi:
    """On what terms the server also answers as Agentforce's Agent API."""

    public_url: str | None = None


def application(gateway: Gateway) -> FastAPI:
    """All that the server's own token reaches, and what needs no token."""
    app = _api(gateway, "Conversations with agents.", problems.handle)
    app.include_router(ag_ui_route.api)
    app.include_router(routes.api)
    app.include_router(listing.api)
    app.include_router(routes.probes)
    app.add_route("/", lambda _: FileResponse(PAGE / "index.html"))
    app.mount("/page", StaticFiles(directory=PAGE, follow_symlink=True))  # an editable install links its files
    return app


def visitors_application(gateway: Gateway, visitors: Visitors) -> FastAPI:
    app = _api(gateway, "What a visitor's token reaches.", _tell_visitor)
    app.state.limits = Limits(visitors.messages_per_minute)
    app.include_router(ag_ui_route.api)
    app.include_router(visitor_routes.api)
    return app


def agent_api_application(gateway: Gateway, terms: AgentApi, tokens: AccessTokens) -> FastAPI:
    app = _api(gateway, "Agentforce's Agent API.", errors.handle)
    app.state.public_url, app.state.access_tokens = terms.public_url, tokens
    app.include_router(oauth.api)
    app.include_router(agent_api_routes.api)
    return app


def guarded(gateway: Gateway, token: str | None, visitors: Visitors, agent_api: AgentApi | None = None) -> Guard:
    for_staff, for_visitors = application(gateway), visitors_application(gateway, visitors)
    for_staff.state.visitor_tokens = tokens = VisitorTokens(token, gateway.task_queue)
    for_staff.add_route("/openapi-visitor.json", lambda _: JSONResponse(for_visitors.openapi()))
    access_tokens = AccessTokens(token, gateway.task_queue)
    for_agent_api = agent_api_application(gateway, agent_api, access_tokens) if agent_api else None
    return Guard(for_staff, for_visitors, token, tokens, visitors.origins, for_agent_api, access_tokens)


@asynccontextmanager
async def serving(
    gateway: Gateway,
    listener: socket.socket,
    token: str | None = None,
    visitors: Visitors | None = None,
    agent_api: AgentApi | None = None,
) -> AsyncIterator[None]:
    """On leaving, streams end, and requests that still wait are told to try again."""
    # Connections inherit this. asyncio leaves it off for a socket of `create_server`, and a body then waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        guarded(gateway, token, visitors or Visitors(), agent_api),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    client = gateway.connection.client
    try:
        # A reader may come in the middle of a turn, so workers must know from the start that there is one.
        with Watch(client, Channel(client.namespace, ""), lambda: None).open():
            yield
    finally:
        gateway.stopping.set()
        server.should_exit = True
        await running


def _api(gateway: Gateway, summary: str, on_error: Callable[[Request, Any], Coroutine[Any, Any, Response]]) -> FastAPI:
    app = FastAPI(
        title="turnstep",
        version="1",
        summary=summary,
        docs_url=None,  # both viewers load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=problems.BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys([*problems.EXPECTED, Exception], on_error),
        # Spans continue the caller's trace. Logs are off, since they can quote a request.
        telemetry={"logs": False, "operation_spans": False, "exclude": lambda scope: scope["path"] in PROBES},
    )
    app.state.gateway = gateway
    return app


async def _tell_visitor(_: Request, error: Exception) -> Response:
    return problems.response_to(views.refusal(error))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """Signals are the command's, which has a worker and the local stack to stop as well."""
        yield
