"""A worker in the test's own process, serving one agent to a scripted model."""

import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.worker import Worker

from turnstep.schemas.config import AgentSettings, Config
from turnstep.testing import ScriptedModel
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation.transcript import histories


@dataclass
class Host:
    client: Client
    queue: str
    agent: str
    model: ScriptedModel

    def conversation(self, conversation_id=None, **start):
        start = {"agent": self.agent, "task_queue": self.queue} | start
        return ConversationClient(self.client, conversation_id or f"test-{uuid.uuid4()}", **start)

    async def runs(self, conversation):
        return await histories(self.client, conversation.id)


@asynccontextmanager
async def hosting(
    address,
    queue,
    agent,
    answers=(),
    *,
    actions=(),
    workflows=(),
    config=None,
    worker_settings=None,
    converter=None,
    **settings,
):
    """`settings` are the agent's, as in its table of the configuration."""
    table = {agent.name: AgentSettings(**{"cache_variants": 0} | settings)}
    with ScriptedModel(answers) as model:
        plugin = TurnstepPlugin(
            agents=[agent],
            modules={"test": actions} if actions else None,
            config=(config or Config()).model_copy(update={"agent": table}),
            settings=model.settings.model_copy(update=worker_settings),
        )
        client = await Client.connect(address, plugins=[plugin], data_converter=converter or DataConverter.default)
        async with Worker(client, task_queue=queue, workflows=workflows):
            yield Host(client, queue, agent.name, model)
