"""The `turnstep` command."""

import typer

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@cli.callback()
def turnstep() -> None:
    """Conversational agents on Temporal."""


def main() -> None:
    cli()
