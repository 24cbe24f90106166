from contextlib import asynccontextmanager

import pytest

from tests.acting import acting
from turnstep.schemas import PromptBinding
from turnstep.steps.selection import Selector
from turnstep.testing import ScriptedModel, call, raw, say


@asynccontextmanager
async def prompted(temporal, *answers, **terms):
    binding = PromptBinding(template="Sum up: {{ text }}", **terms)
    with ScriptedModel(answers) as model:
        selector = Selector(model.settings)
        async with acting(temporal, bindings={"Summarize": binding}, select=selector.select) as act:
            yield act, model
        await selector.aclose()


async def test_the_models_reply_is_the_result_and_inputs_stay_text(temporal):
    async with prompted(temporal, say("Short."), options={"temperature": 0.5}) as (act, model):
        outcome = await act("prompt://Summarize", {"text": "{{ 6 * 7 }}"}, outputs={"promptResponse": "string"})
        assert (await act("Summarize", {})).failure.message == "Invalid inputs: 'text' is undefined"
    assert outcome.result == {"promptResponse": "Short."}
    (request,) = model.requests
    assert request["messages"][-1]["content"] == "Sum up: {{ 6 * 7 }}"
    assert (request["temperature"], request.get("tools")) == (0.5, None)


async def test_typed_outputs_are_asked_for_and_repaired(temporal):
    answers = call("answer", mood="calm", score="high"), call("answer", mood="calm", score=4)
    async with prompted(temporal, *answers) as (act, _):
        outcome = await act("Summarize", {"text": "a"}, outputs={"mood": "string", "score": "integer"})
    assert outcome.result == {"mood": "calm", "score": 4}


@pytest.mark.parametrize(("status", "kind"), [(401, "escalate"), (429, "retry_later")])
async def test_a_providers_words_stay_with_the_operator(temporal, caplog, status, kind):
    refusal = raw(status, {"error": {"message": "org-17 is blocked"}}, {"retry-after": "100"})
    async with prompted(temporal, refusal) as (act, _):
        failure = (await act("Summarize", {"text": "a"})).failure
    assert (failure.kind, failure.outcome_unknown) == (kind, False)
    assert "org-17" not in failure.message
    assert "org-17" in caplog.text
