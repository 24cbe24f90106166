"""A conversation with the OpenAI Agents SDK, after the README of its Temporal integration."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from agents import Agent, Runner, TResponseInputItem
    from temporalio.openai_agents.workflow import activity_as_tool

    from benchmarks.cost.contenders.tools import INSTRUCTIONS, TOOLS


@workflow.defn
class Chat:
    @workflow.init
    def __init__(self, turns_kept: int | None) -> None:
        tools = [activity_as_tool(tool, start_to_close_timeout=timedelta(seconds=10)) for tool in TOOLS]
        self.agent = Agent(name="orders", model="loopback", instructions=INSTRUCTIONS, tools=tools)
        self.turns: list[list[TResponseInputItem]] = []
        self.turns_kept = turns_kept

    @workflow.run
    async def run(self, turns_kept: int | None) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def send(self, text: str) -> str:
        history = [item for turn in self.turns for item in turn]
        message: TResponseInputItem = {"role": "user", "content": [{"type": "input_text", "text": text}]}
        result = await Runner.run(self.agent, input=[*history, message])
        self.turns.append(result.to_input_list()[len(history) :])
        if self.turns_kept:
            del self.turns[: -self.turns_kept]
        return result.final_output
