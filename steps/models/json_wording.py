"""How the JSON mode describes tools and writes a call. A cache's keys hold these words, so others need a setting."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.steps.models.api import given
from turnstep.steps.models.model import ModelRequest, ModelTool


@dataclass(frozen=True)
class Wording:
    noun: str
    """What a tool is called, and the key of its name in an answer."""
    describe: Callable[[ModelTool], str]
    to_call: str
    or_to_reply: str

    def system_prompt(self, request: ModelRequest) -> str:
        tools = [f"{self.noun.title()}s:", *map(self.describe, request.tools)] if request.tools else []
        forms = ["Answer with one JSON object."]
        if request.tools:
            forms.append(f'{self.to_call}, answer {{"{self.noun}": NAME, "parameters": {{...}}}}.')
        if request.may_reply:
            forms.append(f'{self.or_to_reply if request.tools else _TO_SPEAK}, answer {{"reply": TEXT}}.')
        return "\n\n".join(filter(None, [request.system, "\n".join(tools), " ".join(forms)]))

    def calling(self, name: str, parameters: Json | str) -> str:
        return _written({self.noun: name, "parameters": parameters})


def replying(text: str) -> str:
    return _written({"reply": text})


def _as_json(tool: ModelTool) -> str:
    said = given(use_it_for_messages_such_as=tool.examples or None)
    return _written({"name": tool.name, "description": tool.description, "parameters": tool._schema.source, **said})


def _in_lines(tool: ModelTool) -> str:
    """A line for each parameter takes fewer tokens than its JSON Schema. What the lines cannot say stays JSON."""
    schema = tool._schema.source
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


_TO_SPEAK = "To speak to the user"
BRIEF = Wording("action", _in_lines, "To run an action", _TO_SPEAK)
PLAIN = Wording("tool", _as_json, "To call a tool", "If no tool fits")
"""For a model that was trained on tools as JSON, and can tell when none fits. On SmolLM3, a line for each parameter
and a stricter rule for when to call do no better than these words, beyond chance."""
