"""Rules about actions that are declared in Python or in the configuration."""

from collections.abc import Iterator

from turnstep.agentscript.diagnostics import quote
from turnstep.app.check import consent, wording
from turnstep.app.check.collisions import Compare, ShownTool
from turnstep.app.check.findings import Finding
from turnstep.app.check.offers import is_described
from turnstep.schemas.agent import Agent, actions_of
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.actions.kinds.salesforce import SalesforceRunner


def check(catalog: Catalog, compare: Compare) -> Iterator[Finding]:
    """A model sees a module's actions as they are, and of any other binding only what a script leaves unsaid."""
    for entry in catalog.entries.values():
        terms, name = entry.runner.terms, entry.action_id
        yield from wording.check_name("action", name.rpartition("://")[2], None)
        if entry.module_id or terms.description:
            yield from wording.check_description("action", name, terms.description, None, wording.ACTION_SENTENCES)
            properties = (terms.parameters or {}).get("properties", {})
            yield from wording.check_inputs(
                name, [key for key in properties if not is_described(properties[key])], None
            )
        yield from wording.check_outputs(name, len(terms.outputs), None)
    offered = [
        ShownTool(action.smart_chain_binding_name, action.description, examples=action.examples)
        for action in catalog.offered()
    ]
    yield from compare(offered, "among the modules")
    yield from consent.check_bindings(catalog)


def unbound(agent: Agent, catalog: Catalog) -> Iterator[Finding]:
    first_uses = {action.target: action for action in reversed(actions_of(agent))}
    for target, action in reversed(first_uses.items()):
        runner = entry.runner if (entry := catalog.find(target)) else None
        if isinstance(runner, SalesforceRunner) and not runner.route:
            way_out = f'give {runner.place.key} a `target`, such as "flow://{target}"'
            yield Finding(action.at, "unbound-target", f"{quote(target)} names nothing in the org; {way_out}")
        elif catalog.may_bind(target):
            continue
        elif reason := catalog.why_unbound(target):
            message = f"nothing is bound to {quote(target)}, and the org cannot run it: {reason}"
            yield Finding(action.at, "unbound-target", message)
        else:
            way_out = catalog.suggestion(target) or "; add it under [bindings] in the configuration"
            yield Finding(action.at, "unbound-target", f"nothing is bound to {quote(target)}{way_out}")
