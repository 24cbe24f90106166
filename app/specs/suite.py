"""A spec together with the agents that it is to be played on."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from turnstep.app.connection import Connection, hosting
from turnstep.app.project.connected import ending
from turnstep.app.project.hosted import Hosted, connect
from turnstep.app.project.layout import Project
from turnstep.app.project.scripts import is_name, script_named
from turnstep.app.running import CommandError
from turnstep.app.specs.cases import Case, example_cases
from turnstep.app.specs.document import read_document
from turnstep.app.specs.judge import Judge
from turnstep.app.specs.playing import Player
from turnstep.app.specs.plugin import SpecPlugin
from turnstep.app.specs.reading import check_heading, read_cases
from turnstep.app.specs.results import Run
from turnstep.app.specs.subject import Names, Subject, configuration, find_agent, versions
from turnstep.app.specs.view import progress
from turnstep.app.trace_view import plain
from turnstep.schemas.config import Config
from turnstep.steps.selection import Selector
from turnstep.worker import read_agent

TEST_QUEUES = "turnstep-test-"


class NoCaseChosen(CommandError):
    """`--only` leaves nothing of a spec."""


@dataclass(frozen=True)
class Suite:
    name: str
    cases: list[Case]
    subjects: list[Subject]
    """The agent, and then the version to compare it with, if there is one."""
    config: Config
    notes: list[str]
    hosted: Hosted
    """The agents that the subjects call."""


def load_suite(
    spec: Path | None, *, agent: str | None = None, other: str | None = None, examples: bool = False, only: str = ""
) -> Suite:
    """Read and check everything. This needs no server, model or secret."""
    if spec and spec.suffix == ".agent":
        raise CommandError(f"{spec} is a script, not a spec; to run its examples, use --agent {spec} --examples")
    if document := read_document(spec) if spec else None:
        check_heading(document)
    agent, other = (each and (str(script_named(Path(each))) if is_name(each) else each) for each in (agent, other))
    config = configuration(*(folders := [Path(path).parent for path in (agent, spec) if path]))
    if agent and (document or examples):
        agents = [(agent, read_agent(agent, Path()))]
    elif document:
        agents = [find_agent(document["subjectName"], config)]
    else:
        raise CommandError("give a spec, or --agent with --examples")
    agents += [(other, read_agent(other, Path()))] if other else []
    hosted = Hosted([each for _, each in agents], config)
    if project := Project.around(*folders):
        connect(hosted, project)
    agents = [(source, each) for (source, _), each in zip(agents, hosted.agents, strict=True)]
    subjects = versions(agents, config := hosted.config)

    name = (document and document["name"].text()) or subjects[0].agent.name
    cases = read_cases(document, Names(subjects)) if document else []
    made, left_out = example_cases(subjects[0]) if examples else ([], [])
    notes = [f'Left out the example "{text}": its tool is offered only in some states.' for text in left_out]
    if not (cases := cases + made):
        raise CommandError(" ".join([f"{subjects[0].source} has no examples to run.", *notes]))
    if not (cases := [case for case in cases if only.casefold() in case.name.casefold()]):
        raise NoCaseChosen(f'no case has "{only}" in its name')
    return Suite(name, cases, subjects, config, [*hosted.notes, *notes], hosted)


async def play_suite(
    suite: Suite, console: Console, *, repeat: int, jobs: int, live: bool, judged: bool, judge_model: str | None
) -> tuple[list[Run], Connection]:
    """Play every case on each version, on a worker and a queue of this run's own."""
    plugin = SpecPlugin(suite.subjects, suite.config, live=live, hosted=suite.hosted)
    queue = f"{TEST_QUEUES}{uuid.uuid4().hex[:12]}"
    runs = []
    async with hosting(plugin, queue) as connection, ending(suite.hosted.connectors.values()):
        actions = "Actions are live." if live else "Actions are simulated."
        console.print(plain(f"{suite.name} · model {connection.settings.model}. {actions}"), soft_wrap=True)
        selector = Selector(connection.settings.model_copy(update={"cache_url": None}), config=suite.config)
        judge = Judge(selector, judge_model) if judged else None
        try:
            for version, subject in enumerate(suite.subjects):
                player = Player(connection.client, queue, plugin, version, subject, judge)
                with progress(console, subject.source, len(suite.cases) * repeat) as tell:
                    runs.append(await player.play(suite.cases, repeat, jobs, tell))
        finally:
            await selector.aclose()
    return runs, connection
