"""`turnstep serve`, started as docs/guides/serve-over-http.md says and called with its samples."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from turnstep.app.server.bodies import LONGEST_TOKEN_SECONDS
from turnstep.app.server.problems import STATUS
from turnstep.app.server.routes import CONVERSATION, api
from turnstep.app.server.visitors import limits, views
from turnstep.app.server.visitors import routes as visitor_routes
from turnstep.testing import ScriptedModel, call, say

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/guides/serve-over-http.md").read_text(encoding="utf-8")
VISITORS = (ROOT / "docs/guides/put-chat-on-your-site.md").read_text(encoding="utf-8")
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
                [sample] = re.findall(r"```sh\n(.*?)```", VISITORS, re.DOTALL)
                issued = subprocess.check_output(sample.replace("http://127.0.0.1:8000", url), shell=True, text=True)
            finally:
                server.terminate()
            assert ("Traceback" in server.stderr.read(), server.wait()) == (False, 0)
    turn = json.loads(sent)
    assert (turn["replies"], turn["variables"]["order_status"]) == (["Shipped."], "shipped")
    assert followed.startswith("event: turn\n")
    assert '{"token":"visitor.' in issued


def test_the_tables_hold_every_route_and_error():
    prefix = api.prefix + CONVERSATION
    routes = {(*each.methods, each.path.removeprefix(prefix)) for each in api.routes if each.path.startswith(prefix)}
    assert set(re.findall(r"^\| `(GET|POST|PUT|PATCH) ?(\S*)`", PAGE, re.MULTILINE)) == routes
    assert {kind: int(status) for status, kind in re.findall(r"^\| (\d{3}) \| `(\w+)`", PAGE, re.MULTILINE)} == STATUS


def test_the_visitors_tables_hold_every_route_field_and_limit():
    routes = {(*each.methods, each.path.removeprefix(api.prefix + CONVERSATION)) for each in visitor_routes.api.routes}
    assert set(re.findall(r"^\| `(GET|POST|PUT|PATCH) ?(\S*)`", VISITORS, re.MULTILINE)) == routes
    for view in (views.Conversation, views.Progress, views.Turn, views.Question):
        assert f"| {', '.join(f'`{name}`' for name in view.model_fields)} |" in VISITORS
    stated = re.findall(r"\| ([\d,]+)[a-z ]* \|$", VISITORS, re.MULTILINE)
    real = limits.MESSAGES_PER_MINUTE, limits.READS_PER_MINUTE, limits.OPEN_STREAMS, LONGEST_TOKEN_SECONDS
    assert stated == [f"{each:,}" for each in (*real, views.KEY_BYTES)]
