from benchmarks.faults.history import History, read_history
from tests.hosting import hosting
from turnstep.schemas import Agent, Topic
from turnstep.testing import say

AGENT = Agent(name="shop", start="desk", topics=[Topic(name="desk", instructions="Be brief. " * 50)])


async def test_a_lean_conversations_results_are_read_whole_over_all_its_runs(temporal, queue):
    async with hosting(temporal, queue, AGENT, lambda _: say("Right."), lean=True, max_turns_per_run=3) as host:
        chat = host.conversation()
        turns = [await chat.send(f"Message {number}") for number in range(5)]
        history = await read_history(host.client, chat.id)
        assert (history.runs, history.results) == (2, turns)
        assert history.accepted == [turn.message_id for turn in turns]
        assert await read_history(host.client, "nobody") == History()
