"""From a binding's keys to its rules for consent. A mistake in one would let calls through, so it stops the worker."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from turnstep.schemas.bindings import Terms
from turnstep.schemas.consent import Rules
from turnstep.schemas.expressions import Expression, Template
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion
from turnstep.steps.config.references import Place

T = TypeVar("T")
_OPEN = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")


class Language(Protocol):
    """Agent Script, which this package may not import. Both raise `ValueError`."""

    def expression(self, text: str) -> Expression: ...
    def template(self, text: str) -> Template: ...


def read_rules(terms: Terms, language: Language, place: Place) -> Rules:
    confirm, question, inputs = terms.confirm, terms.question, declared_inputs(terms.parameters)
    for name in terms.guarded if isinstance(terms.guarded, list) and inputs is not None else ():
        if name not in (inputs or ()):
            raise (place / "guarded").error(f'there is no input "{name}"{suggestion(name, inputs or ())}')
    return Rules(
        confirm=confirm if isinstance(confirm, bool) else _parsed(language.expression, confirm, place / "confirm"),
        check=terms.check or None,
        question=None if question is None else _parsed(language.template, question, place / "question"),
        approver=terms.approver,
        untrusted=terms.untrusted,
        guarded=terms.guarded or False,
        background=terms.background,
    )


def refuse_as_judge(name: str, terms: Terms, place: Place) -> None:
    """A check or a guard runs while another call is being decided, so nothing may stand before it."""
    for key in ("confirm", "check", "guarded", "background"):
        if getattr(terms, key):
            raise place.error(f'"{name}" has `{key}`, which a check, a guard or a hook may not; bind it again without')


def declared_inputs(schema: Json | None) -> list[str] | None:
    """The inputs of a schema that takes no others."""
    if not schema or not isinstance(names := schema.get("properties"), dict):
        return None
    return None if any(schema.get(keyword, False) is not False for keyword in _OPEN) else list(names)


def _parsed(parse: Callable[[str], T], text: str, place: Place) -> T:
    if not text.strip():
        raise place.error("is blank; remove the key, or fill it in")
    try:
        return parse(text)
    except ValueError as error:
        raise place.error(error) from None
