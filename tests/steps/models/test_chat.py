import json
import re

import pytest

from tests.steps.stepping import TRACKED, acted, completion, error, stepping, tool_call, user
from turnstep.steps.selection import InvalidSelection
from turnstep.testing import say

SIGNATURE = {"google": {"thought_signature": "sig-1"}}


@pytest.fixture
async def step():
    async with stepping("chat") as step:
        yield step


async def test_settings_are_sent_when_set_even_to_zero(step):
    await step(say("ok"), temperature=0, max_tokens=7, reasoning_effort="none")
    assert (step.sent["temperature"], step.sent["max_tokens"], step.sent["reasoning_effort"]) == (0, 7, "none")


@pytest.mark.parametrize(
    ("answer", "parameters"),
    [
        (completion(tool_calls=[tool_call("hold", {"days": 2})]), {"days": 2}),
        (completion(tool_calls=[tool_call("hold", None)]), {}),
        (completion("unheard_of", tool_calls=[tool_call("hold", " ")], content="One moment."), {}),
        (completion("function_call", function_call={"name": "hold", "arguments": '{"days": null}'}), {}),
        (completion("length", tool_calls=[tool_call("hold", "{}"), tool_call("track", '{"co')]), {}),
        (completion(tool_calls=[tool_call("hold", "{}")], usage={"prompt_tokens": None}), {}),
    ],
)
async def test_each_servers_form_of_a_call_is_read(step, answer, parameters):
    selection = await step(answer)
    assert (selection.action_id, selection.parameters, selection.text) == ("hold", parameters, "")


@pytest.mark.parametrize(
    "answer",
    [
        completion(content=None, refusal="No."),
        completion(content="No.", tool_calls=[]),
        completion("length", content="No."),
        completion(content=[{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "No."}]),
    ],
)
async def test_each_servers_form_of_a_reply_is_read(step, answer):
    assert (await step(answer)).text == "No."


@pytest.mark.parametrize(
    "answer",
    [
        completion("length", tool_calls=[tool_call("hold", "")]),
        completion("length", content=""),
        completion("tool_calls", {"completion_tokens": 5}, tool_calls=[tool_call("hold", '{"da')]),
    ],
)
async def test_an_answer_that_the_cap_ruined_names_max_tokens(step, answer):
    with pytest.raises(InvalidSelection, match="max_tokens"):
        await step(answer, max_tokens=5)


@pytest.mark.parametrize("arguments", ['{"days": ', "[1]", '"{}"', '{"days": 1e999}', '{"a":' * 99 + "1" + "}" * 99])
async def test_arguments_that_did_not_parse_are_never_replayed(step, arguments):
    assert (await step(completion(tool_calls=[tool_call("hold", arguments)]), TRACKED)).repairs == 1
    assert [message["role"] for message in step.sent["messages"]] == ["system", "user", "assistant", "user"]
    assert "tool_calls" not in step.sent["messages"][2]


async def test_a_history_is_replayed_in_the_form_that_the_strictest_server_wants(step):
    await step(say("ok"), history=[user("a"), acted("track", None), acted("hold", ""), user("b")])
    messages = step.sent["messages"]
    assert [each["role"] for each in messages[2:]] == ["assistant", "tool", "assistant", "tool", "assistant", "user"]
    ids = [each["tool_calls"][0]["id"] for each in messages if "tool_calls" in each]
    assert ids == [each["tool_call_id"] for each in messages if each["role"] == "tool"]
    assert len({each for each in ids if re.fullmatch("[a-z0-9]{9}", each)}) == 2
    assert all(each["content"] or each["tool_calls"] for each in messages)


async def test_opaque_fields_go_back_only_to_the_model_that_made_them(step):
    answer = completion(tool_calls=[tool_call("hold", "{}", extra_content=SIGNATURE)], reasoning_content="thought-1")
    opaque = (await step(answer, model_name="gemini-x")).opaque.model_dump()
    history = [user("a"), acted("hold", opaque=opaque), acted("track")]
    await step(say("ok"), history=history, model_name="gemini-x")
    signed, unsigned = step.sent["messages"][2], step.sent["messages"][4]
    assert (signed["reasoning_content"], signed["tool_calls"][0]["extra_content"]) == ("thought-1", SIGNATURE)
    assert "skip_thought_signature_validator" in json.dumps(unsigned)
    assert not re.search("thought|sig-1", (await step(say("ok"), history=history)).prompt)


async def test_opaque_fields_that_are_refused_cannot_wedge_a_conversation(step):
    opaque = {"model_name": "scripted", "api": "chat", "fields": {"message": {"reasoning_content": "thought-1"}}}
    refusal = error(400, "property 'reasoning_content' is unsupported")
    await step(refusal, say("ok"), history=[user("a"), acted("hold", opaque=opaque)])
    assert ["thought-1" in json.dumps(body) for body in step.requests] == [True, False]
