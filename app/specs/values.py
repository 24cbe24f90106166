"""A spec's values: those that it gives an agent, and those that it expects back."""

import json
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from turnstep.app.specs.document import Node
from turnstep.schemas.value_types import item_type, schema_of
from turnstep.steps.actions.outputs import convert

ANY = "object"
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?([eE][+-]?\d{1,2})?")


def given(node: Node, type_name: str) -> Any:
    """The JSON value that a node spells, as an Agent Script type."""
    item = item_type(type_name)
    match node.value:
        case _ if node.null:
            return None
        case list(nodes) if item or type_name == ANY:
            return [given(each, item or ANY) for each in nodes]
        case dict(nodes) if type_name == ANY:
            return {key: given(each, ANY) for key, each in nodes.items()}
        case str(text):
            with suppress(ValueError, RecursionError):
                return _scalar(text, type_name, quoted=node.quoted)
    node.fault(f'"{node.label}" must be of type {type_name}')
    return None


def _scalar(text: str, type_name: str, *, quoted: bool) -> Any:
    if type_name == ANY:
        literal = text.lower() in ("true", "false") or _JSON_NUMBER.fullmatch(text)
        return json.loads(text.lower()) if literal and not quoted else text
    if item_type(type_name):  # Agentforce's values are always text, so its specs hold a list as JSON
        return convert(json.loads(text), type_name)
    if schema_of(type_name)["type"] == "number" and text.lstrip("+-").isdecimal():
        return int(text)
    if schema_of(type_name).get("format") == "date-time":  # YAML's own spelling has a space for the T
        text = text.replace(" ", "T", 1)
    return convert(text, type_name)


def expected(node: Node, type_name: str) -> Any:
    """What `matches` takes: a value, or a mapping of `contains` and `matches`."""
    item = item_type(type_name)
    match node.value:
        case dict(nodes) if type_name == ANY and not (nodes and nodes.keys() <= {"contains", "matches"}):
            return {key: expected(each, ANY) for key, each in nodes.items()}
        case dict(nodes):
            if node.has_keys(["contains", "matches"]) and not nodes:
                node.fault(f'"{node.label}" needs a value, "contains" or "matches"')
            return {key: _operand(each) for key, each in nodes.items()}
        case list(nodes) if item or type_name == ANY:
            return [expected(each, item or ANY) for each in nodes]
        case str(text) if type_name == ANY and not node.null:
            return text
    return given(node, type_name)


def _operand(node: Node) -> str:
    text = node.text(required=True)
    if node.label == "matches":
        try:
            re.compile(text)
        except (re.error, OverflowError, RecursionError) as error:
            node.fault(f"this is not a regular expression: {error}")
    return text


def matches(wanted: Any, actual: Any) -> bool:
    """Whether a value is as expected. An object may hold more keys than were asked for."""
    match wanted, actual:
        case dict(), dict():
            return all(matches(value, actual.get(key)) for key, value in wanted.items())
        case dict(), str() | list() | int() | float() if wanted and wanted.keys() <= {"contains", "matches"}:
            texts = [str(each) for each in (actual if isinstance(actual, list) else [actual])]
            part, pattern = wanted.get("contains", "").casefold(), wanted.get("matches", "")
            return any(part in text.casefold() and re.search(pattern, text) for text in texts)
        case list(), list():
            return len(wanted) == len(actual) and all(map(matches, wanted, actual))
        case str(), bool():  # text, where no type was declared, is read as the kind of value that came
            return wanted.lower() == json.dumps(actual)
        case str(), int() | float():
            with suppress(InvalidOperation):
                return Decimal(wanted) == Decimal(str(actual))
    return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)
