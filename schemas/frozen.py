"""What every model here is made from."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

Json = dict[str, Any]


class Frozen(BaseModel):
    """Data that people write. An unknown key is a mistake, so it is refused."""

    # Validators are built on first use, which keeps the command line quick to start.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Record(Frozen):
    """Data that turnstep writes. During a rollout a newer worker may add a key, so unknown ones are skipped."""

    model_config = ConfigDict(extra="ignore")


def size_of(value: object) -> int:
    """The bytes that a model or a JSON value takes in a payload."""
    return len(to_json(value))
