import json
import re

import pytest

from tests.steps.stepping import APIS, HOLD, TRACK, TRACKED, acted, custom, stepping, user
from turnstep.schemas import CustomAction
from turnstep.schemas.calls import Contract
from turnstep.steps.selection import InvalidRequest
from turnstep.testing import call, say

OWNED = custom("cancel", properties={"code": {"type": "string"}, "owner": {"type": "string"}}, required=["owner"])


class Worker:
    def offered(self):
        return [CustomAction(**custom("weather", "outdoors"))]

    def contract(self, target):
        name = target.removeprefix("flow://")
        return Contract(name=name, requires=["Verify"] if name == "Hold" else [])


def names(step):
    return [tool["function"]["name"] for tool in step.sent.get("tools", [])]


async def test_built_in_modules_are_offered_unless_left_out():
    async with stepping(registry=Worker()) as step:
        assert (await step(call("weather"), custom_actions=[])).module_id == "outdoors"
        await step(say("ok"), custom_actions=[TRACK], enabled_module_ids=["user_interactor"])
        assert names(step) == ["track"]
        await step(say("ok"), custom_actions=[], disabled_action_ids=["weather"])
        assert names(step) == []
        await step(call("weather"), custom_actions=[], enabled_module_ids=["outdoors"])
        assert step.sent["tool_choice"] == "required"


async def test_an_id_that_matches_nothing_is_logged(step, caplog):
    await step(say("ok"), disabled_action_ids=["hodl", "track"])
    assert "['hodl']" in caplog.text


async def test_awkward_ids_get_legal_distinct_and_stable_names(step):
    ids = [("m", "a.b"), ("m", "a b"), ("m", "a_b"), ("m", "x" * 99), ("m", "查"), ("m", "same"), ("n", "same")]
    actions = [custom(action_id, module_id) for module_id, action_id in ids]
    await step(say("ok"), custom_actions=actions)
    wire = names(step)
    assert len(set(wire)) == len(ids)
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in wire)
    assert wire[2] == "a_b"
    for name, (module_id, action_id) in zip(wire, ids, strict=True):
        history = [user("again"), acted(action_id, module_id=module_id)]
        selection = await step(call(name), custom_actions=actions[::-1], history=history)
        assert (selection.module_id, selection.action_id) == (module_id, action_id)
        assert step.sent["messages"][2]["tool_calls"][0]["function"]["name"] == name


async def test_a_past_call_is_not_passed_off_as_another_modules(step):
    await step(say("ok"), history=[user("a"), acted("track", module_id="letters")])
    assert step.sent["messages"][2]["tool_calls"][0]["function"]["name"] not in names(step)


@pytest.mark.parametrize("api", APIS)
async def test_a_bound_parameter_is_hidden_and_merged(step):
    history = [user("a"), acted("cancel", parameters={"owner": "acct-7"})]
    bound = {"owner": "acct-7", "unused": 1}
    selection = await step(call("cancel", code="c"), custom_actions=[OWNED], bound_parameters=bound, history=history)
    assert (selection.parameters, selection.bound) == ({"code": "c", "owner": "acct-7"}, ["owner"])
    assert not re.search("owner|acct-7", selection.prompt)


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/Input", "$defs": {"Input": OWNED["parameters"]}},
        {"allOf": [OWNED["parameters"]]},
        {**OWNED["parameters"], "additionalProperties": True},
    ],
)
async def test_the_model_cannot_set_a_bound_parameter_however_it_is_declared(step, schema):
    answers = call("cancel", owner="acct-1"), call("cancel", code="c")
    selection = await step(*answers, custom_actions=[{**OWNED, "parameters": schema}], bound_parameters={"owner": "me"})
    assert (selection.parameters, selection.repairs) == ({"code": "c", "owner": "me"}, 1)
    assert "owner" not in json.dumps(step.requests[0])


async def test_a_cached_answer_takes_each_callers_own_bound_values_and_binding(step):
    await step(call("cancel"), custom_actions=[OWNED], bound_parameters={"owner": "first"})
    second = await step(custom_actions=[{**OWNED, "smart_chain_binding_name": "B"}], bound_parameters={"owner": "next"})
    assert (second.cached, second.parameters, second.smart_chain_binding_name) == (True, {"owner": "next"}, "B")


async def test_a_bound_value_that_does_not_fit_is_the_callers_fault(step):
    with pytest.raises(InvalidRequest, match="bound_parameters do not fit cancel: owner"):
        await step(call("cancel"), custom_actions=[OWNED], bound_parameters={"owner": 7})


async def test_an_action_is_withheld_until_what_it_requires_has_succeeded(step):
    actions = [TRACK, {**HOLD, "requires": ["track"]}]
    selection = await step(call("hold"), TRACKED, custom_actions=actions)
    assert (selection.withheld, names(step)) == ({"hold": "track must succeed first"}, ["track"])
    assert "hold is not available now: track must succeed first" in step.sent["messages"][0]["content"]
    history = [acted("track"), user("hold it")]
    assert not (await step(call("hold"), custom_actions=actions, history=history, max_history_events=1)).withheld
    assert not (await step(call("hold"), custom_actions=actions, ledger={"succeeded": ["track"]})).withheld


async def test_a_bindings_own_requirement_counts_too():
    async with stepping(registry=Worker()) as step:
        assert (await step(say("ok"))).withheld == {"hold": "Verify must succeed first"}
        verified = acted("check", smart_chain_binding_name="flow://Verify")
        assert (await step(say("ok"), history=[user("a"), verified])).withheld == {}
        assert (await step(say("ok"), ledger={"succeeded": ["flow://Verify"]})).withheld == {}


async def test_an_action_whose_outcome_is_unknown_is_not_offered_again(step):
    lost = {"kind": "escalate", "message": "lost", "outcome_unknown": True}
    selection = await step(say("ok"), history=[user("a"), acted("keep", smart_chain_binding_name="Hold", failure=lost)])
    assert (list(selection.withheld), names(step)) == (["hold"], ["track"])
