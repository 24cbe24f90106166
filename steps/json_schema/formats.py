"""What a JSON Schema's `format` and `pattern` demand of a string."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError

# jsonschema checks a format only if the library for it is installed; pyproject.toml lists them.
FORMATS = FormatChecker(())
FORMATS.checkers.update(Draft202012Validator.FORMAT_CHECKER.checkers)

_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]+"
_LABEL = r"[^\W_](?:[\w-]{0,61}[^\W_])?"
_EMAIL = re.compile(rf'(?:{_ATOM}(?:\.{_ATOM})*|"[^"\r\n]+")@{_LABEL}(?:\.{_LABEL})*')
_DURATION = re.compile(r"P(?:\d+W|(?=.)(?:\d+Y)?(?:\d+M)?(?:\d+D)?(?:T(?=.)(?:\d+H)?(?:\d+M)?(?:\d+(?:\.\d+)?S)?)?)")
_PATTERN_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$")


@FORMATS.checks("email")
@FORMATS.checks("idn-email")
def _is_email(value: object) -> bool:
    """jsonschema's own check looks only for an `@`."""
    return not isinstance(value, str) or (len(value) <= 254 and bool(_EMAIL.fullmatch(value)))


@FORMATS.checks("duration")
def _is_duration(value: object) -> bool:
    """jsonschema's own check needs a calendar library."""
    return not isinstance(value, str) or bool(_DURATION.fullmatch(value))


def pattern(_validator: object, expression: str, value: object, _schema: Any) -> Iterator[ValidationError]:
    """The `pattern` keyword, as JSON Schema means it."""
    if isinstance(value, str) and not _compiled(expression).search(value):
        yield ValidationError(f"{value!r} does not match {expression!r}")


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> re.Pattern[str]:
    # Python's `$` also matches before a last newline, and its `\d` matches the digits of every script.
    stricter = {"$": r"\Z", r"\d": "[0-9]"}
    return re.compile(_PATTERN_TOKEN.sub(lambda token: stricter.get(token[0], token[0]), expression))
