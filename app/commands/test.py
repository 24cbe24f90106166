"""`turnstep test`: play a spec's cases through the real workflow and model."""

import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

_SPEC = "A spec or a folder of them; in a Salesforce project also a spec's or an agent's name. Default: the project's."
_AGENT = "A script, module:attribute or agent's name to test, whatever the spec's subjectName."


def test(
    spec: Annotated[Path | None, Argument(help=_SPEC, show_default=False)] = None,
    agent: Annotated[str | None, Option(metavar="FILE", help=_AGENT)] = None,
    compare: Annotated[str | None, Option(metavar="FILE", help="Another version to run the same cases on.")] = None,
    examples: Annotated[bool, Option("--examples", help="Also run the actions' examples as cases.")] = False,
    only: Annotated[str, Option(metavar="TEXT", help="Run the cases that have this in their name.")] = "",
    repeat: Annotated[int, Option(min=1, max=1000, help="Play each case this many times.")] = 1,
    jobs: Annotated[
        int | None, Option(min=1, max=64, help="Conversations at once: 4, or 1 on the local model.")
    ] = None,
    live: Annotated[bool, Option("--live", help="Really run the actions that have no stub.")] = False,
    judge: Annotated[bool, Option(help="Have a model judge each expectedOutcome.")] = True,
    judge_model: Annotated[str | None, Option(metavar="NAME", help="The judge. Unset, it is TURNSTEP_MODEL.")] = None,
    min_pass_rate: Annotated[float, Option(min=0, max=1, help="Exit 1 below this share of passes.")] = 1,
    junit: Annotated[Path | None, Option(dir_okay=False, help="Write a JUnit XML report here.")] = None,
    json: Annotated[Path | None, Option(dir_okay=False, help="Write a JSON report here.")] = None,
    save_examples: Annotated[
        Path | None, Option(dir_okay=False, help="Add the passing cases to this file of topics' examples.")
    ] = None,
    list_only: Annotated[bool, Option("--list", help="Check the spec and print its cases; call no model.")] = False,
) -> None:
    """Test an agent's choices against a spec. Actions are simulated, and the cache is off."""
    from pydantic_core import to_json
    from rich.console import Console

    from turnstep.app.local.stack import local_stack, uses_local_model
    from turnstep.app.project import batches
    from turnstep.app.project.specs import choose
    from turnstep.app.running import CommandError, clear_report, run, write
    from turnstep.app.specs import reports, view
    from turnstep.app.specs.comparison import Comparison
    from turnstep.app.specs.document import SpecError
    from turnstep.app.specs.examples import as_toml, with_passing
    from turnstep.app.specs.suite import Suite, load_suite, play_suite
    from turnstep.app.trace_view import plain
    from turnstep.steps.config.examples import read_examples

    out, err = Console(), Console(stderr=True)

    async def play(file: Path | None, suite: Suite, at_once: int) -> batches.Played:
        runs, connection = await play_suite(
            suite, err, repeat=repeat, jobs=at_once, live=live, judged=judge, judge_model=judge_model or None
        )
        ours, comparison = runs[0], Comparison(*runs) if compare else None
        for text in view.failures(ours, connection.link):
            out.print(text, soft_wrap=True)
        view.show(out, runs, comparison)
        return batches.Played(file, suite.name, ours, comparison)

    async def play_each(batch: batches.Batch, at_once: int) -> None:
        async with AsyncExitStack() as stack:
            if batch.suites:  # The local servers start once for them all.
                os.environ.update(await stack.enter_async_context(local_stack()))
            for file, suite in batch.suites.items():
                try:
                    batch.played.append(await play(file, suite, at_once))
                except batches.OWN_FAULTS as error:
                    batch.broken[file] = plain(str(error)).plain
                    print(batch.broken[file], file=sys.stderr)
        for line in batches.summary(batch):
            out.print(line, soft_wrap=True)

    async def passes() -> bool:
        if chosen := choose(spec, agent=agent, other=compare, examples=examples):
            batch = batches.load_batch(chosen, other=compare, examples=examples, only=only)
        else:
            suite = load_suite(spec, agent=agent, other=compare, examples=examples, only=only)
            batch = batches.Batch({spec: suite}, suite.notes)
        for note in batch.notes:
            err.print(plain(note, "yellow"), soft_wrap=True)
        for cause in batch.faults:
            print(cause, file=sys.stderr)
        if list_only:
            for file, suite in batch.suites.items():
                for case in suite.cases:
                    listed = {"spec": str(file), **vars(case)} if chosen else case
                    typer.echo(to_json(listed, exclude={"line"}))  # JSON is UTF-8 in any locale.
            return not batch.faults
        names = sorted({suite.subjects[0].agent.name for suite in batch.suites.values()})
        if save_examples and len(names) != 1:
            raise CommandError("--save-examples takes the specs of one agent; give that agent's name")
        for path in filter(None, [junit, json]):
            clear_report(path)
        saved = read_examples(save_examples) if save_examples and save_examples.exists() else {}

        at_once = jobs or (1 if uses_local_model() else 4)
        if chosen:
            await play_each(batch, at_once)
        else:
            batch.played.append(one := await play(spec, batch.suites[spec], at_once))
        if junit:
            write(junit, batches.junit_report(batch) if chosen else reports.junit_report(one.name, one.run))
        if json:
            write(
                json, batches.json_report(batch) if chosen else reports.json_report(one.name, one.run, one.comparison)
            )
        whole = batch.whole
        if save_examples:
            write(save_examples, as_toml(with_passing(saved, whole)))
            advice = f"Name {save_examples} as examples_file under [agent.{names[0]}] to use it."
            err.print(plain(advice), soft_wrap=True)
        return not batch.faults and whole.pass_rate is not None and whole.pass_rate >= min_pass_rate

    try:
        passed = run(passes())
    except SpecError as error:
        print(plain(str(error)).plain, file=sys.stderr)
        passed = False
    raise typer.Exit(0 if passed else 1)
