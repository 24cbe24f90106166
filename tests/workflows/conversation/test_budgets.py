"""What a turn and a conversation may spend. The scripted model reports 15 tokens a call."""

import pytest

from tests.hosting import hosting
from tests.polling import until
from tests.steps.stepping import completion, error
from turnstep.schemas import Action, Agent, Config, PromptBinding, PythonBinding, Topic
from turnstep.testing import call, delayed, say

AGENT = Agent(name="desk", start="desk", topics=[Topic(name="desk", actions=[Action(name="look")])])


async def look() -> str:
    return "Found."


LOOKING = Config(bindings={"look": PythonBinding(function=look, read_only=True)})


async def test_a_turn_fails_past_its_tokens_before_it_acts_again_and_the_next_begins_afresh(temporal, queue):
    answers = [call("look")] * 3 + [say("Hello.")]
    async with hosting(temporal, queue, AGENT, answers, config=LOOKING, max_turn_tokens=30) as host:
        first, second = [await host.conversation(queue).send("hi") for _ in range(2)]
    assert ("(max_turn_tokens)" in first.error, len(first.actions), second.reply) == (True, 2, "Hello.")


async def test_a_conversation_past_its_tokens_asks_no_model_in_any_later_run(temporal, queue):
    settings = {"max_conversation_tokens": 40, "max_turns_per_run": 1}
    async with hosting(temporal, queue, AGENT, lambda _: say("Hello."), **settings) as host:
        turns = [await host.conversation(queue).send("hi") for _ in range(5)]
    assert [bool(turn.error) for turn in turns] == [False, False, True, True, True]
    assert ("(max_conversation_tokens)" in turns[-1].error, len(host.model.requests)) == (True, 3)


async def test_a_server_that_reports_no_usage_is_held_to_the_budget_too(temporal, queue):
    async with hosting(temporal, queue, AGENT, [completion(content="Hello.")], max_turn_tokens=1000) as host:
        assert "(max_turn_tokens)" in (await host.conversation().send("word " * 2000)).error


async def test_a_prompt_bindings_tokens_count(temporal, queue):
    config = Config(bindings={"look": PromptBinding(template="Look.")})
    async with hosting(
        temporal, queue, AGENT, [call("look"), say("Found.")], config=config, max_turn_tokens=20
    ) as host:
        turn = await host.conversation().send("hi")
    assert ("(max_turn_tokens)" in turn.error, turn.trace[-1].usage.input_tokens) == (True, 10)


async def test_a_prompt_bindings_tokens_count_in_the_background_too(temporal, queue):
    config = Config(bindings={"look": PromptBinding(template="Look.", background=True)})
    answers = [call("look"), say("Ok."), say("Ok."), say("Ok.")]
    async with hosting(temporal, queue, AGENT, answers, config=config, max_conversation_tokens=50) as host:
        await (chat := host.conversation()).send("hi")

        async def own_turn():
            return (await chat.transcript()).turns[1:]

        [turn] = await until(own_turn)
    assert "(max_conversation_tokens)" in (turn.error or "")


@pytest.mark.parametrize("lean", [False, True])
@pytest.mark.parametrize("answer", [delayed(60, say("Late.")), error(429, headers={"retry-after": "30"})])
async def test_a_selection_waits_no_longer_than_it_may(temporal, queue, lean, answer):
    async with hosting(temporal, queue, AGENT, [answer, say("Hello.")], max_wait_seconds=0.5, lean=lean) as host:
        first, second = [await host.conversation(queue).send("hi") for _ in range(2)]
    assert ("0.5 s (max_wait_seconds)" in first.error, second.reply) == (True, "Hello."), first.error


async def test_the_window_by_tokens_drops_earlier_turns_but_nothing_of_this_one(temporal, queue):
    answers = [say("One."), say("Two."), call("look"), say("Three.")]
    async with hosting(temporal, queue, AGENT, answers, config=LOOKING, max_history_tokens=100) as host:
        for text in ("first " * 100, "second", "third " * 100):
            await host.conversation(queue).send(text)
    _, second, _, last = (str(request["messages"]) for request in host.model.requests)
    assert ("first" in second, "One." in second) == (False, True)
    assert ("second" in last, "third" in last, "Found." in last) == (False, True, True)


async def test_a_lean_selection_is_still_tried_again_within_its_time(temporal, queue):
    answers = [error(503)] * 3 + [say("Hello.")]
    async with hosting(temporal, queue, AGENT, answers, max_wait_seconds=60, lean=True) as host:
        assert (await host.conversation().send("hi")).reply == "Hello."


async def test_answers_that_are_never_valid_count(temporal, queue):
    async with hosting(temporal, queue, AGENT, lambda _: call("nothing"), max_conversation_tokens=1) as host:
        _, second = [await host.conversation(queue).send("hi") for _ in range(2)]
    assert ("(max_conversation_tokens)" in second.error, len(host.model.requests)) == (True, 3)


async def test_a_spent_conversation_asks_no_model_through_a_guard(temporal, queue):
    config = Config(bindings={"screen": PromptBinding(template="{{ text }}")})
    settings = {"input_guard": "screen", "max_conversation_tokens": 1}
    async with hosting(temporal, queue, AGENT, lambda _: say("hi"), config=config, **settings) as host:
        turns = [await host.conversation(queue).send("hi") for _ in range(3)]
    assert (all("(max_conversation_tokens)" in turn.error for turn in turns), len(host.model.requests)) == (True, 1)
