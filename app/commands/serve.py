"""`turnstep serve`: an HTTP API and a chat page."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer


def serve(
    file: Annotated[Path | None, typer.Argument(help="A script to host a worker for.", show_default=False)] = None,
    agent: Annotated[str | None, typer.Option(help="The agent for requests that name none.")] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Answer unbound targets with sample values.")] = False,
    host: Annotated[str, typer.Option(help="Any address but loopback needs TURNSTEP_SERVE_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds that a request may wait for its turn.")] = 120,
) -> None:
    """Serve conversations over HTTP, with a chat page that shows why each turn went as it did."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        typer.echo('error: this command needs the extra "serve"; install turnstep[serve]', err=True)
        raise typer.Exit(1)

    from turnstep.app.running import run
    from turnstep.app.server.launch import launch

    run(launch(file, agent, simulate, host, port, timeout))
