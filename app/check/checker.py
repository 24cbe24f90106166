"""Running every rule on a script or an agent."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from turnstep.agentscript import Diagnostic
from turnstep.agentscript.diagnostics import Report
from turnstep.agentscript.loading import parse_file
from turnstep.app.check import collisions, flow, offers
from turnstep.app.check.collisions import Compare
from turnstep.app.check.findings import Finding
from turnstep.schemas.agent import Agent

if TYPE_CHECKING:
    from turnstep.steps.actions.catalog import Catalog


@dataclass(frozen=True)
class Checked:
    """One script, one agent or module declared in Python, or the configuration."""

    file: str
    diagnostics: list[Diagnostic]
    agent: Agent | None = None
    catalog: Catalog | None = None
    """The bindings that the agent was checked against."""
    lines: Sequence[str] = ()

    def without(self, codes: Collection[str]) -> Checked:
        kept = [found for found in self.diagnostics if found.severity == "error" or found.code not in codes]
        return replace(self, diagnostics=kept)


def check_script(file: str, catalog: Catalog | None = None, compare: Compare = collisions.check) -> Checked:
    script = parse_file(file)
    found = diagnostics(findings(script.agent, catalog, compare), file, script.lines) if script.agent else []
    in_order = sorted([*script.diagnostics, *found], key=lambda one: (one.line or 0, one.column or 0))
    return Checked(file, in_order, script.agent, catalog, script.lines)


def findings(agent: Agent, catalog: Catalog | None, compare: Compare = collisions.check) -> Iterator[Finding]:
    settings = catalog.config.agent.get(agent.name) if catalog else None
    yield from offers.check(agent, catalog.contract if catalog else lambda _: None, settings, compare)
    if catalog is None:
        yield from flow.check(agent)
        return
    from turnstep.app.check import bindings, consent

    yield from flow.check(agent, consent.variables_read(agent, catalog))
    yield from bindings.unbound(agent, catalog)
    yield from consent.check(agent, catalog)


def diagnostics(found: Iterable[Finding], file: str, lines: Sequence[str] = ()) -> list[Diagnostic]:
    report = Report(file, lines)
    for finding in found:
        report.add(finding.severity, finding.at if lines else None, finding.code, finding.message)
    return report.diagnostics


def failed(file: str, code: str, message: str) -> Checked:
    return Checked(file, [Diagnostic(file, "error", code, message)])
