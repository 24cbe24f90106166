"""A conversation with Pydantic AI, made durable by its `TemporalDurability` capability."""

from pydantic_ai import Agent, ModelMessage
from pydantic_ai.durable_exec.temporal import PydanticAIWorkflow, TemporalDurability
from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai.models.openai import OpenAIChatModel

    from benchmarks.cost.contenders.tools import INSTRUCTIONS, TOOLS

agent = Agent(
    OpenAIChatModel("loopback"),
    name="orders",
    instructions=INSTRUCTIONS,
    tools=TOOLS,
    capabilities=[TemporalDurability()],
)


@workflow.defn
class Chat(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [agent]

    @workflow.init
    def __init__(self, turns_kept: int | None) -> None:
        self.turns: list[list[ModelMessage]] = []
        self.turns_kept = turns_kept

    @workflow.run
    async def run(self, turns_kept: int | None) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def send(self, text: str) -> str:
        result = await agent.run(text, message_history=[message for turn in self.turns for message in turn])
        self.turns.append(result.new_messages())
        if self.turns_kept:
            del self.turns[: -self.turns_kept]
        return result.output
