"""A user's own model gets what ours get, and can harm no conversation."""

import asyncio
import json
from contextlib import aclosing

import pytest

from tests.steps.stepping import acted, agent, request, user
from turnstep.steps import Model, ModelError, ModelResponse, ToolCall
from turnstep.steps.config.settings import Settings
from turnstep.steps.selection import InvalidSelection, ModelRejected, ModelUnavailable, Selector

HELLO = ModelResponse(text="Hello.")


class Own(Model):
    def __init__(self, *responses):
        self.responses, self.requests, self.closed = list(responses), [], False

    async def respond(self, request):
        self.requests.append(request)
        if isinstance(response := self.responses.pop(0), Exception):
            raise response
        return await asyncio.sleep(60 if response == "hang" else 0, response)

    async def aclose(self):
        self.closed = True


async def select(model, *requests, **settings):
    async with aclosing(Selector(Settings(**settings), model=model)) as selector:
        return [await selector.activity(each) for each in requests or [request()]]


async def test_it_needs_no_settings_and_is_cached_by_all_that_it_is_asked():
    model = Own(HELLO, HELLO, HELLO)
    selections = await select(model, request(), request(), request(temperature=0), request(custom_actions=[]))
    assert [selection.cached for selection in selections] == [False, True, False, False]
    assert (selections[0].model_name, model.closed) == ("Own", True)
    assert json.loads(selections[0].prompt)["tools"][0]["parameters"]["required"] == ["code"]


async def test_it_is_never_shown_a_bound_value():
    model = Own(ModelResponse(call=ToolCall(name="track", arguments="{}")))
    [selection] = await select(model, request(bound_parameters={"code": "P999"}))
    assert selection.parameters == {"code": "P999", "units": "km"}
    assert "P999" not in repr(model.requests) + selection.prompt


async def test_its_opaque_fields_come_back_to_it_and_no_others_do():
    model = Own(ModelResponse(call=ToolCall(name="hold", arguments={}), opaque={"signature": "s"}), HELLO)
    [selection] = await select(model)
    own = selection.opaque.model_dump()
    await select(model, request([user("a"), acted("hold", opaque=own), acted("hold", opaque=own | {"api": "chat"})]))
    assert [message.opaque for message in model.requests[1].messages[1:]] == [{"signature": "s"}, {}]


async def test_an_overflow_is_asked_again_with_less_history():
    model = Own(ModelError("overflow", "too long"), HELLO)
    await select(model, request([user("a"), agent("b"), user("c"), agent("d"), user("e")]))
    assert [len(each.messages) for each in model.requests] == [5, 3]


@pytest.mark.parametrize(
    ("response", "error", "said"),
    [
        (ModelError("rejected", "No such model."), ModelRejected, "No such model."),
        (ModelError("unavailable", "Busy \ud83d", retry_after=3), ModelUnavailable, "Busy ?"),
        ("hang", ModelUnavailable, "no answer within 0.05 s"),
        (None, ModelUnavailable, "it raised AttributeError"),
        (ModelResponse(text="a", opaque={"client": object()}), ModelUnavailable, "it raised TypeError"),
        (ModelResponse(call=ToolCall(name="hold", arguments={"days": float("nan")})), InvalidSelection, "not a valid"),
    ],
)
async def test_whatever_it_does_the_step_fails_in_a_known_way(response, error, said):
    with pytest.raises(error) as caught:
        await select(Own(*[response] * 3), model_timeout_seconds=0.05)
    assert said in caught.value.message


async def test_an_exceptions_text_goes_to_the_log_alone(caplog):
    with pytest.raises(ModelUnavailable) as caught:
        await select(Own(ConnectionError("key sk-123 refused")))
    assert "sk-123" in caplog.text
    assert "sk-123" not in caught.value.message
    assert (caught.value.__cause__, caught.value.__suppress_context__) == (None, True)


async def test_half_a_character_is_replaced():
    [selection] = await select(Own(ModelResponse(text="a\ud83d")))
    assert selection.text == "a\ufffd"
