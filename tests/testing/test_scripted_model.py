import time

import openai
import pytest
from openai.types.chat import ChatCompletionMessage

from turnstep.testing import ScriptedModel, call, cut, delayed, raw, say, slowly, together


def client_of(model):
    return openai.OpenAI(base_url=model.url, api_key="any", max_retries=0)


def test_the_typed_openai_client_reads_its_answers_in_order():
    with ScriptedModel([say("Hi.")]) as model, client_of(model) as client:
        model.script(call("find", tool="saw"))
        assert client.responses.create(model="m", input="a").output_text == "Hi."
        asked = [{"role": "user", "content": "b"}]
        [made] = client.chat.completions.create(model="m", messages=asked).choices[0].message.tool_calls
        assert (made.function.name, made.function.arguments) == ("find", '{"tool": "saw"}')
        assert model.requests[0]["input"] == "a"


@pytest.mark.parametrize(
    ("answers", "cause"), [([], "no answer left"), (lambda body: body["absent"], "KeyError"), (["Hi."], "use say")]
)
def test_a_faulty_script_is_a_clear_error_that_is_not_retried(answers, cause):
    with (
        ScriptedModel(answers) as model,
        client_of(model) as client,
        pytest.raises(openai.BadRequestError, match=cause),
    ):
        client.responses.create(model="m", input="a")


def test_a_raw_body_may_hold_the_openai_packages_objects():
    body = {"choices": [{"message": ChatCompletionMessage(role="assistant", content="Hi.")}]}
    with ScriptedModel([raw(200, body)]) as model, client_of(model) as client:
        assert client.chat.completions.create(model="m", messages=[USER]).choices[0].message.content == "Hi."


USER, AGENT = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}
MADE = {"role": "assistant", "tool_calls": [{"id": "call00001", "function": {"name": "f", "arguments": "{}"}}]}
RESULT = {"role": "tool", "tool_call_id": "call00001", "content": "c"}


def taking(**properties):
    return [{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": properties}}}]


def test_what_a_strict_provider_would_refuse_is_refused_and_uses_no_answer():
    refused = {
        "does not begin": {"messages": [AGENT, USER]},
        "ends with the assistant": {"input": [USER, AGENT]},
        "do not alternate": {"messages": [USER, USER]},
        "without stream": {"messages": [USER], "stream_options": {"include_usage": True}},
        "blank": {"input": " "},
        "with no tool": {"messages": [USER, MADE, RESULT]},
        "no result": {"messages": [USER, MADE, USER], "tools": taking()},
        "no call before": {"messages": [USER, RESULT]},
        "straight after a result": {"messages": [USER, MADE, RESULT, USER], "tools": taking()},
        "a:b": {"messages": [USER], "tools": taking(inner={"properties": {"a:b": {}}})},
        "no items": {"messages": [USER], "tools": taking(list={"type": "array"})},
        "reasoning item": {"input": [{"type": "reasoning"}, USER]},
    }
    with ScriptedModel([say("Hi.")]) as model, client_of(model) as client:
        for reason, body in refused.items():
            with pytest.raises(openai.BadRequestError, match=reason):
                client.post("/any", cast_to=object, body=body)
        assert client.responses.create(model="m", input="a").output_text == "Hi."


def test_the_openai_clients_own_helpers_put_its_streams_together():
    both = together(call("find", tool="saw"), call("hold"))
    with ScriptedModel([say("It has shipped."), both] * 2) as model, client_of(model) as client:

        def completion():
            asked = {"model": "m", "messages": [USER], "stream_options": {"include_usage": True}}
            with client.chat.completions.stream(**asked) as stream:
                return stream.get_final_completion()

        said, made = completion(), completion().choices[0].message.tool_calls
        assert (said.choices[0].message.content, said.usage.total_tokens) == ("It has shipped.", 15)
        assert [each.function.arguments for each in made] == ['{"tool": "saw"}', "{}"]
        with client.responses.stream(model="m", input="a") as stream:
            texts = [event.snapshot for event in stream if event.type == "response.output_text.delta"]
        assert texts == ["It h", "It has s", "It has shipp", "It has shipped."]
        with client.responses.stream(model="m", input="a") as stream:
            assert [item.name for item in stream.get_final_response().output] == ["find", "hold"]


@pytest.mark.parametrize(
    "answer",
    [
        delayed(0.05, slowly(cut(say("It has shipped."), after=6), 0.05)),
        cut(slowly(delayed(0.05, say("It has shipped.")), 0.05), after=6),
    ],
)
def test_a_stream_can_be_late_and_slow_and_break(answer):
    with ScriptedModel([answer, answer]) as model, client_of(model) as client:
        began, pieces = time.monotonic(), []
        with pytest.raises(openai.APIConnectionError):
            for chunk in client.chat.completions.create(model="m", messages=[USER], stream=True):
                pieces.append(chunk.choices[0].delta.content)
        assert pieces == ["", "It h", "as"]
        with pytest.raises(openai.APIConnectionError):
            client.chat.completions.create(model="m", messages=[USER])
        assert time.monotonic() - began >= 0.2


def test_a_slow_answers_first_piece_does_not_wait():
    with (
        ScriptedModel([slowly(say("It has shipped."), 3600)]) as model,
        client_of(model) as client,
        client.responses.create(model="m", input="a", stream=True) as stream,
    ):
        assert next(event.delta for event in stream if event.type == "response.output_text.delta") == "It h"
