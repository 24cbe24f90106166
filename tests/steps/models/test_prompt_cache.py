"""What a provider's prompt cache is told, and what it says that it served."""

import json

import pytest

from tests.steps.stepping import TRACKED, completion, error, request, stepping
from turnstep.schemas import Config, ModelSettings
from turnstep.steps.config.settings import Settings
from turnstep.steps.models.provider import Provider
from turnstep.steps.selection import Selector
from turnstep.testing import ScriptedModel, raw


async def ask(step, conversation_id, *answers, **options):
    step.model.script(*answers)
    return await step.selector.activity(request(**options) | {"conversation_id": conversation_id})


@pytest.mark.parametrize(
    ("settings", "takes"),
    [
        ({"api": "chat"}, True),
        ({"base_url": "https://shop.openai.azure.com/openai/v1"}, True),
        ({"base_url": "https://models.example/v1"}, False),
        ({"base_url": "https://models.example/v1", "prompt_cache_key": True}, True),
        ({"prompt_cache_key": False}, False),
    ],
)
def test_only_a_provider_that_is_known_to_take_a_key_gets_one_unasked(settings, takes):
    assert Provider.default(Settings(**settings)).takes_cache_key == takes


async def test_each_conversation_has_its_own_key_and_they_still_share_cached_answers():
    async with stepping("responses") as step:
        for conversation_id in (None, "ann@shop.example", "ann@shop.example", "other"):
            await ask(step, conversation_id, TRACKED, cache_variants=0)
        first, shared = await ask(step, "one", TRACKED), await ask(step, "two")
    none, ann, again, other, _ = (each.get("prompt_cache_key") for each in step.requests)
    assert (ann == again != other, none, "shop" in ann) == (True, None, False)
    assert (shared.cached, shared.prompt) == (True, first.prompt)
    assert "prompt_cache_key" not in json.loads(first.prompt)


async def test_a_model_that_refuses_the_key_is_not_sent_it_again():
    async with stepping(prompt_cache_key=True) as step:
        refusal = error(400, "Unrecognized request argument supplied: prompt_cache_key")
        await ask(step, "one", refusal, TRACKED, cache_variants=0)
        await ask(step, "one", TRACKED, cache_variants=0)
    assert ["prompt_cache_key" in each for each in step.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("said", "cached"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 600}}, 600),
        ({"prompt_cache_hit_tokens": 600}, 600),
        ({"prompt_tokens_details": None}, 0),
        ({"prompt_tokens_details": {"cached_tokens": 5000}}, 1000),
    ],
)
async def test_cached_tokens_are_counted_and_priced(said, cached):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, **said}
    table = ModelSettings(input_price=10, cached_input_price=1, output_price=100)
    with ScriptedModel([completion(content="Hello.", usage=usage)]) as model:
        selector = Selector(model.settings, config=Config(models={"priced": table}))
        spent = (await selector.activity(request(model_name="priced"))).usage
        await selector.aclose()
    assert (spent.cached_tokens, spent.cost) == (cached, ((1000 - cached) * 10 + cached + 1000) / 1e6)


async def test_the_responses_api_tells_of_cached_tokens_too():
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]}
    usage = {"input_tokens": 90, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 64}}
    async with stepping("responses") as step:
        assert (await step(raw(200, {"output": [message], "usage": usage}))).usage.cached_tokens == 64
