"""A test run, for programs: JSON and JUnit XML."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pydantic_core import to_json

from turnstep.app.specs.choices import mistaken_tools, router_share
from turnstep.app.specs.comparison import Comparison
from turnstep.app.specs.results import CaseResult, Run, Trial
from turnstep.app.trace_view import turn_view
from turnstep.schemas.frozen import Json

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def json_report(name: str, run: Run, comparison: Comparison | None) -> bytes:
    report = {"name": name, **_run(run)}
    if comparison:
        report["comparison"] = {
            "other": _run(comparison.theirs),
            "changed": [
                {"name": ours.case.name, "line": ours.case.line, "passed": ours.passes, "other_passed": theirs.passes}
                for ours, theirs in comparison.changed
            ],
            "p_value": comparison.p_value,
            "could_be_chance": comparison.could_be_chance,
        }
    return to_json(report, indent=2)


def _run(run: Run) -> Json:
    return {
        "agent": run.source,
        "pass_rate": run.pass_rate,
        "tally": dict(run.tally),
        "topics": [{"expected": wanted, "actual": got, "turns": n} for (wanted, got), n in run.confusion.items()],
        "tools": [{"expected": wanted, "actual": got, "turns": n} for (wanted, got), n in mistaken_tools(run).items()],
        "router": router_share(run),
        "pass_rate_without_examples": run.unseen.pass_rate,
        "cases": [
            {
                "name": result.case.name,
                "line": result.case.line,
                "passed": result.passes,
                "is_example": any(map(run.is_example, result.case.exchanges)),
                "trials": [{"verdict": trial.verdict, **vars(trial)} for trial in result.trials],
            }
            for result in run.results
        ],
    }


def junit_report(name: str, run: Run) -> bytes:
    """One test case for each trial, so that a CI system's pass rate is ours."""
    tally = run.tally
    counts = {
        "tests": str(len(run.trials)),
        "failures": str(tally["failed"]),
        "errors": str(tally["error"]),
        "skipped": str(tally["not evaluated"]),
        "time": f"{sum(trial.seconds for trial in run.trials):.3f}",
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name=name)
    for number, result in enumerate(run.results, 1):
        for repeat, trial in enumerate(result.trials, 1):
            suite.append(_testcase(name, _title(number, result, repeat), trial))
    return xml_of(root)


def xml_of(root: Element) -> bytes:
    indent(root)
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", tostring(root, "unicode")).encode()


def _title(number: int, result: CaseResult, repeat: int) -> str:
    return f"{number}. {result.case.name}" + (f" [{repeat}]" if len(result.trials) > 1 else "")


def _testcase(suite: str, title: str, trial: Trial) -> Element:
    element = Element("testcase", classname=suite, name=title, time=f"{trial.seconds:.3f}")
    if trial.faults:
        tag = "error" if trial.verdict == "error" else "failure"
        fault = SubElement(element, tag, message="; ".join(map(str, trial.faults)))
        fault.text = "\n".join(turn_view(turn).plain for turn in trial.turns)
    elif trial.verdict == "not evaluated":
        reasons = "; ".join(dict.fromkeys(check.detail for check in trial.skipped))
        SubElement(element, "skipped", message=f"none of its expectations was evaluated: {reasons}")
    lines = [f"conversation {trial.conversation_id}"] if trial.conversation_id else []
    lines += [f"[{check.verdict}] {check}" for check in trial.checks]
    SubElement(element, "system-out").text = "\n".join(lines)
    return element
