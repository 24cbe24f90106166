"""`turnstep dev`: keep the local stack up for the user's own workers."""

import shlex
import sys
from typing import Annotated

import typer


def dev(
    temporal: Annotated[bool, typer.Option(help="Start a Temporal server, unless an address is set.")] = True,
    model: Annotated[bool, typer.Option(help="Start a model, unless TURNSTEP_MODEL is set.")] = True,
) -> None:
    """Run a local Temporal server and model, and print the settings that lead to them."""
    import asyncio

    from turnstep.app.local.errors import LocalStackError

    try:
        asyncio.run(_keep_up(temporal, model))
    except LocalStackError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    except (KeyboardInterrupt, asyncio.CancelledError):
        pass


async def _keep_up(temporal: bool, model: bool) -> None:
    import asyncio
    import signal

    from turnstep.app.local.stack import local_stack

    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with local_stack(temporal, model) as environment:
        if not environment:
            print("Nothing to start: what you asked for is already set in the environment.", file=sys.stderr)
            return
        print("Ready. Export these in your worker's shell; Ctrl-C stops.", file=sys.stderr)
        exports = (f"export {name}={shlex.quote(value)}" for name, value in environment.items())
        print("\n".join(exports), flush=True)
        await asyncio.Event().wait()
