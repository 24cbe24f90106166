"""`turnstep trace`: why a conversation's turns did what they did."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from temporalio.client import Client

    from turnstep.schemas.trace import Ran

QUERY_SECONDS = 3


def trace(
    conversation_id: Annotated[str, typer.Argument(metavar="ID", help="The conversation's id.")],
    turn: Annotated[int | None, typer.Option(min=1, help="Show this turn only.")] = None,
    last: Annotated[int, typer.Option(min=1, help="How many of the latest turns to show.")] = 20,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each turn.")] = False,
) -> None:
    """Print turns from Temporal's history: instructions, tools, picks, outputs and variables. It needs no worker."""
    from turnstep.app.running import run

    run(_print_turns(conversation_id, turn, last, json))


async def _print_turns(conversation_id: str, number: int | None, last: int, as_json: bool) -> None:
    from pydantic_core import to_json
    from rich.console import Console

    from turnstep.app.connection import connected
    from turnstep.app.running import CommandError
    from turnstep.app.trace_view import entry_view, intervention_view, turn_view
    from turnstep.workflows import ConversationClient

    async with connected() as connection:
        conversation = ConversationClient(connection.client, conversation_id)
        transcript = await conversation.transcript(last=1 if number else last, before=number + 1 if number else None)
        turns = transcript.turns
        ends_in_question = turns and turns[-1].confirmation and not (number or as_json)
        unreported = await _unreported(connection.client, conversation_id) if ends_in_question else []
    expired = f"turns up to {transcript.expired} have expired: Temporal no longer retains them"
    if number and [turn.number for turn in turns] != [number]:
        raise CommandError(expired if number <= transcript.expired else f"there is no finished turn {number}")
    if transcript.expired:
        typer.echo(f"Note: {expired}.", err=True)
    elif not turns:
        typer.echo("No turn has finished yet.", err=True)
    elif turns[0].number > 1 and not number:
        typer.echo(f"Showing the last {len(turns)} of {turns[-1].number} turns; see --last and --turn.", err=True)
    if as_json:
        for turn in turns:
            after = [
                each.model_dump(mode="json") for each in transcript.interventions if each.after_turn == turn.number
            ]
            typer.echo(to_json(turn.model_dump(mode="json") | ({"interventions": after} if after else {})).decode())
        return
    views = [(turn.number, turn_view(turn)) for turn in turns]
    views += [(each.after_turn, intervention_view(each)) for each in transcript.interventions]
    for _, view in sorted(views, key=lambda pair: pair[0]):
        Console(soft_wrap=True).print(view, end="\n\n")
    for entry in unreported:
        Console(soft_wrap=True).print("Since then", *entry_view(entry), sep="\n", end="\n\n")


async def _unreported(client: "Client", conversation_id: str) -> "list[Ran]":
    """What came of the last turn's question. Unless the conversation has ended, only a worker knows."""
    import asyncio

    from temporalio.client import WorkflowExecutionStatus, WorkflowQueryFailedError
    from temporalio.service import RPCError

    from turnstep.workflows import Conversation

    handle = client.get_workflow_handle_for(Conversation.run, conversation_id)
    if (await handle.describe()).status == WorkflowExecutionStatus.COMPLETED:
        return (await handle.result()).unreported
    try:
        return (await asyncio.wait_for(handle.query(Conversation.state), QUERY_SECONDS)).unreported
    except (TimeoutError, RPCError, WorkflowQueryFailedError):
        typer.echo("Note: no worker says whether the last question still waits.", err=True)
        return []
