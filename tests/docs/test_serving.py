"""`turnstep serve`, started as docs/serving.md says and called with its samples."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from turnstep.app.server.problems import STATUS
from turnstep.app.server.routes import CONVERSATION, api
from turnstep.testing import ScriptedModel, call, say

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
TURNSTEP = Path(sys.executable).with_name("turnstep")


def test_the_samples_run_and_a_signal_stops_the_server_cleanly(temporal):
    command = [TURNSTEP, *re.search(r"\$ turnstep (.*)", PAGE)[1].split(), "--port", "0"]
    with ScriptedModel([call("orders"), call("get_order_status", order_id="ord_10000001"), say("Shipped.")]) as model:
        environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal}
        with subprocess.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(found[1] for line in server.stderr if (found := re.match(r"Chat at (\S+)/ ", line)))
                sent, followed = (
                    subprocess.check_output(sample.replace("http://127.0.0.1:8000", url), shell=True, text=True)
                    for sample in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
                )
            finally:
                server.terminate()
            assert ("Traceback" in server.stderr.read(), server.wait()) == (False, 0)
    turn = json.loads(sent)
    assert (turn["replies"], turn["variables"]["order_status"]) == (["Shipped."], "shipped")
    assert followed.startswith("event: turn\n")


def test_the_tables_hold_every_route_and_error():
    prefix = api.prefix + CONVERSATION
    routes = {(*each.methods, each.path.removeprefix(prefix)) for each in api.routes if each.path.startswith(prefix)}
    assert set(re.findall(r"^\| `(GET|POST|PUT|PATCH) ?(\S*)`", PAGE, re.MULTILINE)) == routes
    assert {kind: int(status) for status, kind in re.findall(r"^\| (\d{3}) \| `(\w+)`", PAGE, re.MULTILINE)} == STATUS
