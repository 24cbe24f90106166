"""`turnstep replay`: would recorded conversations go the same way under this script?"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from turnstep.app.replay.candidate import Candidate
    from turnstep.app.replay.findings import Replayed

_FILE = "An Agent Script file, module:attribute, or the name of an agent in a Salesforce project."
_RECORDS = "Conversations' ids, exported history files, or folders of them."
_TIME = "today, yesterday, 12h, 7d, or a date."


def replay(
    file: Annotated[str, Argument(metavar="FILE", help=_FILE)],
    records: Annotated[list[str] | None, Argument(metavar="[ID]...", help=_RECORDS, show_default=False)] = None,
    since: Annotated[str | None, Option(metavar="TIME", help=f"This agent's conversations from then: {_TIME}")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="This agent's conversations from before then.")] = None,
    query: Annotated[
        str | None, Option(metavar="FILTER", help="This agent's conversations that match a list filter of Temporal's.")
    ] = None,
    limit: Annotated[int, Option(min=1, help="The most conversations to take from a search.")] = 1000,
    ask: Annotated[bool, Option("--ask", help="Put the selections that have changed to a model again.")] = False,
    jobs: Annotated[int | None, Option(min=1, max=64, help="Model calls at once: 4, or 1 on the local model.")] = None,
    every_place: Annotated[bool, Option("--all", help="List every turn under each cause, and not ten.")] = False,
    junit: Annotated[Path | None, Option(dir_okay=False, help="Write a JUnit XML report here.")] = None,
) -> None:
    """Play recorded conversations against a script, with their recorded picks and results. No action runs."""
    from rich.console import Console

    from turnstep.app.replay import reports, sources
    from turnstep.app.replay.candidate import Candidate
    from turnstep.app.running import CommandError, clear_report, run, write

    async def goes_the_same_way() -> bool:
        search = sources.visibility_query(since, until, query) if since or until or query else None
        if not (records or search):
            raise CommandError("name conversations by their ids or history files, or search with --since yesterday")
        candidate = Candidate.load(file)
        if junit and sources.is_exported(str(junit)):
            raise CommandError(f"a report could overwrite the history {junit}; give it a name that ends in .xml")
        if junit:
            clear_report(junit)
        played = await _played(candidate, records or [], search, limit)
        if not any(each.turns or each.error for each in played):
            raise CommandError(f'found no turn of the agent "{candidate.agent.name}" to replay')
        if targets := ", ".join(sorted(candidate.as_recorded)):
            _note(f"These keep the rules that they were recorded with, as no configuration here has them: {targets}")
        if ask and any(each.doubts for each in played):
            await _ask(candidate, played, jobs)
        for line in reports.view(played, every_place=every_place, asked=ask):
            Console(soft_wrap=True).print(line)
        if junit:
            write(junit, reports.junit(candidate.agent.name, played))
        return not any(each.differing_turns or each.error for each in played)

    raise typer.Exit(0 if run(goes_the_same_way()) else 1)


async def _played(candidate: "Candidate", records: list[str], search: str | None, limit: int) -> "list[Replayed]":
    from contextlib import AsyncExitStack

    from temporalio.converter import DataConverter

    from turnstep.app.connection import connected
    from turnstep.app.replay import playback, recording, sources
    from turnstep.app.replay.findings import Replayed
    from turnstep.steps.hosting.logs import forward_core_logs

    forward_core_logs()
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)  # The report says what could not be read.
    files, notes = sources.exported([Path(each) for each in records if sources.is_exported(each)])
    for note in notes:
        _note(note)
    ids, played = [each for each in records if not sources.is_exported(each)], []
    async with AsyncExitStack() as stack:
        client = (await stack.enter_async_context(connected())).client if ids or search else None
        if client and search:
            ids += await sources.listed(client, candidate.agent.name, search, limit, _note)
        read = await stack.enter_async_context(
            recording.reading(client.data_converter if client else DataConverter.default)
        )
        for name in dict.fromkeys([*files, *ids]):
            try:
                turns = await read(await sources.fetched(client, name) if client and name not in files else files[name])
            except recording.Unreadable as error:
                played.append(Replayed(name, error=str(error)))
                continue
            if turns and not turns[0].is_first:
                _note(f"{name} is played from turn {turns[0].memory.turns}: its earlier runs are not to be had.")
            if others := {turn.program.agent.name for turn in turns} - {candidate.agent.name}:
                _note(f'{name} was with the agent "{min(others)}", and is played against "{candidate.agent.name}".')
            played.append(await playback.play(name, turns, candidate))
    return played


async def _ask(candidate: "Candidate", played: "list[Replayed]", jobs: int | None) -> None:
    from turnstep.app.connection import selecting
    from turnstep.app.local.stack import uses_local_model
    from turnstep.app.replay.asking import ask_again

    at_once = jobs or (1 if uses_local_model() else 4)
    async with selecting(candidate.config) as selector:
        await ask_again(selector, played, at_once)


def _note(text: str) -> None:
    from turnstep.app.trace_view import plain

    typer.echo(plain(text).plain, err=True)
