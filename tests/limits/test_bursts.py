"""A burst of messages waits in the client, where it cannot stall the conversation."""

import asyncio
from collections import Counter
from itertools import islice

from tests.limits.depot import depot
from turnstep.workflows.conversation import pacing
from turnstep.workflows.conversation.delivery import Delivery


async def test_clients_of_one_process_together_keep_nine_updates_in_flight(temporal, queue, monkeypatch):
    attempt, seen = Delivery._attempt, Counter()

    async def counted(*arguments):
        seen["now"] += 1
        seen["most"] = max(seen["most"], seen["now"])
        try:
            return await attempt(*arguments)
        finally:
            seen["now"] -= 1

    monkeypatch.setattr(Delivery, "_attempt", counted)
    async with depot(temporal, queue) as host:
        await host.conversation(queue).send("person")
        turns = await asyncio.gather(*(host.conversation(queue).send("hello") for _ in range(60)))
    assert (seen["most"], sorted(turn.number for turn in turns)) == (9, list(range(2, 62)))
    assert not pacing._places


def test_one_who_is_turned_away_waits_longer_each_time_up_to_a_limit():
    pauses = list(islice(pacing.pauses(), 20))
    assert pauses[:7] == sorted(pauses[:7])
    assert pauses[0] <= 0.05 and 2 <= min(pauses[7:]) <= max(pauses) <= 4
