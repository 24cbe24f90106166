"""`turnstep chat`: talk to a script."""

from pathlib import Path
from typing import Annotated

import typer


def chat(
    file: Annotated[Path, typer.Argument(help="An Agent Script file.")],
    var: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a variable. Repeatable.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each line read.")] = False,
    simulate: Annotated[bool, typer.Option("--simulate", help="Answer unbound actions with sample values.")] = False,
    resume: Annotated[str | None, typer.Option(metavar="ID", help="Go on with an earlier conversation.")] = None,
) -> None:
    """Talk to an agent, on a worker of this command's own."""
    from turnstep.app.chat.host import host_chat
    from turnstep.app.running import run

    run(host_chat(file, var or [], as_json=json, simulate=simulate, resume=resume))
