"""From a raw payload to the few outputs that the model and the history may hold."""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from turnstep.schemas import limits
from turnstep.schemas.bindings import OutputField, OutputFields
from turnstep.schemas.frozen import Json, is_nested_past
from turnstep.schemas.names import suggestion
from turnstep.schemas.value_types import item_type
from turnstep.steps.actions.declare import UnusableResult
from turnstep.steps.config.references import Place
from turnstep.steps.secrets import Secrets

logger = logging.getLogger(__name__)


def check_fields(fields: OutputFields, place: Place) -> None:
    """Refuse at start-up what could only fail after an action had run."""
    for name, field in fields.items():
        try:
            tree = jmespath.compile("@" if field.path is None else field.path).parsed
        except JMESPathError as error:
            raise (place / name / "path").error(error) from None
        known = Functions.FUNCTION_TABLE
        for function in _functions_in(tree):
            if function not in known:
                raise (place / name / "path").error(f'no function "{function}"{suggestion(function, known)}')
        for value in (field.default, *(field.values or {}).values()):
            try:
                json.dumps(convert(to_jsonable_python(value), field.type), allow_nan=False)
            except (ValueError, OverflowError):
                raise (place / name).error(f"{value!r} is not of type {field.type}") from None


def read_result(raw: Any, fields: OutputFields, declared: dict[str, str], secrets: Secrets | None = None) -> Any:
    """Apply the binding's `fields`, then keep what the caller `declared`. Raises `UnusableResult`."""
    result = _as_json(raw)
    if fields:
        outputs = {name: _read_field(result, name, field) for name, field in fields.items()}
        result = _as_json({name: value for name, value in outputs.items() if value is not None})
    if declared:
        result = _keep(result, declared)
    _check_limits(result)
    # No sooner, since a raw payload can be too large to search.
    if secrets and (redacted := secrets.redact_result(result)) != result:
        _check_limits(result := redacted)
    return result


def finds_any(fields: OutputFields, payload: Any) -> bool:
    """Whether any output's path leads to a value."""
    for name, field in fields.items():
        with suppress(JMESPathError):
            if _search(payload, name, field) is not None:
                return True
    return False


def convert(value: Any, type_name: str) -> Any:
    """A JSON value as an Agent Script type, or `ValueError`. Null stays null, whatever the type."""
    match type_name, value:
        case (_, None) | ("object", _) | ("string" | "id" | "time", str()) | ("boolean", bool()):
            return value
        case "string" | "id", int() | float():
            return json.dumps(value)
        case _, "":
            return None
        case _, bool():
            pass
        case "number" | "currency", int() | float():
            return value
        case "number" | "currency", str() if math.isfinite(float(value)):
            return float(value)
        case "integer" | "long", int() | float() | str():
            return TypeAdapter(int).validate_python(value)
        case "boolean", int() | str():
            return TypeAdapter(bool).validate_python(value)
        case "date", str():
            return datetime.fromisoformat(value).date().isoformat()
        case "datetime" | "timestamp", str():
            datetime.fromisoformat(value)
            return value
        case "datetime" | "timestamp", int() | float():
            return to_jsonable_python(TypeAdapter(datetime).validate_python(value))
        case _, list() if item := item_type(type_name):
            return [convert(element, item) for element in value]
    raise ValueError(f"not of type {type_name}")


def _functions_in(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _functions_in(child)


def _as_json(raw: Any) -> Any:
    try:
        return to_jsonable_python(raw)
    except ValueError:
        raise UnusableResult("it is not JSON data") from None


def _search(payload: Any, name: str, field: OutputField) -> Any:
    return jmespath.search(json.dumps(name) if field.path is None else field.path, payload)


def _read_field(payload: Any, name: str, field: OutputField) -> Any:
    try:
        value = _search(payload, name, field)
        if field.values is not None and value is not None:
            value = field.values[value if isinstance(value, str) else json.dumps(value)]
        if (value := convert(_as_json(value), field.type)) is not None:
            return value
        fault = "is missing"
    except JMESPathError:
        fault = "does not have the shape that its path expects"
    except KeyError:
        fault = "has a value that is not in its table"
    except (ValueError, TypeError, OverflowError):
        fault = f"cannot be converted to {field.type}"
    if field.default is None and field.required:
        raise UnusableResult(f'the output "{name}" {fault}')
    logger.debug('The optional output "%s" %s', name, fault)
    return convert(_as_json(field.default), field.type)


def _keep(result: Any, declared: dict[str, str]) -> Json:
    if result is None:
        return {}
    if not isinstance(result, dict):
        if len(declared) > 1:
            raise UnusableResult(f"it is not an object with the outputs {', '.join(declared)}")
        result = dict.fromkeys(declared, result)
    kept = {}
    for name, type_name in declared.items():
        try:
            if name in result:
                kept[name] = convert(result[name], type_name)
        except (ValueError, OverflowError):
            raise UnusableResult(f'the output "{name}" cannot be converted to {type_name}') from None
    return kept


def _check_limits(result: Any) -> None:
    try:
        size = len(json.dumps(result, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode())
    except ValueError:
        raise UnusableResult("it is not JSON data") from None
    if size > limits.RESULT_BYTES:
        raise UnusableResult(f"it has {size} bytes, and the limit for an action's result is {limits.RESULT_BYTES}")
    # Payload converters give up on deep nesting, which would fail every later workflow task.
    if is_nested_past(result, limits.RESULT_NESTING):
        raise UnusableResult(f"it is nested deeper than the limit of {limits.RESULT_NESTING} levels")
