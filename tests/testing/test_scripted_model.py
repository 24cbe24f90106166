import openai
import pytest

from turnstep.testing import ScriptedModel, call, say


def client_of(model):
    return openai.OpenAI(base_url=model.url, api_key="any", max_retries=0)


def test_the_typed_openai_client_reads_its_answers_in_order():
    with ScriptedModel([say("Hi.")]) as model, client_of(model) as client:
        model.script(call("find", tool="saw"))
        assert client.responses.create(model="m", input="a").output_text == "Hi."
        [made] = client.chat.completions.create(model="m", messages=[]).choices[0].message.tool_calls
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
