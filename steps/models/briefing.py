"""The system prompt for a model without native tool calls, and the forms that its answers take.

A small model is swayed by every word here, and what helps single requests can harm conversations. After a change,
measure the example agents too. docs/figures/accuracy.md says what has been ruled out.
"""

import json
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.steps.models.question import Question, Tool

_CALL_FORM = 'To run an action, answer {"action": NAME, "parameters": {...}}.'
_REPLY_FORM = 'To speak to the user, answer {"reply": TEXT}.'


def calling(name: str, parameters: Json | str) -> str:
    return _written({"action": name, "parameters": parameters})


def replying(text: str) -> str:
    return _written({"reply": text})


def briefing(question: Question) -> str:
    actions = ["Actions:", *map(_described, question.tools)] if question.tools else []
    forms = [form for form, allowed in ((_CALL_FORM, question.tools), (_REPLY_FORM, question.may_reply)) if allowed]
    parts = [question.system, "\n".join(actions), " ".join(["Answer with one JSON object.", *forms])]
    return "\n\n".join(filter(None, parts))


def _described(tool: Tool) -> str:
    """A line for each parameter takes fewer tokens than its JSON Schema. What the lines cannot say stays JSON."""
    schema = tool.schema.source
    lines = [f"- {tool.name}: {tool.description}"]
    for name, part in schema.get("properties", {}).items():
        lines.append(f"  - {name} {_parameter(part, required=name in schema.get('required', ()))}")
    if rest := _without(schema, "type", "title", "description", "properties", "required", "additionalProperties"):
        lines.append(f"  Their schema also has: {_written(rest)}")
    if others := schema.get("additionalProperties"):
        lines.append(f"  Other parameters may be added: {_written(others)}")
    if tool.examples:
        lines.append(f"  Use it for messages such as: {'; '.join(tool.examples)}")
    return "\n".join(lines)


def _parameter(part: Json | bool, *, required: bool) -> str:
    if not isinstance(part, dict):
        return "(any, optional)" if part and not required else "(any)" if part else "(never given)"
    kind = part.get("type", "any")
    rest = _without(part, "type", "title", "description")
    head = f"({kind if isinstance(kind, str) else ' or '.join(kind)}{'' if required else ', optional'}):"
    return " ".join(filter(None, [head, part.get("description"), _written(rest) if rest else None]))


def _without(schema: Json, *keywords: str) -> Json:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}


def _written(value: Any) -> str:
    """JSON spaced as a model would write it."""
    return json.dumps(value, ensure_ascii=False)
