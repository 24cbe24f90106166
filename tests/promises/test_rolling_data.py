"""What the first release and this checkout make of each other's data. `make rolling` runs it."""

import asyncio
import json
import os
import subprocess

import pytest
from temporalio.client import Client

from tests.promises.test_stored import replay
from tests.schemas.test_frozen import later_bundle
from tests.scripting import loaded
from tests.steps.cache.test_shared import PATIENT
from tests.steps.stepping import APIS, TRACKED, acted, agent, request, stepping, user
from tests.worker_process import worker_process, write_shop
from tests.workflows.turn.test_callbacks import GRADED, script
from turnstep.schemas import ActionEvent
from turnstep.schemas.bundle import Bundle
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

SELECT = """
import asyncio, json, sys
from turnstep.steps.settings import read_settings
from turnstep.steps.selection.selector import Selector
print(asyncio.run(Selector(read_settings()).activity(json.loads(sys.argv[1]))).prompt)
"""
VERIFIED = """
[bindings]
verify = { kind = "python", function = "shop_actions:look_up" }
look_up = { kind = "python", function = "shop_actions:look_up", requires = ["verify"] }
"""


@pytest.mark.parametrize("api", APIS)
async def test_an_answer_that_the_first_release_cached_is_found(released, valkey, api, tmp_path):
    history = [user("Hello"), agent("Hi."), user("Hold it"), acted("hold", module_id="depot"), user("Where is P123?")]
    async with stepping(api, [TRACKED], cache_url=valkey.url, cache_timeout_seconds=PATIENT) as step:
        cache = {"TURNSTEP_CACHE_URL": valkey.url, "TURNSTEP_CACHE_TIMEOUT_SECONDS": str(PATIENT)}
        command = [released, "-c", SELECT, json.dumps(request(history))]
        environment = os.environ | step.model.environment | cache
        prompt = await asyncio.to_thread(subprocess.check_output, command, cwd=tmp_path, env=environment, text=True)
        selection = await step(history=history)
    assert (selection.cached, selection.prompt) == (True, prompt.strip())


@pytest.mark.parametrize("old", [True, False])
async def test_a_given_call_from_another_module_meets_a_requirement_only_where_it_already_has(
    released, old, temporal, queue, tmp_path
):
    write_shop(tmp_path, VERIFIED)
    given = ActionEvent(module_id="mail", action_id="verify", smart_chain_binding_name="mail.verify")
    client = await Client.connect(temporal, plugins=[TurnstepPlugin()])
    with ScriptedModel([call("look_up", order_id="1")] * old + [say("Done.")], strict=not old) as model:
        environment = model.environment | {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue}
        async with worker_process(tmp_path, environment, **{"python": released} if old else {}):
            turn = await ConversationClient(client, queue, agent="shop", task_queue=queue, history=[given]).send("Hi")
    assert (turn.reply, "look_up" in turn.trace[1].offered) == ("Done.", old)
    await replay(await client.get_workflow_handle(queue).fetch_history())


@pytest.mark.parametrize(
    ("packed", "status"),
    [
        (lambda: later_bundle(hint="x"), 0),
        (lambda: later_bundle(approver="staff"), 1),
        (lambda: Bundle(agent=loaded(script(*GRADED[:2]))).pack(), 0),
        (lambda: Bundle(agent=loaded(script(*GRADED))).pack(), 1),
    ],
)
def test_the_first_release_refuses_an_agent_with_a_rule_that_it_does_not_know(released, packed, status, tmp_path):
    program = "import sys; from turnstep.schemas.bundle import Bundle; Bundle.unpack(sys.argv[1])"
    command = [released, "-c", program, packed()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "format" in done.stderr) == (status, bool(status))
