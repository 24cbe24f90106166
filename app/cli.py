"""The `turnstep` command."""

import typer

from turnstep.app.commands.chat import chat
from turnstep.app.commands.check import check
from turnstep.app.commands.dev import dev
from turnstep.app.commands.init import init
from turnstep.app.commands.serve import serve
from turnstep.app.commands.test import test
from turnstep.app.commands.trace import trace
from turnstep.app.commands.worker import worker

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@cli.callback()
def turnstep() -> None:
    """Conversational agents on Temporal."""


cli.command()(init)
cli.command()(check)
cli.command()(chat)
cli.command()(test)
cli.command()(trace)
cli.command()(serve)
cli.command()(worker)
cli.command()(dev)


def main() -> None:
    cli()
