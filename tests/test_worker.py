import pytest
from temporalio import workflow
from temporalio.client import Client

from turnstep.schemas import Agent, Topic
from turnstep.schemas.config import AgentSettings, Config
from turnstep.steps.config.settings import Settings
from turnstep.worker import TurnstepPlugin


@workflow.defn
class Own:
    @workflow.run
    async def run(self) -> None: ...


@pytest.mark.parametrize(
    ("lean", "options", "limit"),
    [
        (False, {}, 10),
        (False, {"max_concurrent_workflow_tasks": 50}, 50),
        (False, {"workflows": [Own]}, None),
        (True, {}, None),
    ],
)
async def test_a_worker_replays_few_conversations_at_once_unless_its_tasks_may_wait(temporal, lean, options, limit):
    plugin = TurnstepPlugin(
        agents=[Agent(name="desk", topics=[Topic(name="desk")])],
        config=Config(agent={"desk": AgentSettings(lean=lean)}),
        settings=Settings(),
    )
    config = plugin.configure_worker({"client": await Client.connect(temporal), "task_queue": "turnstep", **options})
    assert config.get("max_concurrent_workflow_tasks") == limit
