"""Three topics with Pydantic AI, by programmatic hand-off: an agent's output names the agent to run next."""

from pydantic import create_model
from pydantic_ai import Agent, ModelMessage, ToolOutput
from pydantic_ai.durable_exec.temporal import PydanticAIWorkflow, TemporalDurability
from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai.models.openai import OpenAIChatModel

    from benchmarks.cost.contenders.tools import INSTRUCTIONS
    from benchmarks.cost.contenders.topics import TOPICS

moves = {
    name: ToolOutput(create_model(name), name=f"transfer_to_{name}", description=topic.description)
    for name, topic in TOPICS.items()
}
agents = {
    name: Agent(
        OpenAIChatModel("loopback"),
        name=name,
        instructions=INSTRUCTIONS,
        tools=topic.tools,
        output_type=[str, *(move for other, move in moves.items() if other != name)],
        capabilities=[TemporalDurability()],
    )
    for name, topic in TOPICS.items()
}


@workflow.defn(name="Chat")
class TopicsChat(PydanticAIWorkflow):
    __pydantic_ai_agents__ = list(agents.values())

    @workflow.init
    def __init__(self, turns_kept: int, has_topics: bool) -> None:
        self.agent = next(iter(agents.values()))
        self.turns: list[list[ModelMessage]] = []
        self.turns_kept = turns_kept

    @workflow.run
    async def run(self, turns_kept: int, has_topics: bool) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def send(self, text: str) -> str:
        history = [message for turn in self.turns for message in turn]
        while not isinstance((result := await self.agent.run(text, message_history=history)).output, str):
            self.agent = agents[type(result.output).__name__]
        self.turns = [*self.turns, result.new_messages()][-self.turns_kept :]
        return result.output
