"""Rules about the keys for consent, which a binding states and each agent that uses it must suit."""

from collections.abc import Collection, Iterator

from turnstep.agentscript.diagnostics import Position, quote
from turnstep.app.check.findings import Finding
from turnstep.schemas.agent import Action, Agent, ConnectedAgent, actions_of
from turnstep.schemas.calls import Contract
from turnstep.schemas.connected import USER_MESSAGE, with_user_message
from turnstep.schemas.expressions import references
from turnstep.schemas.names import suggestion
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.actions.rules import declared_inputs


def check(agent: Agent, catalog: Catalog) -> Iterator[Finding]:
    actions = actions_of(with_user_message(agent, catalog.contract))
    bound = [(action, contract) for action in actions if (contract := catalog.contract(action.target))]
    untrusted = next((action for action, contract in bound if contract.rules.untrusted), None)
    variables = [variable.name for variable in agent.variables]
    for action, contract in bound:
        rules, name = contract.rules, quote(action.name)
        if untrusted and not (contract.read_only or action.confirm or rules.come_first):
            message = f"{name} can write, and text from {quote(untrusted.name)} could make the model call it"
            way_out = "give its binding `guarded`, `confirm` or `check`, or `read_only` if it changes nothing"
            yield Finding(action.at, "unguarded-write", f"{message}; {way_out}")
        if (rules.question or rules.approver == "staff") and not (action.confirm or rules.confirm or rules.guarded):
            key = "question" if rules.question else "approver"
            yield Finding(action.at, "unasked-question", f"{name} has `{key}`, but nothing asks; add `confirm`")
        yield from _unknown_names(contract, action.at, {"inputs": _inputs(action, contract), "variables": variables})
        yield from _hidden_inputs(action, contract)


def check_bindings(catalog: Catalog) -> Iterator[Finding]:
    """What can be told of a binding with no agent."""
    for entry in catalog.entries.values():
        contract = catalog.contract(entry.name)
        assert contract, "every entry has one"
        check = catalog.find(contract.rules.check) if contract.rules.check else None
        outputs = ((check and check.runner.terms.outputs) or None) if contract.rules.check else ()
        yield from _unknown_names(contract, None, {"inputs": declared_inputs(contract.parameters), "outputs": outputs})


def variables_read(agent: Agent, catalog: Catalog) -> set[str]:
    contracts = filter(None, (catalog.contract(action.target) for action in actions_of(agent)))
    found = references([contract.rules for contract in contracts])
    return {each.name or "" for each in found if each.namespace == "variables"}


def _inputs(action: Action, contract: Contract) -> list[str] | None:
    """All that a call can hold, if that is known. A binding fills in its own defaults."""
    own = declared_inputs(contract.parameters)
    return own if action.inputs is None else [*(item.name for item in action.inputs), *(own or ())]


def _unknown_names(
    contract: Contract, at: Position | None, known: dict[str, Collection[str] | None]
) -> Iterator[Finding]:
    rules = contract.rules
    uses = [
        (key, each.namespace, each.name)
        for key in ("confirm", "question")
        for each in reversed(references(getattr(rules, key)))
    ]
    guarded = [("guarded", "inputs", name) for name in rules.guarded] if isinstance(rules.guarded, list) else []
    for key, namespace, name in dict.fromkeys([*uses, *guarded]):
        if name is None or (names := known.get(namespace)) is None or name in names:
            continue
        way_out = suggestion(name, names) or (f"; choose from {', '.join(map(quote, names))}" if names else "")
        way_out = way_out or ("; add a `check`" if namespace == "outputs" else "; declare it")
        kind = namespace.removesuffix("s")
        message = f"`{key}` of {quote(contract.name)} names the {kind} {quote(name)}, which does not exist{way_out}"
        yield Finding(at, f"unknown-{kind}", message, "error")


def _hidden_inputs(action: Action, contract: Contract) -> Iterator[Finding]:
    """A yes protects a guarded value only if the question shows it, or what the check made of it."""
    rules = contract.rules
    read = references(rules.question)
    shown = {each.name for each in read if each.namespace == "inputs"}
    if rules.question is None or None in shown or any(each.namespace == "outputs" for each in read):
        return
    guarded = _inputs(action, contract) if rules.guarded is True else rules.guarded
    if isinstance(action, ConnectedAgent):  # The user's own words are never in doubt.
        shown.add(USER_MESSAGE)
    for name in dict.fromkeys(name for name in guarded or () if name not in shown):
        message = f"the question of {quote(action.name)} does not show the guarded input {quote(name)}"
        yield Finding(action.at, "hidden-guarded-input", f"{message}; add `{{!@inputs.{name}}}` to it")
