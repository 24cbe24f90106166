"""`turnstep capture`: a recorded turn, as a case for `turnstep test`."""

from pathlib import Path
from typing import Annotated

import typer


def capture(
    conversation_id: Annotated[str, typer.Argument(metavar="ID", help="The conversation's id.")],
    turn: Annotated[int | None, typer.Option(min=1, help="The turn's number. Unset, it is the latest.")] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="SPEC", dir_okay=False, help="Add the case to this spec, or start it.")
    ] = None,
) -> None:
    """Turn a recorded turn into a test case, with its history, variables and results. It needs no worker."""
    from turnstep.app.connection import connected
    from turnstep.app.running import CommandError, run
    from turnstep.app.specs import capturing
    from turnstep.app.specs.document import SpecError
    from turnstep.steps.hosting.logs import forward_core_logs

    async def write_case() -> None:
        forward_core_logs()
        try:
            async with connected() as connection:
                agent, case = await capturing.capture(connection.client, conversation_id, turn)
            if to is None:
                typer.echo(capturing.as_spec(agent, case), nl=False)
            else:
                capturing.add_to_spec(to, agent, case)
        except (capturing.NoCase, SpecError) as error:
            raise CommandError(str(error).replace(" error:", "")) from None
        except OSError as error:
            raise CommandError(f"cannot write {to}: {error.strerror}") from None
        added = f"Added a case to {to}. " if to else ""
        typer.echo(f"{added}The case holds the customer's own words and data, so read it first.", err=True)

    run(write_case())
