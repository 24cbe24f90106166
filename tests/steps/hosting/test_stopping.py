"""A write survives a clean stop."""

import asyncio
import signal

import httpx2
import pytest

from tests.hosting import hosting
from tests.polling import until
from tests.worker_process import worker_process, write_shop
from turnstep.schemas import Action, Agent, Topic
from turnstep.steps import action
from turnstep.testing import ScriptedModel, call, say

SERVE = ("-c", "from turnstep.app.cli import cli; cli()", "serve", "shop.agent", "--port", "0")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
async def test_a_confirmed_action_runs_once_though_serve_is_stopped_while_it_runs(temporal, queue, tmp_path, stop):
    write_shop(tmp_path, '[bindings.look_up]\nkind = "python"\nfunction = "shop_actions:look_up"\nconfirm = true')
    (hold := tmp_path / "hold").touch()

    async def post(server, text, wait):
        line = await until(lambda: next((line for line in server.lines if line.startswith("Chat at")), None))
        url = f"{line.split()[2]}v1/conversations/{queue}/messages?wait={wait}"
        async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
            return (await http.post(url, json={"text": text}, headers={"Idempotency-Key": text})).json()

    with ScriptedModel([call("look_up", order_id="1"), say("Done."), say("Done.")]) as model:
        environment = model.environment | {"TEMPORAL_ADDRESS": temporal}
        async with worker_process(tmp_path, environment, SERVE) as server:
            await post(server, "Order", wait=True)
            await post(server, "yes", wait=False)
            await until((tmp_path / "ledger").exists)
            server.process.send_signal(stop)
            await until(lambda: any("a running action gets 120 s" in line for line in server.lines))
            hold.unlink()
            await server.exit_status()
        async with worker_process(tmp_path, environment, SERVE) as server:
            turn = await post(server, "yes", wait=True)
    assert (turn["replies"], turn["trace"][0]["outputs"]) == (["Done."], "shipped")
    assert (tmp_path / "ledger").read_text() == "1\n"


async def test_an_action_that_outlasts_the_grace_is_cancelled_and_the_trace_has_both_attempts(temporal, queue):
    started = []

    @action
    async def pay() -> str:
        started.append(True)
        await asyncio.sleep(100 * (len(started) == 1))
        return "Paid."

    agent = Agent(name="a", start="t", topics=[Topic(name="t", actions=[Action(name="pay")])])
    async with hosting(
        temporal, queue, agent, [call("pay")], actions=[pay], worker_settings={"drain_seconds": 0.2}
    ) as h:
        pending = await h.conversation().submit("Pay")
        await until(lambda: started)
    async with hosting(temporal, queue, agent, [say("Done.")], actions=[pay]):
        lost, made = (await pending.result()).trace[2].attempts
    assert (lost.message, made) == ("pay did not answer in time.", None)
