"""Holding a turn against what was expected of it, as far as that needs no model."""

import json
from collections.abc import Iterator
from typing import Any

from turnstep.app.specs.cases import Exchange
from turnstep.app.specs.results import Check
from turnstep.app.specs.values import matches
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.frozen import Json


def checks(exchange: Exchange, turn: TurnResult) -> Iterator[Check]:
    def check(name: str, held: bool, wanted: str, got: object) -> Check:
        return Check(name, "passed" if held else "failed", f"expected {wanted}, got {got}", turn.number)

    calls = calls_of(turn)
    called = [name for name, _ in calls]
    listed = ", ".join(called) or "no tool"
    if exchange.topic:
        yield check("topic", turn.topic == exchange.topic, exchange.topic, turn.topic)
    if exchange.status:
        yield check("status", turn.status == exchange.status, exchange.status, turn.status)
    for group in exchange.tools:
        yield check("tool", any(tool in called for tool in group), " or ".join(group), listed)
    for tool in exchange.forbidden:
        yield check("forbidden tool", tool not in called, f"no {tool}", listed)
    for tool, wanted in exchange.parameters.items():
        tried = [parameters for name, parameters in calls if name == tool]
        held = any(matches(wanted, parameters) for parameters in tried)
        yield check(f"parameters of {tool}", held, _json(wanted), " and ".join(map(_json, tried)) or "no call")
    for name, value in exchange.variables.items():
        actual = turn.variables.get(name)
        yield check(f"variable {name}", matches(value, actual), _json(value), _json(actual))
    if exchange.reply is not None:
        yield check("reply", matches(exchange.reply, turn.reply.strip()), _json(exchange.reply), _json(turn.reply))


def calls_of(turn: TurnResult) -> list[tuple[str, Json]]:
    """The tools that the model chose. One that waits for the user's yes was chosen too, though it has not run."""
    waiting = [turn.confirmation] if turn.confirmation else []
    return [*((use.name, use.parameters) for use in turn.actions), *((ask.name, ask.parameters) for ask in waiting)]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
