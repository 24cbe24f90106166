"""Putting the API and the page together, and running them on a socket."""

import asyncio
import socket
from collections.abc import AsyncIterator, Generator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from turnstep.app.server import problems, routes
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.guard import PROBES, Guard

PAGE = Path(__file__).with_name("page")
GRACE_SECONDS = 10


def application(gateway: Gateway) -> FastAPI:
    app = FastAPI(
        title="turnstep",
        version="1",
        summary="Conversations with agents.",
        docs_url=None,  # both viewers load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=problems.BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys([*problems.EXPECTED, Exception], problems.handle),
        # Spans continue the caller's trace. Logs are off, since they can quote a request.
        telemetry={"logs": False, "operation_spans": False, "exclude": lambda scope: scope["path"] in PROBES},
    )
    app.state.gateway = gateway
    app.include_router(routes.api)
    app.include_router(routes.probes)
    app.add_route("/", lambda _: FileResponse(PAGE / "index.html"))
    app.mount("/page", StaticFiles(directory=PAGE, follow_symlink=True))  # an editable install links its files
    return app


@asynccontextmanager
async def serving(gateway: Gateway, listener: socket.socket, token: str | None = None) -> AsyncIterator[None]:
    """On leaving, streams end, and requests that still wait are told to try again."""
    config = uvicorn.Config(
        Guard(application(gateway), token),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        gateway.stopping.set()
        server.should_exit = True
        await running


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """Signals are the command's, which has a worker and the local stack to stop as well."""
        yield
