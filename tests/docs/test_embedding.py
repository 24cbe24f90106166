"""docs/guides/embed-the-step.md tells all that the plugin changes in a user's worker."""

from pathlib import Path

from temporalio.client import Client
from temporalio.worker import Worker

from turnstep.schemas import Agent, Topic
from turnstep.steps.config.settings import Settings
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import Conversation

PAGE = (Path(__file__).parents[2] / "docs/guides/embed-the-step.md").read_text(encoding="utf-8")
ADDED_TO = {"activities", "client", "interceptors", "plugins", "task_queue", "workflows"}


async def test_every_worker_option_that_the_plugin_changes_is_on_the_page(temporal, queue):
    plugin = TurnstepPlugin(agents=[Agent(name="desk", topics=[Topic(name="desk")])], settings=Settings())
    ours = Worker(await Client.connect(temporal, plugins=[plugin]), task_queue=queue)
    usual = Worker(await Client.connect(temporal), task_queue=f"{queue}-usual", workflows=[Conversation])
    async with ours, usual:
        changed = ours.config(active_config=True)
        options = {name for name, value in usual.config(active_config=True).items() if changed[name] != value}
    assert "max_heartbeat_throttle_interval" in options
    assert [name for name in sorted(options - ADDED_TO) if f"`{name}`" not in PAGE] == []
