"""Rules of Salesforce's platform. A script that breaks one still runs here."""

import re
from collections.abc import Iterator, Sequence

from turnstep.agentscript import syntax as s
from turnstep.agentscript.diagnostics import Position, quote
from turnstep.agentscript.scope import SOURCES, named
from turnstep.schemas.agent import Agent, Delegate, Variable
from turnstep.schemas.expressions import Reference
from turnstep.schemas.statements import Transition

Objections = Iterator[tuple[Position | None, str]]

_SCHEME = re.compile(
    """(flow|apex|prompt|generatePromptResponse|standardInvocableAction|externalService|api|apexRest|auraEnabled
    |cdpMlPrediction|serviceCatalog|createCatalogItemRequest|decisionTableAction|integrationProcedureAction
    |executeIntegrationProcedure|expressionSet|runExpressionSet|externalConnector|mcpTool|platformMcpTool|namedQuery
    |quickAction|retriever|slack)://.""",
    re.IGNORECASE | re.VERBOSE,
)


def objections(lines: Sequence[s.Line], agent: Agent) -> Objections:
    """What Salesforce would refuse. A script with no `config` is not meant for it, so it gets none."""
    top = _keyed(lines)
    if "config" not in top:
        return
    yield from _config(top)
    if agent.start is None:
        yield top["config"].at, "Salesforce needs a `start_agent`; here, the Agent Router picks the topic"
    declarations = _inside(top.get("variables"))
    for variable in agent.variables:
        yield from _variable(variable, _inside(declarations.get(variable.name)).get("source"))
    if messages := _inside(top.get("system")).get("messages"):
        yield from _messages(messages, agent)
    yield from _topics(agent)


def _config(top: dict[str, s.Entry]) -> Objections:
    at, config = top["config"].at, _inside(top["config"])
    if ("developer_name" in config) == ("agent_name" in config):
        yield at, "Salesforce needs exactly one of `developer_name` and `agent_name`"
    match config.get("agent_type"):
        case s.Entry(value=s.Scalar(value="AgentforceServiceAgent")):
            if "default_agent_user" not in config | _inside(top.get("access")):
                yield at, "Salesforce needs a `default_agent_user` for a service agent; add one under `access`"


def _variable(variable: Variable, source: s.Entry | None) -> Objections:
    name = variable.name
    if not name[:1].isalpha() or "__" in name or name.endswith("_"):
        yield variable.at, "Salesforce needs a variable's name to start with a letter, have no `__` and not end in `_`"
    if variable.type in ("integer", "long", "time"):
        yield variable.at, f"Salesforce allows the type `{variable.type}` only on inputs and outputs"
    if variable.mode != "linked":
        return
    if variable.type == "object" or variable.type.startswith("list"):
        yield variable.at, "Salesforce cannot link a list or an object; link each value by itself"
    if source and source.value and (named(source.value) or ("",))[0] not in SOURCES:
        yield source.at, f"Salesforce links only to {', '.join(f'`@{namespace}`' for namespace in SOURCES)}"


def _messages(messages: s.Entry, agent: Agent) -> Objections:
    if not {"welcome", "error"} <= _inside(messages).keys():
        yield messages.at, "Salesforce needs both a `welcome` and an `error` message"
    internal = {variable.name for variable in agent.variables if variable.mode == "mutable" and not variable.external}
    for part in (*agent.welcome, *agent.error):
        if isinstance(part, Reference) and part.namespace == "variables" and part.name in internal:
            yield messages.at, f"Salesforce allows only linked or External variables in messages, not {part.name}"


def _topics(agent: Agent) -> Objections:
    unbound = {
        connected.name: [given.name for given in connected.inputs or [] if given.required and not given.default]
        for connected in agent.connected
    }
    for connected in agent.connected:
        if not connected.target.startswith(("agent://", "agentforce://")):
            yield connected.at, "Salesforce needs a connected agent's target to start with `agent://`"
    for topic in agent.topics:
        for action in topic.actions:
            if action.target.lower().startswith("placeholder://"):
                yield action.at, f"{quote(action.target)} is a stub on Salesforce; give the action a real target"
            elif not _SCHEME.match(action.target):
                yield action.at, f"Salesforce cannot call {quote(action.target)}; use a scheme such as `flow://`"
        if topic.router and (topic.before or topic.after):
            yield topic.at, "Salesforce's classifier model allows no `before_reasoning` or `after_reasoning`"
        for tool in topic.tools or []:
            if topic.router and not isinstance(tool.does, Transition):
                yield tool.at, "Salesforce's classifier model takes only transitions; move this tool to another topic"
            if isinstance(tool.does, Delegate) and (required := unbound.get(tool.does.to)):
                given = {*tool.does.bound, *tool.does.asked}
                if missing := next((name for name in required if name not in given), None):
                    yield tool.at, f"Salesforce needs input {quote(missing)} bound in the connected agent's block"


def _keyed(lines: Sequence[s.Line]) -> dict[str, s.Entry]:
    return {line.key: line for line in lines if isinstance(line, s.Entry)}


def _inside(entry: s.Entry | None) -> dict[str, s.Entry]:
    return _keyed(entry.body) if entry else {}
