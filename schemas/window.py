"""Which part of a history the model is shown."""

from collections.abc import Sequence

from pydantic_core import to_json

from turnstep.schemas import limits
from turnstep.schemas.events import ActionEvent, Event, UserMessage
from turnstep.schemas.frozen import size_of

SHORTENED_BYTES = 1000
# Of an event's JSON. English takes a little more, and Chinese a little less.
BYTES_PER_TOKEN = 4
# In events. Each divides the one before, so a window whose length varies still keeps to the same starts.
STEPS = (24, 12, 6, 3, 1)
NOTES = "(Notes on the earlier part of this conversation:)\n"


def window(
    history: Sequence[Event],
    max_events: int | None = None,
    *,
    max_tokens: int | None = None,
    max_bytes: int = limits.WINDOW_BYTES,
    whole_turn: bool = False,
    halve: bool = False,
) -> list[Event]:
    """The one place that decides what is kept of a history. The newest user message always is.

    Args:
        max_tokens: Drop earlier turns' events until this many are left, by an estimate.
        whole_turn: Keep all of the running turn's events, even past `max_events`.
        halve: Keep about half of what fits, for a model that found it too much. With nothing to spare, it is all kept.
    """
    if max_events and whole_turn:
        max_events = max(max_events, len(history) - _turn_start(history))
    kept = _within_bytes(_within_tokens(_newest(history, max_events), max_tokens), max_bytes)
    return _halved(kept) if halve else kept


def in_steps(kept: list[Event], before: int, *, summarized: int | None = None) -> list[Event]:
    """A window less some of its oldest events, so that it begins with the same one for many turns.

    Providers charge less for a request that begins as an earlier one did. At most half goes, and none of this turn.

    Args:
        before: How many of the conversation's events came before the window.
        summarized: How many of them a summary holds. It is shown first, so the window moves when it does.
    """
    half = len(kept) // 2
    step = next(step for step in STEPS if step <= max(half, 1))
    spare = -before % step if summarized is None else max(summarized - before, 0)
    return kept[min(spare, half, _turn_start(kept)) :]


def tokens_in(value: object) -> int:
    return -(-size_of(value) // BYTES_PER_TOKEN)


def _turn_start(history: Sequence[Event]) -> int:
    """The index of the newest user message, or the history's length if there is none."""
    newest_first = reversed(range(len(history)))
    return next((index for index in newest_first if isinstance(history[index], UserMessage)), len(history))


def _newest(history: Sequence[Event], count: int | None) -> list[Event]:
    if count is None or count >= len(history):
        return list(history)
    first, start = len(history) - count, _turn_start(history)
    return list(history[first:]) if start >= first else [history[start], *history[first + 1 :]]


def _within_tokens(history: list[Event], limit: int | None) -> list[Event]:
    """The running turn is whole in any case, or the model would repeat its actions."""
    if limit is None:
        return history
    first = min(_turn_start(history), max(len(history) - 1, 0))
    room = limit - tokens_in(history[first:])
    while first and (room := room - tokens_in(history[first - 1])) >= 0:
        first -= 1
    return history[first:]


def _within_bytes(history: Sequence[Event], limit: int) -> list[Event]:
    """Fit `limit`: drop earlier turns' events, then shorten this turn's results, then drop those, oldest first.

    The newest user message is never touched, so it alone can pass the limit.
    """
    excess = size_of(history) - limit
    if excess <= 0:
        return list(history)
    kept, start = dict(enumerate(history)), _turn_start(history)
    for index in range(start):
        if excess > 0:
            excess -= size_of(kept.pop(index))
    for index in range(start + 1, len(history)):
        if excess > 0 and isinstance(event := kept[index], ActionEvent):
            kept[index] = _shortened(event)
            excess -= size_of(event) - size_of(kept[index])
    for index in range(start + 1, len(history)):
        if excess > 0:
            excess -= size_of(kept.pop(index))
    return list(kept.values())


def _halved(history: list[Event]) -> list[Event]:
    """Earlier turns go first, and the newest event stays or the model would repeat its action."""
    match history:  # A summary says more than any event does, so it is the last to go.
        case [UserMessage(text=text) as notes, *rest] if rest and text.startswith(NOTES):
            return [notes, *shorter] if (shorter := _halved(rest)) != rest else rest
    half, start = len(history) // 2, _turn_start(history)
    if 0 < start < len(history):
        return history[min(half, start) :]
    shortened = [_shortened(event) if isinstance(event, ActionEvent) else event for event in history]
    if size_of(shortened) < size_of(history) * 0.9:
        return shortened
    return _newest(history, len(history) - half) if len(history) > 2 else history


def _shortened(event: ActionEvent) -> ActionEvent:
    result = to_json(event.result)
    if len(result) <= SHORTENED_BYTES:
        return event
    head = result[:SHORTENED_BYTES].decode(errors="ignore")
    return event.model_copy(update={"result": f"{head}… (shortened from {len(result)} bytes)"})
