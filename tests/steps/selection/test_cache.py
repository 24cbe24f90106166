import asyncio
import json
import threading

import pytest

from tests.steps.stepping import APIS, TRACK, TRACKED, error, stepping, user
from turnstep.steps.selection import InvalidSelection, ModelRejected
from turnstep.testing import call, say


@pytest.mark.parametrize("api", APIS)
async def test_an_identical_request_is_answered_from_the_cache(step):
    first, second = await step(call("nothing"), TRACKED), await step()
    assert (first.cached, second.cached, second.usage.input_tokens) == (False, True, 0)
    assert (second.parameters, json.loads(second.prompt)) == (first.parameters, step.sent)


async def test_the_model_is_called_until_enough_variants_are_kept(step):
    step.model.script(say("a"), say("b"), say("c"))
    texts = [(await step(cache_variants=3)).text for _ in range(80)]
    assert (len(step.requests), set(texts[3:])) == (3, {"a", "b", "c"})


async def test_zero_variants_neither_read_nor_write(step):
    texts = [(await step(say(text), cache_variants=count)).text for text, count in (("a", 0), ("b", 1), ("c", 0))]
    assert texts == ["a", "b", "c"]


@pytest.mark.parametrize("api", APIS)
async def test_any_change_to_what_is_sent_is_another_request(step):
    changes = [
        {},
        {"model_name": "other"},
        {"temperature": 0},
        {"max_tokens": 9},
        {"reasoning_effort": "low"},
        {"template": "Other."},
        {"history": [user("Other.")]},
        {"custom_actions": [TRACK]},
        {"disabled_action_ids": ["send_message"]},
    ]
    assert not any([(await step(TRACKED, **change)).cached for change in changes])


async def test_a_failure_is_not_kept(step):
    with pytest.raises(InvalidSelection):
        await step(*[say("")] * 3)
    assert (await step(say("fine"))).text == "fine"


class Gate:
    """A model that answers only once it is opened."""

    def __init__(self, answer):
        self.answer, self.asked, self.opened = answer, threading.Event(), threading.Event()

    def __call__(self, _request):
        self.asked.set()
        self.opened.wait(60)
        return self.answer


async def test_a_cancelled_caller_leaves_the_shared_call_to_the_others():
    gate = Gate(say("once"))
    async with stepping(answers=gate) as step:
        first, *others = [asyncio.create_task(step()) for _ in range(5)]
        await asyncio.to_thread(gate.asked.wait)
        first.cancel()
        await asyncio.wait([first])
        gate.opened.set()
        assert [selection.text for selection in await asyncio.gather(*others)] == ["once"] * 4
        assert (first.cancelled(), len(step.requests)) == (True, 1)


async def test_all_who_share_a_call_get_its_failure(step):
    step.model.script(error(401))
    results = await asyncio.gather(step(), step(), return_exceptions=True)
    assert ([type(result) for result in results], len(step.requests)) == ([ModelRejected] * 2, 1)
