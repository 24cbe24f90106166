"""Several specs as one run: loading each that can be loaded, and the sums and reports over them all."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, fromstring, indent, tostring

from pydantic_core import to_json
from rich.text import Text

from turnstep.agentscript import ScriptError
from turnstep.app.project.layout import ProjectError
from turnstep.app.project.specs import Chosen
from turnstep.app.running import CommandError
from turnstep.app.specs import reports
from turnstep.app.specs.comparison import Comparison
from turnstep.app.specs.nodes import SkippedSpec, SpecError
from turnstep.app.specs.results import Run
from turnstep.app.specs.suite import NoCaseChosen, Suite, load_suite
from turnstep.app.trace_view import plain
from turnstep.steps.hosting.agents import InvalidAgent, refuse_hosted

OWN_FAULTS = (SpecError, ScriptError, InvalidAgent, ProjectError)
"""What stops one spec. A fault of the configuration, or of the settings, would stop them all."""


@dataclass(frozen=True)
class Played:
    file: Path | None
    name: str
    run: Run
    comparison: Comparison | None


@dataclass
class Batch:
    suites: dict[Path | None, Suite] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    broken: dict[Path | None, str] = field(default_factory=dict)
    """Why each spec that should have run did not."""
    played: list[Played] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    """Why each spec that only Salesforce can run was left out."""

    @property
    def faults(self) -> list[str]:
        """The mistakes that stop a whole spec, or one case."""
        of_cases = (fault for suite in self.suites.values() for case in suite.cases for fault in case.faults)
        return list(dict.fromkeys([*self.broken.values(), *of_cases]))

    @property
    def whole(self) -> Run:
        runs = [each.run for each in self.played]
        examples = frozenset(example for run in runs for example in run.examples)
        return Run("", [result for run in runs for result in run.results], examples)


def load_batch(chosen: Chosen, *, other: str | None, examples: bool, only: str) -> Batch:
    batch, seen = Batch(notes=list(chosen.notes)), dict[str, Path]()
    for file in chosen.files:
        try:
            suite = load_suite(file.path, agent=chosen.agent, other=other, examples=examples, only=only)
            refuse_hosted(suite.subjects[0].agent)
        except NoCaseChosen:
            continue
        except SkippedSpec as skipped:
            batch.skipped[file.path] = f"it {skipped.does}"
            batch.notes.append(f"Left out {file.path}, which {skipped.does}.")
            continue
        except OWN_FAULTS as error:
            batch.broken[file.path] = plain(str(error)).plain
            continue
        original = seen.setdefault(_substance(suite), file.path)
        if file.is_metadata and original != file.path:
            batch.notes.append(f"Left out {file.path}, which has the same cases as {original}.")
            continue
        if any(each.subjects[0].source == suite.subjects[0].source for each in batch.suites.values()):
            suite.cases[:] = [case for case in suite.cases if case.line]  # An agent's examples are played once.
        if suite.cases:
            batch.suites[file.path] = suite
            batch.notes += [note for note in suite.notes if note not in batch.notes]
    if not (batch.suites or batch.broken):
        raise CommandError(f'no case has "{only}" in its name' if only else " ".join(batch.notes))
    return batch


def _substance(suite: Suite) -> str:
    """What a spec says and expects. Generating XML from YAML keeps this much."""
    cases = [
        (
            (case.variables, case.history, bool(case.faults)),
            (each.utterance.split(), each.topic, each.status, each.tools, each.outcome.split(), each.evaluations),
        )
        for case in suite.cases
        for each in case.exchanges
    ]
    return repr((suite.subjects[0].source, cases))


def summary(batch: Batch) -> Iterator[Text]:
    yield Text("\nAll specs", "bold")
    for each in batch.played:
        yield plain(f"  {each.file}: {_counts(each.run)}", "green" if each.run.pass_rate == 1 else "red")
    for file, cause in batch.broken.items():
        yield plain(f"  {file}: not run: {cause.splitlines()[0].removeprefix(f'{file}:').lstrip()}", "red")
    for file, reason in batch.skipped.items():
        yield plain(f"  {file}: skipped: {reason}", "yellow")
    whole, missed = batch.whole, f"; specs not run: {len(batch.broken)}" * bool(batch.broken)
    style = "bold green" if whole.pass_rate == 1 and not missed else "bold red"
    yield Text(f"In all, {_counts(whole)}{missed}", style)


def _counts(run: Run) -> str:
    rest = "".join(f"; {verdict}: {n}" for verdict, n in run.tally.items() if verdict != "passed")
    rate = "" if run.pass_rate is None else f" ({run.pass_rate:.0%})"
    return f"passed {run.tally['passed']} of {run.evaluated}{rate}{rest}"


def json_report(batch: Batch) -> bytes:
    specs = [
        {"file": str(each.file), **json.loads(reports.json_report(each.name, each.run, each.comparison))}
        for each in batch.played
    ]
    not_run = [{"file": str(file), "error": cause} for file, cause in batch.broken.items()]
    whole = batch.whole
    skipped = [{"file": str(file), "reason": reason} for file, reason in batch.skipped.items()]
    totals = {"pass_rate": whole.pass_rate, "tally": dict(whole.tally)}
    return to_json(totals | {"specs": specs, "not_run": not_run, "skipped": skipped}, indent=2)


def junit_report(batch: Batch) -> bytes:
    """A suite for each spec. One that did not run is a suite of one error or skip, so that a CI system shows it."""
    root = Element("testsuites")
    for each in batch.played:
        for suite in fromstring(reports.junit_report(each.name, each.run)):
            suite.set("file", plain(str(each.file)).plain)
            root.append(suite)
    for file, cause in [*batch.broken.items(), *batch.skipped.items()]:
        name, broken = plain(str(file)).plain, file in batch.broken
        counts = {"tests": "1", "failures": "0", "errors": f"{broken:d}", "skipped": f"{not broken:d}", "time": "0"}
        case = SubElement(
            SubElement(root, "testsuite", counts, name=name, file=name), "testcase", classname=name, name="load"
        )
        SubElement(case, "error" if broken else "skipped", message=cause.splitlines()[0]).text = cause
    sums = Counter[str]()
    for suite in root:
        sums.update({key: int(suite.attrib[key]) for key in ("tests", "failures", "errors", "skipped")})
    root.attrib = {key: str(n) for key, n in sums.items()}
    root.set("time", f"{sum(float(suite.attrib['time']) for suite in root):.3f}")
    indent(root)
    return tostring(root, "unicode").encode(errors="replace")
