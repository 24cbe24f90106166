"""`turnstep check --org`: each action beside the org's own description of it. No action is run."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from turnstep.agentscript.diagnostics import quote
from turnstep.app.check.checker import Checked, diagnostics
from turnstep.app.check.findings import Finding
from turnstep.schemas.agent import Action, Input, Output, actions_of
from turnstep.schemas.names import suggestion
from turnstep.schemas.value_types import item_type
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.actions.declare import ActionFailed, NotRetried
from turnstep.steps.actions.kinds.salesforce import SalesforceRunner
from turnstep.steps.config.references import ConfigError
from turnstep.steps.salesforce.descriptions import Description, Parameter
from turnstep.steps.salesforce.org import Org
from turnstep.steps.salesforce.targets import Route

AT_ONCE = 8
# Both sides' types, in lower case. Nothing is said of one that is not here.
_FAMILIES = {
    "text": "string id textarea picklist multipicklist combobox reference email phone url",
    "number": "number currency integer long int double decimal percent",
    "boolean": "boolean",
    "date": "date",
    "datetime": "datetime timestamp",
    "time": "time",
    "structure": "sobject",
}
_FAMILY = {name: family for family, names in _FAMILIES.items() for name in names.split()}

Described = dict[Route, Description | str]
"""Or else why there is no description."""


def with_org(results: Sequence[Checked]) -> list[Checked]:
    """The results, with what the org of each configuration has to say."""
    compared = list(results)
    for catalog in dict.fromkeys(one.catalog for one in results if one.agent):
        own = {at: one.agent for at, one in enumerate(results) if one.agent and one.catalog is catalog}
        if catalog is None or catalog.context.org is None:
            cause = "--org needs a table [salesforce] in this agent's configuration, and no error there"
            for at in own:
                compared[at] = _with(results[at], [Finding(None, "configuration", cause, "error")])
            continue
        org, file = catalog.context.org, os.path.relpath(catalog.config.file or "")
        targets = [*catalog.entries, *(action.target for agent in own.values() for action in actions_of(agent))]
        runners = {runner.route: runner for name in targets if (runner := _runner(catalog, name)) and runner.route}
        try:
            described = asyncio.run(_described(org, runners))
        except (ConfigError, ActionFailed) as error:
            cause = org.variables.redact(str(error).removeprefix(f"{catalog.config.file}: "))
            of_file = [Finding(None, "org-unreachable", cause, "error")]
        else:
            of_file = list(_bindings_without_action(catalog, described))
            for at, agent in own.items():
                found = [each for action in actions_of(agent) for each in _compare(action, catalog, described)]
                compared[at] = _with(results[at], found)
        if of_file:
            at = next((at for at, one in enumerate(compared) if os.path.relpath(one.file) == file), len(compared))
            compared[at : at + 1] = [_with(compared[at] if compared[at:] else Checked(file, []), of_file)]
    return compared


async def _described(org: Org, runners: dict[Route, SalesforceRunner]) -> Described:
    turns, seconds = asyncio.Semaphore(AT_ONCE), org.settings.timeout
    listings: dict[str, asyncio.Task[list[str]]] = {}

    async def describe(route: Route) -> Description | str:
        target = quote(runners[route].binding.target or "")
        try:
            async with turns:
                if description := await org.describe(route, seconds):
                    return description
                if route.folder not in listings:
                    listings[route.folder] = asyncio.create_task(org.names_beside(route, seconds))
                way_out = suggestion(route.name, await listings[route.folder])
        except NotRetried:  # The API limit, which is the same for all.
            raise
        except ActionFailed as error:
            return f"the org did not describe {target}: {org.variables.redact(str(error))}"
        return f"the org has no {target}{way_out or '; deploy and activate it, and let the user who signs in run it'}"

    try:
        org.prepare()
        await org.sign_in()
        return dict(zip(runners, await asyncio.gather(*map(describe, runners)), strict=True))
    finally:
        await org.close()


def _runner(catalog: Catalog, target: str) -> SalesforceRunner | None:
    entry = catalog.find(target)
    return entry.runner if entry and isinstance(entry.runner, SalesforceRunner) else None


def _with(one: Checked, found: list[Finding]) -> Checked:
    both = [*one.diagnostics, *diagnostics(found, one.file, one.lines)]
    checked = replace(one, diagnostics=sorted(both, key=lambda each: (each.line or 0, each.column or 0)))
    return checked.without(one.catalog.config.check.disable if one.catalog else ())


def _bindings_without_action(catalog: Catalog, described: Described) -> Iterator[Finding]:
    """A check or a guard is in no script."""
    for name in catalog.entries:
        runner = _runner(catalog, name)
        if runner and runner.route and isinstance(cause := described[runner.route], str):
            yield Finding(None, "org-mismatch", f"{runner.place.key}: {cause}", "error")


def _compare(action: Action, catalog: Catalog, described: Described) -> Iterator[Finding]:
    if not (runner := _runner(catalog, action.target)) or not runner.route:
        return
    if isinstance(theirs := described[runner.route], str):
        yield Finding(action.at, "org-mismatch", theirs, "error")
        return
    where = f"{quote(runner.binding.target or '')} in the org"
    if action.inputs is not None:
        yield from _parameters("input", action.inputs, theirs.inputs, where)
        ours = {each.name.lower(): each for each in action.inputs}
        for name, needed in ((name, each) for name, each in theirs.inputs.items() if each.required):
            message = f"{where} requires the input {quote(needed.name)}"
            if not (given := ours.get(name)):
                yield Finding(action.at, "org-mismatch", f"{message}; declare it", "error")
            elif not given.required and given.default is None:
                yield Finding(given.at, "org-difference", f"{message}; add `is_required: True`")
    if not runner.terms.outputs:  # Otherwise the script's outputs are the binding's, and not the org's.
        yield from _parameters("output", action.outputs, theirs.outputs, where)


def _parameters(
    noun: str, ours: Sequence[Input | Output], theirs: dict[str, Parameter], where: str
) -> Iterator[Finding]:
    for each in ours:
        if not (known := theirs.get(each.name.lower())):
            names = [parameter.name for parameter in theirs.values()]
            way_out = suggestion(each.name, names) or f"; it has {', '.join(map(quote, names)) or 'none'}"
            yield Finding(each.at, "org-mismatch", f"{where} has no {noun} {quote(each.name)}{way_out}", "error")
            continue
        if noun == "input" and known.name != each.name:
            yield Finding(each.at, "org-difference", f"{where} spells this input {quote(known.name)}")
        if (fits := _fits(each.type, known, noun)) is not True:
            spelt = (known.of if known.type in (None, "SOBJECT") else None) or (known.type or "object").lower()
            spelt = f"list[{spelt}]" if known.is_list else spelt
            message = f"the {noun} {quote(each.name)} is `{each.type}` here, and `{spelt}` for {where}"
            if fits is None:
                yield Finding(each.at, "org-difference", f"{message}, so only some values will do")
            else:
                yield Finding(each.at, "org-mismatch", message, "error")


def _fits(declared: str, known: Parameter, noun: str) -> bool | None:
    """None if it depends on the value. A script says `object` of whatever it has no type for, numbers included."""
    if declared == "object":
        return True
    item = item_type(declared)
    if known.is_list not in (None, bool(item)):
        return False
    ours, theirs = _FAMILY.get(item or declared), _FAMILY.get((known.type or "sobject").lower())
    if ours is None or theirs in (None, ours) or (noun, ours, known.type) == ("input", "text", "SOBJECT"):
        return True
    sides = {ours, theirs}
    may_convert = sides == {"date", "datetime"} or ("text" in sides and not sides & {"boolean", "structure"})
    return None if may_convert else False
