from hypothesis import given
from hypothesis import strategies as st

from turnstep.schemas import ActionEvent, AgentMessage, UserMessage
from turnstep.schemas.frozen import size_of
from turnstep.schemas.window import in_steps, window


def action(size):
    return ActionEvent(module_id="m", action_id="a", result="é" * size)


events = st.one_of(
    st.integers(0, 99).map(lambda number: UserMessage(text=str(number))),
    st.integers(0, 3000).map(lambda size: AgentMessage(text="x" * size)),
    st.integers(0, 3000).map(action),
)
histories = st.lists(events, max_size=12)


def newest_user_message(history):
    return [event for event in history if isinstance(event, UserMessage)][-1:]


@given(histories, st.integers(1, 14))
def test_the_newest_events_always_include_the_newest_user_message(history, count):
    kept = window(history, count)
    assert len(kept) == min(count, len(history))
    assert newest_user_message(kept) == newest_user_message(history)
    assert kept[1:] == history[len(history) - len(kept) + 1 :]


@given(histories, st.integers(100, 20_000))
def test_a_window_fits_its_bytes_and_keeps_the_newest_user_message(history, limit):
    kept = window(history, max_bytes=limit)
    assert size_of(kept) <= limit
    assert newest_user_message(kept) == newest_user_message(history)


def test_earlier_turns_go_before_the_older_results_of_this_one_are_shortened():
    history = [AgentMessage(text="old"), UserMessage(text="now"), action(3000), action(3000)]
    message, older, newer = window(history, max_bytes=8000)
    assert (message, newer) == (history[1], history[3])
    assert "shortened" in older.result


@given(histories)
def test_halving_always_shrinks_and_keeps_the_newest_user_message(history):
    while (shorter := window(history, halve=True)) != history:
        assert size_of(shorter) < size_of(history)
        assert newest_user_message(shorter) == newest_user_message(history)
        assert type(shorter[-1]) is type(history[-1])
        history = shorter
    assert len(history) <= 2


def test_the_running_turn_can_be_kept_whole():
    history = [AgentMessage(text="old"), UserMessage(text="now"), action(1), action(2), action(3)]
    assert window(history, 2) == [history[1], history[4]]
    assert window(history, 2, whole_turn=True) == history[1:]


@given(histories, st.integers(0, 99), st.none() | st.integers(0, 99))
def test_a_step_takes_half_of_a_window_at_most_and_nothing_of_the_running_turn(history, before, summarized):
    kept = in_steps(history, before, summarized=summarized)
    assert kept == history[len(history) - len(kept) :]
    assert 2 * len(kept) >= len(history)
    assert newest_user_message(kept) == newest_user_message(history)
