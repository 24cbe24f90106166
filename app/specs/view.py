"""A test run, for a terminal."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from turnstep.app.specs.cases import Case
from turnstep.app.specs.choices import mistaken_tools, mistaken_topics, router_share
from turnstep.app.specs.comparison import FEWEST_TELLING, Comparison
from turnstep.app.specs.results import CaseResult, Run, Trial, Verdict
from turnstep.app.trace_view import plain, turn_view

_STYLES: dict[Verdict, str] = {"passed": "green", "failed": "red", "error": "bold red", "not evaluated": "yellow"}


@contextmanager
def progress(console: Console, source: str, total: int) -> Iterator[Callable[[Case, Trial], None]]:
    """A line for each trial as it ends and, on a terminal, a bar below them."""
    console.print(plain(source, "bold"), soft_wrap=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total)

        def tell(case: Case, trial: Trial) -> None:
            bar.advance(task)
            count = f"{bar.tasks[0].completed:>{len(str(total)) + 2}.0f}/{total} "
            verdict = (f"{trial.verdict:<7}", _STYLES[trial.verdict])
            line = Text.assemble((count, "dim"), verdict, " ", _name(case), (f"  {trial.seconds:.1f} s", "dim"))
            console.print(line, soft_wrap=True)

        yield tell


def failures(run: Run, link: Callable[[str], str | None]) -> Iterator[Text]:
    """Each case that went wrong, with the trace of the first trial that did."""
    for result in run.results:
        if not (trial := result.first_bad_trial):
            continue
        place = f" (line {result.case.line})" if result.case.line else ""
        yield Text.assemble("\n", (trial.verdict.upper(), "bold red"), " ", _name(result.case), place)
        counted = Counter(str(check) for each in result.trials for check in each.faults)
        for fault, times in counted.items():
            yield plain(f"  {fault}" + (f" ({times} of {len(result.trials)})" if len(result.trials) > 1 else ""), "red")
        yield from map(turn_view, trial.turns)
        if trial.conversation_id:
            yield plain(f"  {link(trial.conversation_id) or f'turnstep trace {trial.conversation_id}'}", "dim")


def show(console: Console, runs: list[Run], comparison: Comparison | None) -> None:
    """The sums. Only the terminal wraps a line of text, so that a path in it can be copied or searched for."""
    for part in chain(*map(_summary, runs), _differences(comparison) if comparison else ()):
        console.print(part, soft_wrap=isinstance(part, Text))


def _summary(run: Run) -> Iterator[RenderableType]:
    yield plain(f"\n{run.source}", "bold")
    if len(run.trials) > len(run.results):
        table = _table("case", "passed")
        for result in run.results:
            table.add_row(_name(result.case), _passes(result))
        yield table
    if confusion := run.confusion:
        rows = list(dict.fromkeys(wanted for wanted, _ in confusion))
        columns = list(dict.fromkeys([*rows, *(got for _, got in confusion)]))
        table = _table("expected topic ↓  actual →", *columns)
        for row in rows:
            counts = [(confusion[row, column], "green" if row == column else "red") for column in columns]
            table.add_row(plain(row), *(Text(str(n), style) if n else Text("·", "dim") for n, style in counts))
        yield table
    yield from _choices(run)
    found = [check for trial in run.trials for check in trial.checks]
    if judged := [check for check in found if check.model_judged]:
        yield Text(f"Model-judged outcomes: {sum(check.verdict == 'passed' for check in judged)} of {len(judged)} met")
    reasons = Counter(
        reason
        for result in run.results
        for reason in dict.fromkeys(check.detail for trial in result.trials for check in trial.skipped)
    )
    for reason, cases in reasons.items():
        yield plain(f"Skipped in {cases} case{'s' * (cases != 1)}: {reason}", "yellow")
    if skipped := dict.fromkeys(check.name for check in found if check.verdict == "not evaluated"):
        yield plain(f"Not evaluated: {', '.join(skipped)}", "yellow")
    if seen := len(run.results) - len((unseen := run.unseen).results):
        others = f" The others passed {_rate(unseen)}." if unseen.results else ""
        yield Text(
            f"Cases that are also examples, and so prove little: {seen} of {len(run.results)}.{others}", "yellow"
        )
    rest = "".join(f"; {verdict}: {n}" for verdict in _STYLES if verdict != "passed" and (n := run.tally[verdict]))
    yield Text(f"Passed {_rate(run)}{rest}", "bold green" if run.pass_rate == 1 else "bold red")


def _choices(run: Run) -> Iterator[RenderableType]:
    for kind, counted in (("topic", mistaken_topics(run)), ("tool", mistaken_tools(run))):
        for (wanted, got), turns in counted.most_common():
            yield plain(f"Wanted the {kind} {wanted}, got {got}: {turns} turn{'s' * (turns != 1)}", "red")
    if not (share := router_share(run)):
        return
    yield Text(f"The router took {share.taken} of {share.messages} messages, {share.wrong} of them wrongly.")
    if share.examples:
        others = f"{share.taken - share.examples_taken} of {share.messages - share.examples}"
        yield Text(f"  Of those that are not examples, it took {others}.")
    for reason, count in share.left.items():
        yield plain(f"  {count} left to the model, as {reason}", "dim")


def _differences(comparison: Comparison) -> Iterator[RenderableType]:
    ours, theirs = comparison.ours, comparison.theirs
    yield plain(f"\nA  {ours.source}: {_rate(ours)}\nB  {theirs.source}: {_rate(theirs)}", "bold")
    if not comparison.changed:
        yield Text("No case changed.")
        return
    table = _table("changed case", "A", "B")
    for a, b in comparison.changed:
        table.add_row(_name(a.case), _passes(a), _passes(b))
    yield table
    better = sum(difference > 0 for difference in comparison.differences)
    yield Text(f"Cases where A did better: {better}. Where B did: {len(comparison.changed) - better}.")
    p = "p < 0.001" if comparison.p_value < 0.001 else f"p = {comparison.p_value:.3f}"
    if not comparison.could_be_chance:
        winner = "A" if sum(comparison.differences) > 0 else "B"
        yield Text(f"{winner} is better, and that is unlikely to be chance ({p}, exact paired test).", "bold")
    else:
        yield Text(f"The difference could be chance ({p}, exact paired test).", "bold")
        if len(comparison.changed) < FEWEST_TELLING:
            yield Text(f"It takes {FEWEST_TELLING} changed cases to tell, so add cases rather than repeats.")
    if ours.tally["error"] or theirs.tally["error"]:
        yield Text("Trials that ended in an error count as not passed, whatever the cause.", "yellow")


def _table(label: str, *counts: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(label, overflow="fold")
    for heading in counts:
        table.add_column(plain(heading), justify="right", overflow="fold")
    return table


def _name(case: Case) -> Text:
    return plain(case.name if len(case.name) <= 70 else f"{case.name[:69]}…")


def _passes(result: CaseResult) -> str:
    return f"{result.passes}/{result.evaluated}" if result.evaluated else "not evaluated"


def _rate(run: Run) -> str:
    return f"{run.tally['passed']} of {run.evaluated}" + ("" if run.pass_rate is None else f" ({run.pass_rate:.0%})")
