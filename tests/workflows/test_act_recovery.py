import asyncio
import os
import sys

from temporalio.client import Client
from temporalio.worker import Worker

from tests.acting import Endpoint
from tests.workflows import action_loop
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

AGENT = """
from turnstep.schemas import Action, Agent, Topic

actions = [Action(name=name, target=name) for name in ("look_up", "refund", "refund_once")]
agent = Agent(name="desk", start="desk", topics=[Topic(name="desk", actions=actions)])
"""
CONFIG = """
agents = ["recovering_agent:agent"]
bindings.look_up = {{ kind = "http", url = "{0.url}" }}
bindings.refund = {{ kind = "http", url = "{1.url}", timeout = 600 }}
bindings.refund_once = {{ kind = "http", url = "{2.url}", timeout = 600, attempts = 1 }}
"""


def pick(request):
    """Look the order up, call the action that the user named, then say what came of it."""
    said = next(message["content"] for message in request["messages"] if message["role"] == "user")
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    return say(results[-1]) if len(results) == 2 else call(said if results else "look_up")


async def test_another_worker_finishes_the_turns_of_one_that_is_killed_in_an_action(temporal, queue, tmp_path):
    async with Endpoint() as orders, Endpoint("hang", (200, {"refund": "re_1"})) as retried, Endpoint("hang") as once:
        (tmp_path / "recovering_agent.py").write_text(AGENT)
        (tmp_path / "turnstep.toml").write_text(CONFIG.format(orders, retried, once))
        with ScriptedModel(pick) as model:
            plugin = TurnstepPlugin(config=tmp_path / "turnstep.toml", settings=model.settings)
            client = await Client.connect(temporal, plugins=[plugin])
            doomed = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",
                action_loop.__file__,
                temporal,
                queue,
                cwd=tmp_path,
                env=os.environ | model.environment,
            )
            try:
                turns = asyncio.gather(
                    *(
                        ConversationClient(client, f"{queue}-{name}", agent="desk", task_queue=queue).send(name)
                        for name in ("refund", "refund_once")
                    )
                )
                await asyncio.gather(retried.asked.wait(), once.asked.wait())
            finally:
                doomed.kill()
                await doomed.wait()
            async with Worker(client, task_queue=queue):
                with_retries, without = await turns
    assert len(orders.requests) == 2, "a finished action ran again"
    assert "re_1" in with_retries.reply
    assert retried.keys == [retried.keys[0]] * 2
    assert "outcome is unknown" in without.reply
    assert len(once.requests) == 1
