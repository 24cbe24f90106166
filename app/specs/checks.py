"""One turn, held against what was expected of it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from turnstep.app.specs.calls import Called
from turnstep.app.specs.cases import Exchange
from turnstep.app.specs.evaluations import Evaluation
from turnstep.app.specs.platform_names import HUMAN
from turnstep.app.specs.results import Check
from turnstep.app.specs.values import matches
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.frozen import Json

_CLIPPED = re.compile(r"… \(\d+ bytes in all\)")


def checks(exchange: Exchange, turn: TurnResult, calls: list[Called]) -> Iterator[Check]:
    def check(name: str, held: bool, wanted: str, got: object) -> Check:
        return Check(name, "passed" if held else "failed", f"expected {wanted}, got {got}", turn.number)

    def named(name: str) -> list[Called]:
        return [call for call in calls if name == call.tool or (name == call.action and name in exchange.actions)]

    listed = ", ".join(name for call in calls if (name := call.tool or (exchange.actions and call.action))) or "no tool"
    if exchange.topic:
        yield check("topic", turn.topic == exchange.topic, exchange.topic, turn.topic)
    if exchange.status:
        yield check("status", turn.status == exchange.status, exchange.status, turn.status)
    for group in exchange.tools:
        yield check("tool", any(map(named, group)), " or ".join(group), listed)
    for tool in exchange.forbidden:
        if turn.untraced and tool in exchange.actions and not named(tool):
            yield Check("forbidden tool", "not evaluated", "the trace was too long to hold every call", turn.number)
        else:
            yield check("forbidden tool", not named(tool), f"no {tool}", listed)
    for tool, wanted in exchange.parameters.items():
        tried = [call.parameters for call in named(tool)]
        held = any(matches(wanted, parameters) for parameters in tried)
        yield check(f"parameters of {tool}", held, _json(wanted), " and ".join(map(_json, tried)) or "no call")
    for name, value in exchange.variables.items():
        actual = turn.variables.get(name)
        yield check(f"variable {name}", matches(value, actual), _json(value), _json(actual))
    if exchange.reply is not None:
        yield check("reply", matches(exchange.reply, turn.reply.strip()), _json(exchange.reply), _json(turn.reply))
    for evaluation in exchange.evaluations:
        yield _evaluate(evaluation, exchange, turn, [call for call in calls if call.action])


def _evaluate(evaluation: Evaluation, exchange: Exchange, turn: TurnResult, calls: list[Called]) -> Check:
    def skipped(reason: str) -> Check:
        return Check(evaluation.name, "not evaluated", reason, turn.number)

    read = evaluation.picks(calls)
    simulated = [call for call in read if call.ran and call.ran.simulated]
    if evaluation.reads("executionLatency") and simulated:
        return skipped("a simulated action has no latency; pass --live")
    if evaluation.reads("output") and any(exchange.stubs.keys().isdisjoint([c.tool, c.action]) for c in simulated):
        return skipped('a simulated action has only sample outputs; pass --live, or add "stubbedOutputs"')
    # Salesforce's documents disagree on whether a call goes by its tool's name or its action's.
    results = [evaluation.compare(_generated(turn, calls, by_tool=by_tool)) for by_tool in (False, True)]
    held, found = max(results, key=lambda result: (result[0], len(result[1])))
    seen = found or [call.ran.outputs for call in read if call.ran and evaluation.reads("output")]
    if not held and _CLIPPED.search(_json(seen)):
        return skipped("the value was too long for the trace to hold whole")
    got = " and ".join(map(_json, found)) or f"nothing at {evaluation.actual}"
    detail = f"expected {evaluation.operator} {_json(evaluation.expected)}, got {got}"
    return Check(evaluation.name, "passed" if held else "failed", detail, turn.number)


def _generated(turn: TurnResult, calls: list[Called], *, by_tool: bool) -> Json:
    names = [(by_tool and call.tool) or call.action for call in calls]
    invoked = [
        {"function": {"name": name, "input": call.parameters, "output": call.ran.outputs if call.ran else {}}}
        | ({"executionLatency": round(call.ran.seconds * 1000)} if call.ran else {})
        for name, call in zip(names, calls, strict=True)
    ]
    data = {
        "outcome": turn.reply,
        "generatedResponse": turn.reply,
        "topic": HUMAN[0] if turn.status == "escalated" and by_tool else turn.topic,
        "actionsSequence": str(names).replace(", ", ","),
        "invokedActions": [invoked],
    }
    return {"generatedData": data, "variables": turn.variables}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
