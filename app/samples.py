"""Typed sample values, which answer for actions that nothing is bound to."""

from typing import Any

from turnstep.schemas.calls import Call
from turnstep.schemas.value_types import sample_of


def simulate(call: Call) -> Any:
    """A value for each declared output. Text says that it is simulated, so that no one takes it for data."""
    return {name: sample_of(name, declared) for name, declared in call.outputs.items()} or {"simulated": True}
