"""The top-level blocks, and topics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from turnstep.agentscript import declarations, tools
from turnstep.agentscript import syntax as s
from turnstep.agentscript.diagnostics import Report, quote
from turnstep.agentscript.fields import Fields, body_of, by_key, declared, entries, value_of
from turnstep.agentscript.procedures import procedure
from turnstep.agentscript.scope import TOPIC_PREFIXES, Scope
from turnstep.schemas.agent import DEFAULT_ERROR, Agent, ConnectedAgent, Input, Output, Topic

_SINGLE = ("system", "config", "variables", "knowledge", "model_config", "language", "access", "context")
_NAMED = (*TOPIC_PREFIXES, "connection", "modality")
_NOT_BLOCKS = {
    "connections": "each channel has a block of its own, as in `connection messaging:`",
    "actions": "actions are defined inside the topic that uses them",
    "topics": "each topic has a block of its own, as in `subagent orders:`",
    "subagents": "each topic has a block of its own, as in `subagent orders:`",
}
_CLASSIFIER = "sfdc_ai__DefaultEinsteinHyperClassifier"
# Each use of a `knowledge` field is a copy of it.
_KNOWLEDGE_CHARACTERS = 2048
_RESET = "reset_to_initial_node"
_CONFIG_READ = ("developer_name", "agent_name", "runtime", f"additional_parameter__{_RESET}")
_CONFIG_IGNORED = (
    *("agent_label", "description", "agent_description", "agent_type", "agent_id", "agent_version", "agent_template"),
    *("default_agent_user", "company", "role", "planner_type", "enable_enhanced_event_logs", "debug", "temperature"),
    *("max_tokens", "outbound_flow", "user_locale", "file_upload"),
)
_SYSTEM_IGNORED = ("strip_salesforce_instructions", "recommended_prompts")
_TOPIC_READ = ("description", "system", "actions", "reasoning", "before_reasoning", "after_reasoning")
_TOPIC_IGNORED = ("label", "source", "skills", "parameters", "on_init", "on_exit")
_NOT_IN_TOPIC = {
    "instructions": "a topic's instructions go under `reasoning:` or `system:`",
    "variables": "variables are shared by all topics, so they go in the top-level `variables:` block",
}
_NOT_IN_REASONING = {
    key: f"`{key}` goes beside `reasoning`, not inside it; indent it less"
    for key in ("before_reasoning", "after_reasoning")
}


def agent(lines: Sequence[s.Line], default_name: str, report: Report) -> Agent | None:
    """The agent that a script describes, or None if an error has been reported."""
    blocks = _blocks(lines, report)
    top = Fields((block for block in blocks if block.key in _SINGLE), "the script", report, _SINGLE)
    nodes = _nodes([block for block in blocks if block.key in TOPIC_PREFIXES], report)
    topic_blocks = {name: block for name, block in nodes.items() if block.key != "connected_subagent"}

    scope = Scope(report, topics=topic_blocks)
    scope = replace(scope, knowledge=_knowledge(top.body("knowledge"), scope))
    variables = [declarations.variable(entry, scope) for entry in declared(top.body("variables"), "variable", report)]
    scope = replace(scope, variables={variable.name: variable for variable in variables})
    external = {name: _connected(block, scope) for name, block in nodes.items() if name not in topic_blocks}
    scope = replace(scope, connected={name: _types(declaration.inputs) for name, (declaration, _) in external.items()})
    connected = [
        declaration.model_copy(update={"after_response": procedure(after, replace(scope, ran=""), "logic")})
        for declaration, after in external.values()
    ]
    topics = [_topic(block, replace(scope, topic=name)) for name, block in topic_blocks.items()]

    config = Fields(top.body("config"), "`config`", report, _CONFIG_READ, _CONFIG_IGNORED)
    switches = ("streaming", "thought_chunks", "citation", "groundedness")
    runtime = Fields(config.body("runtime"), "`runtime`", report, (_RESET,), switches)
    resets = [runtime.flag(_RESET), config.flag(f"additional_parameter__{_RESET}")]
    name = config.text("developer_name") or config.text("agent_name") or default_name

    system = Fields(top.body("system"), "`system`", report, ("instructions", "messages"), _SYSTEM_IGNORED)
    messages = Fields(system.body("messages"), "`messages`", report, ("welcome", "error"))
    instructions = scope.template(system.value("instructions"))
    welcome, error = (scope.template(messages.value(key)) for key in ("welcome", "error"))
    escalations = [
        scope.template(value_of(line, report), lenient=True)
        for block in blocks
        for line in block.body
        if block.key == "connection" and isinstance(line, s.Entry) and line.key == "escalation_message"
    ]

    if any(found.severity == "error" for found in report.diagnostics):
        return None
    if not topics:
        report.error((1, 1), "missing-field", "the script has no topic; add a `start_agent name:` block")
        return None
    return Agent(
        at=(1, 1),
        name=name,
        instructions=instructions,
        topics=topics,
        start=next((name for name, block in topic_blocks.items() if block.key == "start_agent"), None),
        reset_each_turn=next((reset for reset in resets if reset is not None), True),
        variables=variables,
        connected=connected,
        welcome=welcome,
        error=error or DEFAULT_ERROR,
        escalation=next(filter(None, escalations), ""),
    )


def _blocks(lines: Sequence[s.Line], report: Report) -> list[s.Entry]:
    blocks = []
    for line in lines:
        if not isinstance(line, s.Entry):
            report.error(line.at, "misplaced", "expected a block such as `subagent name:`; check this line's indent")
        elif line.key in _NOT_BLOCKS:
            report.error(line.at, "unknown-block", f"there is no `{line.key}:` block; {_NOT_BLOCKS[line.key]}")
        elif line.key in TOPIC_PREFIXES and not line.name:
            report.error(line.at, "syntax", f"this block needs a name, as in `{line.key} orders:`")
        elif line.key in _SINGLE or line.key in _NAMED:
            blocks.append(line)
        elif not isinstance(line.value, s.Invalid):
            way_out = (
                report.suggestion(line.key, (*_SINGLE, *_NAMED)) or "; if it belongs to the block above, indent it"
            )
            report.error(line.at, "unknown-block", f"no block {quote(line.key)}{way_out}")
    return blocks


def _nodes(blocks: Sequence[s.Entry], report: Report) -> dict[str, s.Entry]:
    """Topics and connected agents, which share their names."""
    starts = [block for block in blocks if block.key == "start_agent"]
    for extra in starts[1:]:
        message = f"there is already a `start_agent` on line {starts[0].at[0]}; make this one a `subagent`"
        report.error(extra.at, "duplicate-name", message)
    others = {block.name for block in blocks if block.key != "start_agent"}
    nodes: dict[str, s.Entry] = {}
    for block in blocks:
        name = block.name or ""
        if block.key == "start_agent" and name in others:
            message = f"another topic is also called {quote(name)}, and only `@start_agent` leads here; rename one"
            report.warn(block.at, "duplicate", message)
            name = f"start_agent.{name}"
        if (earlier := nodes.get(name)) and block.key != "start_agent":
            problem = f"{quote(name)} is already declared on line {earlier.at[0]}"
            if (earlier.key == "connected_subagent") == (block.key == "connected_subagent"):
                report.warn(block.at, "duplicate", f"{problem}, and this block replaces it; rename or remove one")
            else:
                report.error(block.at, "duplicate-name", f"{problem}; give a topic and a connected agent two names")
        nodes[name] = block
    return nodes


def _knowledge(lines: Sequence[s.Line], scope: Scope) -> dict[str, Any]:
    values: dict[str, Any] = dict.fromkeys(("rag_feature_config_id", "citations_url", "citations_enabled"))
    for entry in entries(lines, "`knowledge`", scope.report):
        match value := value_of(entry, scope.report):
            case s.Text():
                values[entry.key] = str(value)
            case s.Items() | s.Pairs():
                scope.report.error(value.at, "wrong-value", "a `knowledge` field is a string, a number or a boolean")
            case _ if value:
                values[entry.key] = declarations.literal(value, scope)
        if len(str(values.get(entry.key))) > _KNOWLEDGE_CHARACTERS:
            message = f"a `knowledge` field may have {_KNOWLEDGE_CHARACTERS} characters; put this text in a variable"
            scope.report.error(entry.at, "limit", message)
            values[entry.key] = None
    return values


def _connected(block: s.Entry, scope: Scope) -> tuple[ConnectedAgent, s.Entry | None]:
    """A connected agent, and apart from it its procedure, which can name one that is declared later."""
    where = f"connected agent {quote(block.name or '')}"
    read = ("target", "description", "inputs", "after_response")
    ignored = ("label", "loading_text", "delegate_escalation")
    fields = Fields(body_of(block, scope.report), where, scope.report, read, ignored)
    declaration = ConnectedAgent(
        at=block.at,
        name=block.name or "",
        target=declarations.target(block, fields, where, "agent://Name"),
        description=fields.text("description"),
        inputs=declarations.inputs(fields, scope),
    )
    return declaration, fields.get("after_response")


def _topic(block: s.Entry, scope: Scope) -> Topic:
    report, where = scope.report, f"topic {quote(scope.topic)}"
    read = (*_TOPIC_READ, "model_config", "schema")
    fields = Fields(body_of(block, report), where, report, read, _TOPIC_IGNORED, _NOT_IN_TOPIC)
    read_inside = ("instructions", "actions")
    reasoning = Fields(fields.body("reasoning"), "`reasoning`", report, read_inside, refused=_NOT_IN_REASONING)
    system = Fields(fields.body("system"), "a topic's `system`", report, ("instructions",), _SYSTEM_IGNORED)
    model = Fields(fields.body("model_config"), "`model_config`", report, ("model",), ("params",)).text("model")

    defined = by_key(entries(fields.body("actions"), "`actions`", report), report)
    actions = [declarations.action(entry, scope) for entry in defined.values()]
    offered = by_key(entries(reasoning.body("actions"), "`reasoning.actions`", report), report)
    offered = {name: tools.unaliased(entry, offered, defined, report) for name, entry in offered.items()}
    scope = replace(
        scope,
        actions={action.name: action for action in actions},
        tools={name: tools.target_of(entry) for name, entry in offered.items()},
        parameters={
            **{(action.name, "inputs"): _types(action.inputs) for action in actions},
            **{(action.name, "outputs"): _types(action.outputs) for action in actions},
        },
    )
    return Topic(
        at=block.at,
        name=scope.topic,
        description=fields.text("description") or "",
        system=scope.template(system.value("instructions")) or None,
        instructions=procedure(reasoning.get("instructions"), scope, "instructions"),
        actions=actions,
        tools=[tool for entry in offered.values() if (tool := tools.tool(entry, scope))],
        before=procedure(fields.get("before_reasoning"), scope, "logic"),
        after=procedure(fields.get("after_reasoning"), scope, "logic"),
        router=(model or "").removeprefix("model://") == _CLASSIFIER,
        hosted=fields.text("schema"),
    )


def _types(parameters: Sequence[Input | Output] | None) -> dict[str, str]:
    return {parameter.name: parameter.type for parameter in parameters or []}
