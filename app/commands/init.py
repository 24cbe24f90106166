"""`turnstep init`: write a small working agent."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")]) -> None:
    """Write a small agent with its actions, configuration and test spec. Nothing is overwritten."""
    sources = sorted((file for file in (files("turnstep.app") / "template").iterdir() if file.is_file()), key=str)
    try:
        if taken := [file.name for file in sources if (folder / file.name).exists()]:
            raise FileExistsError(f"{folder} already has {', '.join(taken)}; name another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for file in sources:
            (folder / file.name).write_bytes(file.read_bytes())
    except OSError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(f"Wrote {', '.join(file.name for file in sources)}. Next:\n\n  cd {shlex.quote(str(folder))}")
    for command in ("check helpdesk.agent", "chat helpdesk.agent", "test helpdesk.yaml", "serve helpdesk.agent"):
        typer.echo(f"  turnstep {command}")
