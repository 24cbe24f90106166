"""What every model here is made from, and how stored data grows.

Old and new workers run side by side during a rollout, so each reads what the other wrote:

- A reader skips the fields and the trace kinds that it does not know.
- A field that a release lacked is declared with `added`, and is not written while it has its default.
- A field that no reader may skip, such as a rule for consent, names a higher `format`. An older worker then cannot
  read the data, so its workflow task fails and a newer worker takes it.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, field_serializer, field_validator
from pydantic_core import from_json, to_json

from turnstep.schemas import limits

Json = dict[str, Any]
Duration = Annotated[float, AfterValidator(lambda seconds: min(seconds, limits.LONGEST_SECONDS))]
"""Seconds. More than any timer can hold, `inf` included, means as long as one can."""
T = TypeVar("T")
_READABLE_NESTING = 200


class Frozen(BaseModel):
    """Data that people write. An unknown key is a mistake, so it is refused."""

    # Validators are built on first use, which keeps the command line quick to start.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def _format_of_values(self) -> int:
        """The format that it needs where a released field holds a value that the release would refuse."""
        return 1


class Record(Frozen):
    """Data that turnstep writes. During a rollout a newer worker may add a key, so unknown ones are skipped."""

    model_config = ConfigDict(extra="ignore")


class Versioned(Record):
    """A record that a workflow acts on. It is written in the lowest format that holds it."""

    format: Literal[1, 2] = 1

    @field_serializer("format")
    def _lowest(self, _: int) -> int:
        return _format_of(self)


@dataclass(frozen=True)
class _Format:
    number: int


def added(default: T, *, format: int = 1) -> T:  # noqa: A002
    """Declare a field that a release lacked."""
    field: Any = Field(default, exclude_if=lambda value: value == default)
    field.metadata.append(_Format(format))
    return field  # type: ignore[no-any-return]


def skip_unknown_keys(field: str) -> Any:
    """A validator for a record's field that holds what people also write, and would therefore refuse them."""

    @cache
    def adapter(record: type[Record]) -> TypeAdapter[Any]:
        return TypeAdapter(record.model_fields[field].rebuild_annotation())

    def read(cls: type[Record], value: Any) -> Any:
        return adapter(cls).validate_python(value, extra="ignore")

    return field_validator(field, mode="before")(classmethod(read))


def size_of(value: object) -> int:
    """The bytes that a model or a JSON value takes in a payload."""
    return len(to_json(value))


def is_nested_past(value: object, levels: int) -> bool:
    """Whether a JSON value holds anything that many levels down."""
    level = [value]
    for _ in range(levels):
        groups = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [item for group in groups for item in group]
        if not level:
            return False
    return True


def unreadable(value: object) -> str | None:
    """Why a value could not be read back from a payload that holds it some levels down, if it could not."""
    spare = _READABLE_NESTING - limits.VALUE_NESTING
    try:
        from_json(b"[" * spare + to_json(value) + b"]" * spare, allow_inf_nan=False)
    except ValueError as error:
        if any(words in str(error) for words in ("recursion limit", "Circular reference", "serialization depth")):
            return f"is nested past the limit of {limits.VALUE_NESTING} levels"
        return "cannot be sent as JSON, which has no infinite or endless numbers, half characters or objects of a class"
    return None


def _format_of(value: object) -> int:
    """Plain JSON is not searched, since only a model's field can name a format."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return max((_format_of(item) for item in items if isinstance(item, BaseModel)), default=1)
    needed = [value._format_of_values() if isinstance(value, Frozen) else 1]
    for name, field in type(value).model_fields.items() if isinstance(value, BaseModel) else ():
        if (held := getattr(value, name)) != field.default:
            needed += [_format_of(held), *(mark.number for mark in field.metadata if isinstance(mark, _Format))]
    return max(needed)
