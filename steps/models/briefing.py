"""The system prompt for a model without native tool calls, and the forms that its answers take.

A small model calls whatever it is shown. It declines far more often when declining is itself an action, and when
it has seen worked examples. It then declines too much, unless the caller's own instructions come last. Wording and
order both matter, so measure again after any change: docs/figures/accuracy.md has the method.
"""

import json
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.steps.models.question import Question, Tool

ACTION = "matching_action"
DECLINE = "answer_general_question"


def calling(name: str, parameters: Json | str) -> str:
    return _written({ACTION: name, "parameters": parameters})


def replying(text: str, *, declining: bool) -> str:
    return _written({ACTION: DECLINE, "reply": text} if declining else {"reply": text})


def may_decline(question: Question) -> bool:
    """Whether a reply competes with actions."""
    return question.may_reply and bool(question.tools)


def briefing(question: Question) -> str:
    actions = list(map(_described, question.tools))
    if may_decline(question):
        # What never changes comes first, where a server can reuse its work on it.
        actions.append(f"- {DECLINE}: Answer any question or request that the other actions are not made for.")
        parts = [_LESSON, "\n".join(["Actions:", *actions]), question.system]
    elif actions:
        form = f'Answer with one JSON object: {{"{ACTION}": NAME, "parameters": {{...}}}}.'
        parts = [question.system, "\n".join(["Actions:", *actions]), form]
    else:
        parts = [question.system, 'Answer with one JSON object: {"reply": TEXT}.']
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


def _example(name: str, description: str, message: str, answer: Json | str) -> str:
    written = replying(answer, declining=True) if isinstance(answer, str) else calling(name, answer)
    return f"Actions:\n- {name}: {description}\nUser: {message}\nAnswer: {written}"


_EXAMPLES: list[tuple[str, str, str, Json | str]] = [
    (
        "get_train_times",
        "List the departures between two stations.",
        "Can bicycles go on the train from Leeds to York?",
        "I do not know.",
    ),
    ("set_alarm", "Set an alarm for a time of day.", "Wake me at 6:30", {"time": "06:30"}),
    ("resize_image", "Change the width and height of an image.", "Rotate photo.png by 90 degrees", "I cannot do that."),
    ("track_parcel", "Say where a parcel is.", "Has my parcel P77 arrived?", {"code": "P77"}),
    ("translate_text", "Translate a text into another language.", "Why do leaves fall in autumn?", "To save water."),
    ("count_words", "Count the words in a text.", "How many words are in 'to be or not'?", {"text": "to be or not"}),
    ("search_library", "Search the shelves for a title.", "Have you got Moby Dick?", {"title": "Moby Dick"}),
    ("get_invoice_total", "Get the amount of an invoice.", "Who approved invoice 881?", "I cannot see who did."),
    (
        "search_manual",
        "Find pages of the manual that answer a question.",
        "How do I descale the kettle?",
        {"query": "descale"},
    ),
]
_LESSON = "\n\n".join(
    [
        "Answer with one JSON object. Run an action only if it does exactly what the user asks for. "
        f'Otherwise answer "{DECLINE}" and reply yourself.',
        "Examples, with other actions:",
        *(_example(*example) for example in _EXAMPLES),
    ]
)
