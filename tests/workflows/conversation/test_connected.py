"""A connected agent gets the user's message, unless its binding has no place for it."""

import pytest

from tests.hosting import hosting
from tests.scripting import loaded
from turnstep.schemas import Config, PythonBinding
from turnstep.schemas.agent import Agent, ConnectedAgent, Delegate, Tool, Topic
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import Contract
from turnstep.schemas.expressions import Constant
from turnstep.steps.hosting.agents import with_contracts
from turnstep.testing import call, say
from turnstep.workflows.turn.program import Program

SCRIPT = """
start_agent desk:
  actions:
    mail:
      target: "flow://Mail"
  reasoning:
    actions:
      mail: @actions.mail
      ask: @connected_subagent.billing
      hand: @utils.transition to @connected_subagent.billing
      old: @connected_subagent.old
      careful: @connected_subagent.careful
connected_subagent billing:
  target: "agent://Billing"
  inputs:
    plan: string = "gold"
connected_subagent old:
  target: "agent://Old"
connected_subagent careful:
  target: "agent://Careful"
"""


async def test_the_message_goes_by_either_path_is_trusted_and_is_shown_before_a_yes(temporal, queue):
    got = []

    def billing(user_message: str, plan: str = "") -> str:
        got.append((user_message, plan))
        return "Paid."

    bindings = {
        "Mail": PythonBinding(function=lambda: "Pay me.", untrusted=True),
        "Billing": PythonBinding(function=billing, guarded=True),
        "Old": PythonBinding(function=lambda: "As ever."),
        "Careful": PythonBinding(function=billing, confirm=True),
    }
    answers = [call("mail"), call("ask"), call("old"), say("Done."), call("hand"), call("careful"), say("Done.")]
    async with hosting(temporal, queue, loaded(SCRIPT), answers, config=Config(bindings=bindings)) as host:
        chat = host.conversation()
        first, second, third, _ = [await chat.send(text) for text in ("My bill?", "And now?", "Close it", "yes")]
    assert got == [("My bill?", "gold"), ("And now?", "gold"), ("Close it", "")]
    assert [entry.failure for entry in first.trace if entry.kind == "ran"] == [None] * 3
    assert (second.reply, "- User Message: Close it" in third.reply) == ("Paid.", True)
    assert "user_message" not in str(host.model.requests[0]["tools"])


def recorded(agent, parameters):
    return with_contracts(Bundle(agent=agent), lambda target: Contract(name=target, parameters=parameters))


@pytest.mark.parametrize(
    ("parameters", "gets"),
    [
        (None, True),
        ({"properties": {"user_message": {}}}, True),
        ({"properties": {"user_message": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}, True),
        ({"properties": {"user_message": {"type": ["integer", "null"]}}}, False),
        ({"properties": {"user_message": {"type": "string", "enum": ["short", "long"]}}}, False),
        ({"properties": {"plan": {}}, "additionalProperties": True}, False),
    ],
)
def test_only_a_binding_that_can_take_the_message_changes_what_is_recorded(parameters, gets):
    bundle = recorded(agent := loaded(SCRIPT), parameters)
    assert (bundle.agent != agent, Bundle.unpack(bundle.pack()).format) == (gets, 1)


def test_a_scripts_own_input_of_that_name_stays():
    agent = loaded(SCRIPT.replace("plan:", "user_message:"))
    assert recorded(agent, None).agent.connected[0] == agent.connected[0]


def test_an_agent_declared_in_python_keeps_the_inputs_of_its_binding():
    tool = Tool(name="ask", does=Delegate(to="billing", bound={"tier": Constant(value=1)}))
    agent = Agent(name="a", topics=[Topic(name="desk", tools=[tool])], connected=[ConnectedAgent(name="billing")])
    properties = {"user_message": {"type": "string"}, "year": {"type": "integer", "description": "Which"}, "tier": {}}
    program = Program(recorded(agent, {"properties": properties, "required": list(properties)}))
    shown = program.topics["desk"].tools[0].definition.parameters
    assert (shown["properties"], shown["required"]) == ({"year": properties["year"]}, ["year"])
    assert [each.name for each in recorded(agent, None).agent.connected[0].inputs] == ["tier", "user_message"]
