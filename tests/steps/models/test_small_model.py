import json
from math import log

import pytest
from jsonschema import Draft202012Validator

from tests.steps.stepping import TRACK, TRACKED, acted, agent, custom, stepping, user
from turnstep.testing import call, raw, say


@pytest.fixture
async def step():
    async with stepping("json", min_fit=0.75) as step:
        yield step


def verdict(said="Yes", **chances):
    likeliest = [{"token": token, "logprob": log(chance)} for token, chance in chances.items()]
    logprobs = {"content": [{"token": said, "top_logprobs": likeliest}]} if chances else None
    choice = {"message": {"content": said}, "finish_reason": "length", "logprobs": logprobs}
    return raw(200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 1}})


@pytest.mark.parametrize("sure", [verdict(Yes=0.4, No=0.1, Maybe=0.5), verdict(Yes=0.9), verdict("Yes")])
async def test_a_call_stands_if_the_model_is_sure_of_it(step, sure):
    selection = await step(TRACKED, sure, history=[agent("Welcome."), user("Where is P123?")])
    assert (selection.action_id, selection.usage.input_tokens) == ("track", 110)
    assert json.loads(selection.prompt) == step.requests[0]
    asked = step.sent["messages"][-1]["content"]
    assert "Where is P123?" in asked and "Does track." in asked


@pytest.mark.parametrize("unsure", [verdict(Yes=0.7, No=0.3), verdict("No", No=0.9), verdict("No")])
async def test_a_doubtful_call_gives_way_to_a_reply(step, unsure):
    selection = await step(TRACKED, unsure, say("I cannot."))
    assert (selection.text, selection.repairs, selection.usage.input_tokens) == ("I cannot.", 0, 120)
    assert "Does track." not in selection.prompt


@pytest.mark.parametrize(
    "details",
    [
        {"history": [user("Where is my parcel?"), agent("Which?"), user("P123")]},
        {"history": [user("Hold and track P123"), acted("hold", module_id="depot")]},
        {"disabled_action_ids": ["send_message"]},
    ],
)
async def test_only_an_opening_call_that_could_be_a_reply_is_checked(step, details):
    assert (await step(TRACKED, **details)).action_id == "track"
    assert len(step.requests) == 1


async def test_an_action_without_parameters_is_not_checked(step):
    assert (await step(call("billing"), custom_actions=[TRACK, custom("billing")])).action_id == "billing"
    assert len(step.requests) == 1


LOOKED_UP = [user("a"), acted("track", "in transit", parameters={"code": "P123", "units": "km"})]


@pytest.mark.parametrize("again", [TRACKED, call("track", code="P123", units="km")])
async def test_the_call_that_has_just_run_gives_way_to_a_reply(step, again):
    selection = await step(again, say("In transit."), history=LOOKED_UP)
    assert (selection.text, selection.repairs, selection.usage.input_tokens) == ("In transit.", 0, 20)
    allows = Draft202012Validator(step.sent["response_format"]["json_schema"]["schema"]).is_valid
    assert allows({"reply": "Hi."}) and not allows({"action": "track", "parameters": {"code": "P123"}})
    assert json.loads(selection.prompt) == step.sent


async def test_other_values_or_a_new_message_make_a_call_a_new_one(step):
    assert (await step(call("track", code="P124"), history=LOOKED_UP)).action_id == "track"
    assert (await step(TRACKED, history=[*LOOKED_UP, user("And now?")])).action_id == "track"


@pytest.mark.parametrize(("min_fit", "told"), [(0, True), (None, False)])
async def test_only_a_threshold_of_zero_leaves_the_fit_to_the_model(min_fit, told):
    async with stepping("json", min_fit=min_fit) as step:
        selection = await step(TRACKED, history=LOOKED_UP)
    system, *_, called, _ = (message["content"] for message in step.sent["messages"])
    assert (selection.action_id, "If no tool fits" in system, len(step.requests)) == ("track", told, 1)
    Draft202012Validator(step.sent["response_format"]["json_schema"]["schema"]).validate(json.loads(called))
