"""The `turnstep` command."""

import typer

from turnstep.app.commands.dev import dev

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@cli.callback()
def turnstep() -> None:
    """Conversational agents on Temporal."""


cli.command()(dev)


def main() -> None:
    cli()
