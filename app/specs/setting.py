"""What a case starts from: its context variables, and the conversation so far."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from turnstep.app.specs import platform_names as platform
from turnstep.app.specs.nodes import Node, way_out
from turnstep.app.specs.subject import Names
from turnstep.app.specs.values import ANY, given
from turnstep.schemas.agent import CONTEXT, named_in_context
from turnstep.schemas.events import AgentMessage, Event, UserMessage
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
        sound = each.has_keys(["role", "message", "topic", "index"])
        text, role = each["message"].text(required=sound), each["role"].text(required=sound).lower()
        if role not in ("user", "agent", ""):
            each["role"].fault(f'no role "{role}"; use user or agent')
        events.append(UserMessage(text=text) if role == "user" else AgentMessage(text=text))
        if (name := platform.topic_name(each["topic"].text(), names.topics)) in names.topics:
            topic = name
        elif name and not (each["topic"].null or name in platform.HUMAN or platform.why_no_topic(name)):
            each["topic"].fault(f'no topic "{name}"{way_out(name, names.topics)}')
    return events, topic
