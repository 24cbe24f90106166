"""The text of a question. Values come from a model, so none may begin a line, hide text or turn it around."""

import json
import re
from collections import Counter
from typing import Any

from turnstep.schemas.expressions import Template
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import readable
from turnstep.workflows.turn.expressions import Scope, render, show

_PLAIN_NAME = re.compile(r"_*[^\W_]\w*")
# Python counts these as printable, but they show as nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def listing(name: str, inputs: Json) -> str:
    """Every input, whole, on a line of its own."""
    labels = {key: readable(key) if _PLAIN_NAME.fullmatch(key) and _is_seen(key) else _quoted(key) for key in inputs}
    uses = Counter(label.casefold() for label in labels.values())
    lines = [
        f"- {label if uses[label.casefold()] == 1 else _quoted(key)}: {_shown(inputs[key])}"
        for key, label in labels.items()
    ]
    return "\n".join([f"Please confirm: {_visible(readable(name))}", *lines])


def worded(template: Template, scope: Scope) -> str:
    return render(template, scope, _shown)


def _shown(value: Any) -> str:
    # A run of spaces can pad a value until the rest of it wraps, and looks like the next line.
    if isinstance(value, str) and (not _is_seen(value) or "   " in value):
        return _quoted(value)
    return _visible(show(value))


def _is_seen(text: str) -> bool:
    return text.isprintable() and not _BLANK.search(text)


def _quoted(text: str) -> str:
    return _visible(json.dumps(text, ensure_ascii=False))


def _visible(text: str) -> str:
    """JSON's escapes, for the characters that JSON itself lets through unseen."""
    text = text if _is_seen(text) else "".join(c if _is_seen(c) else json.dumps(c)[1:-1] for c in text)
    return text.replace("   ", r" \u0020 ")
