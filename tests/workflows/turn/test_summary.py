"""What a model is shown of a long conversation."""

from itertools import pairwise

import pytest

from tests.workflows.turn.test_loop import Stage
from turnstep.schemas.conversation import Memory
from turnstep.workflows.turn import summary

SCRIPT = 'start_agent desk:\n  description: "Desk"\n'


async def windows(**settings):
    """Those of turns 41 to 100. The memory is stored and read between turns, as it is between runs."""
    stage, shown = Stage(SCRIPT, **settings), []
    for number in range(100):
        await stage.turn("Noted.", text=f"message {number:03}")
        shown.append([event.text for event in stage.requests[0].history])
        if settings.get("summarize") and (batch := summary.due(stage.program, stage.memory, 10_000)):
            summary.extend(stage.memory, batch, batch[-2].text + batch[-1].text)
        summary.trim(stage.program, stage.memory)
        stage.memory = Memory.model_validate_json(stage.memory.model_dump_json())
    return shown[40:]


def moves(shown):
    return sum(later[: len(earlier)] != earlier for earlier, later in pairwise(shown))


@pytest.mark.parametrize(
    ("settings", "most_moves", "fewest", "most"),
    [({}, 5, 27, 50), ({"summarize": True}, 5, 25, 51), ({"max_history_tokens": 400}, 10, 18, 35)],
)
async def test_the_window_moves_in_steps(settings, most_moves, fewest, most):
    shown = await windows(**settings)
    assert 0 < moves(shown) <= most_moves
    assert fewest <= min(map(len, shown)) <= max(map(len, shown)) <= most


async def test_no_event_falls_between_the_summary_and_a_window_that_steps():
    for notes, *events in await windows(summarize=True):
        newest_in_notes, oldest_shown = (int(text.partition("message ")[2][:3]) for text in (notes, "".join(events)))
        assert oldest_shown == newest_in_notes + 1


@pytest.mark.parametrize("settings", [{"max_history_events": 50}, {"topics": {"desk": {"max_history_events": 50}}}])
async def test_a_window_that_is_set_has_exactly_that_many_events(settings):
    assert set(map(len, await windows(**settings))) == {50}
