"""`turnstep init`: write a small working agent."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from turnstep.app.commands.schema import schema_text


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")]) -> None:
    """Write a small agent with its actions, configuration and test spec. Nothing is overwritten."""
    template = (files("turnstep.app") / "template").iterdir()
    contents = {file.name: file.read_bytes() for file in template if file.is_file()}
    contents["turnstep.schema.json"] = schema_text().encode()
    names = sorted(contents)
    try:
        if taken := [name for name in names if (folder / name).exists()]:
            raise FileExistsError(f"{folder} already has {', '.join(taken)}; name another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / name).write_bytes(contents[name])
    except OSError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(f"Wrote {', '.join(names)}. Next:\n\n  cd {shlex.quote(str(folder))}")
    for command in ("check helpdesk.agent", "chat helpdesk.agent", "test helpdesk.yaml", "serve helpdesk.agent"):
        typer.echo(f"  turnstep {command}")
