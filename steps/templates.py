"""Sandboxed Jinja over a caller's inputs. An input is only ever a value, never a template."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from turnstep.schemas import limits
from turnstep.schemas.frozen import Json

_TOO_LARGE = f"its result passes the payload limit of {limits.PAYLOAD_BYTES} bytes"


class InvalidTemplate(ValueError):
    """A template does not parse, or cannot be rendered from its inputs."""


class _Undefined(StrictUndefined):
    # Inside a list, Jinja's own would be printed as the word "Undefined".
    __repr__ = StrictUndefined.__str__


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `order.items` means the order's items, not the method of `dict`.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        match operator, left, right:
            case ("*", str() | list() | tuple() as part, int(times)) | (
                "*",
                int(times),
                str() | list() | tuple() as part,
            ):
                size = len(part) * times
            case "**", int(), int():
                size = left.bit_length() * right
            case _:
                size = 0
        if size > limits.PAYLOAD_BYTES:
            raise OverflowError(_TOO_LARGE)
        return super().call_binop(context, operator, left, right)


_SANDBOX = _Sandbox(undefined=_Undefined, keep_trailing_newline=True)
_SANDBOX.policies["json.dumps_kwargs"] = {"ensure_ascii": False}


def render(template: str, inputs: Json) -> str:
    """The template's text. An undefined name is an error."""
    with _explained():
        parts, size = [], 0
        for part in _compiled(template).generate(inputs):
            parts.append(part)
            size += len(part)
            if size > limits.PAYLOAD_BYTES:
                raise OverflowError(_TOO_LARGE)
        return "".join(parts)


def evaluate(template: Any, inputs: Json) -> Any:
    """Render each string in a JSON value. One that is a single `{{ expression }}` keeps its type."""
    match template:
        case dict():
            return {key: evaluate(value, inputs) for key, value in template.items()}
        case list():
            return [evaluate(value, inputs) for value in template]
        case str():
            with _explained():
                if expression := _sole_expression(template.strip()):
                    return json.loads(json.dumps(expression(inputs), default=_listed))
            return render(template, inputs)
    return template


@lru_cache(maxsize=512)
def _compiled(template: str) -> Template:
    return _SANDBOX.from_string(template)


@lru_cache(maxsize=512)
def _sole_expression(template: str) -> Callable[[Json], Any] | None:
    match _SANDBOX.parse(template).body:
        case [nodes.Output(nodes=[_])] if template.startswith("{{") and template.endswith("}}"):
            source = template[2:-2].removeprefix("-").removesuffix("-")
            return _SANDBOX.compile_expression(source, undefined_to_none=False)
    return None


def _listed(value: Iterable[Any]) -> list[Any]:
    """Filters such as `map` give iterators. An undefined value raises its own error here."""
    return list(value)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        raise InvalidTemplate(f"line {error.lineno}: {error.message}") from None
    except Exception as error:  # An expression can raise whatever Python can.
        raise InvalidTemplate(str(error) or type(error).__name__) from None
