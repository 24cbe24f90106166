"""What was mistaken for what in a run, and how much of the choosing the router did."""

from collections import Counter
from dataclasses import dataclass

from turnstep.app.specs.cases import Exchange
from turnstep.app.specs.results import Run, calls_of
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.selection import SEND_MESSAGE
from turnstep.schemas.trace import Entered, Ran, Selected

Mistakes = Counter[tuple[str, str]]
"""Turns, by what was expected and what came instead."""


@dataclass(frozen=True)
class RouterShare:
    messages: int
    """Those that a router was shown."""
    taken: int
    wrong: int
    examples: int
    examples_taken: int
    left: dict[str, int]
    """By reason, the commonest first."""


def mistaken_topics(run: Run) -> Mistakes:
    return Counter({(wanted, got): n for (wanted, got), n in run.confusion.items() if got not in (wanted, "(error)")})


def mistaken_tools(run: Run) -> Mistakes:
    return Counter(
        (" or ".join(group), _instead(group, exchange, turn))
        for exchange, turn in run.played
        for group in _missed(exchange, turn)
    )


def router_share(run: Run) -> RouterShare | None:
    counts, left = Counter[str](), Counter[str]()
    for exchange, turn in run.played:
        # Only a turn's first selection can be routed.
        if not (selections := _selections(turn)) or not (routing := selections[0].routing):
            continue
        taken, example = routing.decided_by == "router", run.is_example(exchange)
        counts.update(messages=1, taken=int(taken), wrong=int(taken and _went_wrong(exchange, turn)))
        counts.update(examples=int(example), examples_taken=int(example and taken))
        left.update([] if taken else [routing.reason])
    return RouterShare(**counts, left=dict(left.most_common())) if counts else None


def first_topic_chosen(turn: TurnResult) -> str | None:
    """Where the turn's first selection led, if it was a move."""
    entries = [entry for entry in turn.trace if isinstance(entry, Selected | Entered)]
    after = next((entries[at + 1 :] for at, entry in enumerate(entries) if isinstance(entry, Selected)), [])
    return after[0].topic if after and isinstance(after[0], Entered) else None


def _went_wrong(exchange: Exchange, turn: TurnResult) -> bool:
    """Whether the first pick goes against the case. What the model does after it is not the router's fault."""
    first = _selections(turn)[0]
    passed_over = any(tool in first.offered for group in _missed(exchange, turn) for tool in group)
    elsewhere = bool(exchange.topic) and first_topic_chosen(turn) not in (None, exchange.topic)
    return (
        passed_over
        or first.pick in _tools(exchange.forbidden, exchange)
        or (elsewhere and turn.topic != exchange.topic)
    )


def _missed(exchange: Exchange, turn: TurnResult) -> list[list[str]]:
    called = {name for name, _ in calls_of(turn)}
    called |= {entry.name for entry in turn.trace if isinstance(entry, Ran) and not entry.failure} & {*exchange.actions}
    missed = [group for group in exchange.tools if called.isdisjoint([*group, *_tools(group, exchange)])]
    return [] if turn.error else [_tools(group, exchange) for group in missed]


def _tools(names: list[str], exchange: Exchange) -> list[str]:
    return [tool for name in names for tool in exchange.actions.get(name) or [name]]


def _instead(group: list[str], exchange: Exchange, turn: TurnResult) -> str:
    """The first unexpected pick that was made while the tool was on offer."""
    picks = [entry.pick for entry in _selections(turn) if not set(group).isdisjoint(entry.offered)]
    expected = {None, SEND_MESSAGE, *(tool for each in exchange.tools for tool in _tools(each, exchange))}
    other = next((pick for pick in picks if pick not in expected), None)
    return other or ("(a reply)" if SEND_MESSAGE in picks else "(nothing else)" if picks else "(never offered)")


def _selections(turn: TurnResult) -> list[Selected]:
    return [entry for entry in turn.trace if isinstance(entry, Selected)]
