"""Typed sample values, which answer for actions that nothing is bound to."""

from typing import Any

from turnstep.schemas.calls import Call
from turnstep.schemas.value_types import item_type

_SAMPLES: dict[str, Any] = {
    "number": 1,
    "currency": 1,
    "integer": 1,
    "long": 1,
    "boolean": True,
    "date": "2030-01-01",
    "datetime": "2030-01-01T12:00:00Z",
    "timestamp": "2030-01-01T12:00:00Z",
    "time": "12:00:00",
    "object": {"simulated": True},
}


def simulate(call: Call) -> Any:
    """A value for each declared output. Text says that it is simulated, so that no one takes it for data."""
    return {name: _sample(name, declared) for name, declared in call.outputs.items()} or {"simulated": True}


def _sample(name: str, declared: str) -> Any:
    item = item_type(declared)
    return [_sample(name, item)] if item else _SAMPLES.get(declared, f"simulated {name}")
