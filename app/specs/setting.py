"""What a case starts from: its context variables, the conversation so far, and how its calls end."""

from contextlib import suppress
from typing import Any, cast, get_args

from pydantic_core import from_json

from turnstep.app.specs import platform_names as platform
from turnstep.app.specs.nodes import Node, choice, way_out
from turnstep.app.specs.subject import Names
from turnstep.app.specs.values import ANY, given
from turnstep.schemas.agent import CONTEXT, named_in_context
from turnstep.schemas.calls import Outcome
from turnstep.schemas.events import ActionEvent, AgentMessage, Event, Failure, FailureKind, UserMessage
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion

_MISSPELT = 0.8


def context(node: Node, names: Names, skipped: dict[str, str]) -> Json:
    """An org has context variables of its own, so one that the script lacks is no fault unless it looks misspelt."""
    variables: Json = {}
    seen = set()
    for each in node.items():
        spelt = each["name"].text(required=each.has_keys(["name", "value"]))
        if (name := spelt.removeprefix(CONTEXT)) in seen:
            each["name"].fault(f'"{name}" is given twice; keep one')
        elif reached := named_in_context(names.declared, name):
            variables |= {one.name: _value(each["value"], names.variables[one.name]) for one in reached}
        elif name:
            hint = suggestion(name, names.variables, _MISSPELT)
            if hint and not (node.faults.of_one_case or spelt != name or name in platform.VARIABLES):
                each["name"].fault(f'no variable "{name}"{hint}')
            skipped[f"context variable {name}"] = f'the script has no variable "{name}", nor one linked to it{hint}'
        seen.add(name)
    return variables


def _value(node: Node, declared: str) -> Any:
    if declared == ANY and isinstance(node.value, str) and node.value.startswith(("{", "[")):
        with suppress(ValueError):  # Agentforce's values are always text
            return from_json(node.value, allow_inf_nan=False)
    return given(node, declared)


def history(node: Node, names: Names) -> tuple[list[Event], str | None]:
    """The messages, and the last of the script's topics that they were in."""
    events: list[Event] = []
    topic = None
    for each in sorted(node.items(), key=lambda each: given(each["index"], "integer") or 0):
        if each["role"].text().lower() == "action":
            events.append(_action(each))
            continue
        sound = each.has_keys(["role", "message", "topic", "index"])
        text, role = each["message"].text(required=sound), each["role"].text(required=sound).lower()
        if role not in ("user", "agent", ""):
            each["role"].fault(f'no role "{role}"; use user, agent or action')
        events.append(UserMessage(text=text) if role == "user" else AgentMessage(text=text))
        if (name := platform.topic_name(each["topic"].text(), names.topics)) in names.topics:
            topic = name
        elif name and not (each["topic"].null or name in platform.HUMAN or platform.why_no_topic(name)):
            each["topic"].fault(f'no topic "{name}"{way_out(name, names.topics)}')
    return events, topic


def outcome(node: Node) -> Outcome:
    """How a call ends: by its `failure`, or else with its `result`."""
    if node["failure"].null:
        return Outcome(result=given(node["result"], ANY))
    if not node["result"].null:
        node["result"].key_fault("a call has a result or a failure; keep one")
    return Outcome(failure=failure(node["failure"]))


def failure(node: Node) -> Failure:
    message = node["message"].text(required=node.has_keys(["kind", "message", "outcome_unknown"]))
    kind = cast(FailureKind, choice(node["kind"], "kind", get_args(FailureKind)) or "escalate")
    return Failure(kind=kind, message=message, outcome_unknown=bool(given(node["outcome_unknown"], "boolean")))


def _action(node: Node) -> ActionEvent:
    """Its names are not checked, since an earlier version of the agent may have made the call."""
    sound = node.has_keys(["role", "name", "topic", "binding", "parameters", "result", "failure", "index"])
    ended = outcome(node)
    return ActionEvent(
        module_id=node["topic"].text(),
        action_id=node["name"].text(required=sound),
        smart_chain_binding_name=node["binding"].text() or None,
        parameters={name: given(each, ANY) for name, each in node["parameters"].entries().items()},
        result=ended.result,
        failure=ended.failure,
    )
