import json

import pytest
from jsonschema import Draft202012Validator

from tests.steps.stepping import TRACKED, acted, completion, stepping, user
from turnstep.schemas.selection import ModelOptions
from turnstep.steps.json_schema.schema import compiled
from turnstep.steps.json_schema.simplify import simplified
from turnstep.steps.models.json_wording import BRIEF, PLAIN
from turnstep.steps.models.model import ModelRequest, ModelTool
from turnstep.steps.selection import InvalidSelection
from turnstep.testing import call, say


@pytest.fixture
async def step():
    async with stepping("json") as step:
        yield step


async def test_the_answer_is_held_to_one_branch_for_each_action_and_a_reply(step):
    await step(say("ok"))
    allows = Draft202012Validator(step.sent["response_format"]["json_schema"]["schema"]).is_valid
    assert allows({"reply": "Hi."})
    assert allows({"action": "hold", "parameters": {"days": 1}})
    assert not allows({"action": "track", "parameters": {"days": 1}})
    assert not allows({"action": "other", "parameters": {}})
    assert "tools" not in step.sent


def test_the_system_prompt_leaves_no_constraint_out():
    properties = {
        "code": {"type": "string", "description": "The parcel", "pattern": "^P"},
        "days": {"type": ["integer", "null"], "default": 1},
        "to": {"$ref": "#/$defs/Place"},
        "note": True,
    }
    schema = compiled({"properties": properties, "required": ["code"], "$defs": {"Place": {"enum": ["home"]}}})
    asked = ModelRequest("m", ModelOptions(), "", [], [ModelTool("hold", "Hold it.", ["keep it"], schema)], False)
    assert BRIEF.system_prompt(asked).splitlines()[1:8] == [
        "- hold: Hold it.",
        '  - code (string): The parcel {"pattern": "^P"}',
        '  - days (integer or null, optional): {"default": 1}',
        '  - to (any, optional): {"$ref": "#/$defs/Place"}',
        "  - note (any, optional)",
        '  Their schema also has: {"$defs": {"Place": {"enum": ["home"]}}}',
        "  Use it for messages such as: keep it",
    ]
    assert json.loads(PLAIN.system_prompt(asked).splitlines()[1]) == {
        "name": "hold",
        "description": "Hold it.",
        "parameters": schema.source,
        "use_it_for_messages_such_as": ["keep it"],
    }


LOOKED_UP = [user("a"), acted("track", "in transit", parameters={"code": "P123", "units": "km"})]


async def test_a_model_can_poll(step):
    assert (await step(TRACKED, history=LOOKED_UP)).action_id == "track"
    assert len(step.requests) == 1


async def test_what_the_grammar_leaves_out_is_still_checked(step):
    assert (await step(call("track", code="nope"), TRACKED)).repairs == 1
    assert "pattern" not in json.dumps(step.sent["response_format"])


async def test_a_result_comes_as_a_users_turn_and_roles_alternate(step):
    await step(say("ok"), history=[user("a"), acted("track", "in transit"), user("b")])
    assert [message["role"] for message in step.sent["messages"]] == ["system", "user", "assistant", "user"]
    assert "in transit" in step.sent["messages"][-1]["content"]


async def test_after_an_earlier_reply_the_model_is_reminded_of_its_actions(step):
    await step(say("ok"), history=[user("a")])
    assert step.sent["messages"][-1]["content"] == "a"
    await step(say("ok"), history=[user("a"), {"kind": "agent_message", "text": "Hello."}, user("b")])
    assert step.sent["messages"][-1]["content"] == "b\n\n(Run track or hold if it fits.)"


async def test_a_server_that_ignores_the_schema_is_coped_with(step):
    selection = await step(completion(content="Sure!"), completion(content='```json\n{"reply": "Hi."}\n```'))
    assert (selection.text, selection.repairs) == ("Hi.", 1)


async def test_the_cap_shortens_a_reply_but_ruins_a_call(step):
    with pytest.raises(InvalidSelection, match="max_tokens"):
        await step(completion("length", content='{"action": "track", "param'), max_tokens=5)
    assert (await step(completion("length", content='{"reply": "It is on'), max_tokens=5)).text == "It is on"


def test_a_simplified_schema_holds_nothing_that_a_grammar_compiler_refuses():
    node = {"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}}
    properties = {"head": {"$ref": "#/$defs/Node"}, "any": True, "pattern": {"type": "string", "maxLength": 99999}}
    simple = simplified(compiled({"properties": properties, "$defs": {"Node": node}}))
    assert "$ref" not in json.dumps(simple)
    assert (simple["properties"]["any"], simple["properties"]["pattern"]) == ({}, {"type": "string"})
    assert Draft202012Validator(simple).is_valid({"head": {"next": {"next": None}}})
    assert not Draft202012Validator(simple).is_valid({"head": 1})
