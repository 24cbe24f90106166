"""A conversation with the OpenAI Agents SDK, after the README of its Temporal integration."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from agents import Agent, Runner, TResponseInputItem
    from temporalio.openai_agents.workflow import activity_as_tool

    from benchmarks.cost.contenders.tools import INSTRUCTIONS, TOOLS
    from benchmarks.cost.contenders.topics import TOPICS


def agent_with(tools: list[Callable[..., Any]], name: str, description: str | None = None) -> Agent:
    activities = [activity_as_tool(tool, start_to_close_timeout=timedelta(seconds=10)) for tool in tools]
    return Agent(
        name=name, handoff_description=description, model="loopback", instructions=INSTRUCTIONS, tools=activities
    )


def first_of_three() -> Agent:
    agents = [agent_with(topic.tools, name, topic.description) for name, topic in TOPICS.items()]
    for agent in agents:
        agent.handoffs = [other for other in agents if other is not agent]
    return agents[0]


@workflow.defn
class Chat:
    @workflow.init
    def __init__(self, turns_kept: int | None, has_topics: bool = False) -> None:
        self.agent = first_of_three() if has_topics else agent_with(TOOLS, "orders")
        self.turns: list[list[TResponseInputItem]] = []
        self.turns_kept = turns_kept

    @workflow.run
    async def run(self, turns_kept: int | None, has_topics: bool = False) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def send(self, text: str) -> str:
        history = [item for turn in self.turns for item in turn]
        message: TResponseInputItem = {"role": "user", "content": [{"type": "input_text", "text": text}]}
        result = await Runner.run(self.agent, input=[*history, message])
        self.agent = result.last_agent
        self.turns.append(result.to_input_list()[len(history) :])
        if self.turns_kept:
            del self.turns[: -self.turns_kept]
        return result.final_output
