"""The `turnstep` command. One that only hands its flags on is declared here, and the others in `commands/`."""

import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from turnstep.app.commands.capture import capture
from turnstep.app.commands.check import check
from turnstep.app.commands.dev import dev
from turnstep.app.commands.doctor import doctor
from turnstep.app.commands.init import init
from turnstep.app.commands.replay import replay
from turnstep.app.commands.schema import schema
from turnstep.app.commands.test import test
from turnstep.app.commands.trace import trace

_AGENT = "An Agent Script file, or the name of an agent in a Salesforce project"

cli = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


def worker() -> None:
    """Serve conversations, selections and actions until SIGTERM. Settings come from the environment."""
    # A container's first process ignores a signal that it has no handler for, and the import takes a moment.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from turnstep.app.project.hosted import worker_plugin
    from turnstep.worker import main

    main(worker_plugin)


def serve(
    file: Annotated[Path | None, typer.Argument(help=f"{_AGENT}, to host a worker for.", show_default=False)] = None,
    agent: Annotated[str | None, typer.Option(help="The agent for requests that name none.")] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Answer unbound targets with sample values.")] = False,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs TURNSTEP_SERVE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on. 0 takes any free one.")] = 8000,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds that a request may wait for its turn.")] = 120,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="SITE", help="A site whose pages may call as visitors. Repeatable.")
    ] = None,
    visitor_messages: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="Messages a minute that each replica takes from a visitor.")
    ] = 20,
    agent_api: Annotated[bool, typer.Option("--agent-api", help="Also answer as Agentforce's Agent API.")] = False,
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The address that the Agent API gives its clients.")
    ] = None,
) -> None:
    """Serve conversations over HTTP, with a chat page that shows why each turn went as it did."""
    if not all(map(find_spec, ["ag_ui", "fastapi", "jwt", "uvicorn"])):
        typer.echo('error: this command needs the extra "serve"; install turnstep[serve]', err=True)
        raise typer.Exit(1)

    from turnstep.app.running import run
    from turnstep.app.server.launch import launch

    run(launch(file, agent, simulate, host, port, timeout, allow_origin or [], visitor_messages, agent_api, public_url))


def chat(
    file: Annotated[Path | None, typer.Argument(help=f"{_AGENT}.", show_default=False)] = None,
    var: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a variable. Repeatable.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each line read.")] = False,
    simulate: Annotated[bool, typer.Option("--simulate", help="Answer unbound actions with sample values.")] = False,
    resume: Annotated[str | None, typer.Option(metavar="ID", help="Go on with an earlier conversation.")] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Give the actions a value. Repeatable.")
    ] = None,
) -> None:
    """Talk to an agent, on a worker of this command's own."""
    from turnstep.app.chat.host import host_chat
    from turnstep.app.running import run

    run(host_chat(file, var or [], context or [], as_json=json, simulate=simulate, resume=resume))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"turnstep {version('turnstep')}")
        raise typer.Exit


@cli.callback()
def turnstep(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version, and exit.")
    ] = False,
) -> None:
    """Conversational agents on Temporal."""


cli.command()(init)
cli.command()(check)
cli.command()(doctor)
cli.command()(chat)
cli.command()(test)
cli.command()(replay)
cli.command()(trace)
cli.command()(capture)
cli.command()(serve)
cli.command()(worker)
cli.command()(dev)
cli.command()(schema)


def main() -> None:
    cli()
