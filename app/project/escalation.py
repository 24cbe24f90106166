"""When a called agent escalates, staff must get the conversation that the user is in, which is the caller's.

Only a tool can escalate. So the caller gains a topic that has no other tool and cannot reply, and goes there.
"""

from collections.abc import Collection

from turnstep.schemas.agent import Agent, ConnectedAgent, Escalate, Tool, Topic, Variable
from turnstep.schemas.expressions import Constant, Reference
from turnstep.schemas.statements import Branch, If, Set, Statement, Transition

ESCALATED = "escalated"
"""The output that says so."""
TOPIC = "connected_agent_escalated"
_DESCRIPTION = "Hands the user to a person, as another agent has asked."


def can_escalate(agent: Agent) -> bool:
    return any(isinstance(tool.does, Escalate) for topic in agent.topics for tool in topic.tools or [])


def following_escalations(caller: Agent, targets: Collection[str]) -> Agent:
    if not any(each.target in targets for each in caller.connected):
        return caller
    tool = Tool(name="escalate", does=Escalate(), description=_DESCRIPTION)
    topic = Topic(name=TOPIC, description=_DESCRIPTION, instructions="Escalate now.", tools=[tool], router=True)
    go: list[Statement] = [Transition(to=TOPIC)]
    variables = caller.variables
    if not caller.reset_each_turn:  # After a hand-back its next turn begins here, and must not escalate again.
        variables = [*variables, Variable(name=TOPIC, type="boolean", default=False)]
        go.insert(0, Set(variable=TOPIC, value=Constant(value=True)))
        sent_here = Branch(
            condition=Reference(namespace="variables", name=TOPIC),
            body=[Set(variable=TOPIC, value=Constant(value=False))],
        )
        leave = Transition(to=caller.start or caller.topics[0].name)
        topic = topic.model_copy(update={"before": [If(branches=[sent_here], otherwise=[leave])]})
    connected = [_going(each, go) if each.target in targets else each for each in caller.connected]
    return caller.model_copy(update={"topics": [*caller.topics, topic], "connected": connected, "variables": variables})


def _going(connected: ConnectedAgent, go: list[Statement]) -> ConnectedAgent:
    escalated = Branch(condition=Reference(namespace="outputs", name=ESCALATED), body=go)
    after = If(branches=[escalated], otherwise=connected.after_response)
    return connected.model_copy(update={"after_response": [after]})
