"""`turnstep serve`, started as its guides say and called with their samples, and their tables against the code."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from turnstep.app.server.bodies import LONGEST_TOKEN_SECONDS
from turnstep.app.server.problems import STATUS
from turnstep.app.server.routes import CONVERSATION, api
from turnstep.app.server.visitors import limits, views
from turnstep.app.server.visitors import routes as visitor_routes
from turnstep.testing import ScriptedModel, call, say

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/guides/serve-over-http.md").read_text(encoding="utf-8")
VISITORS = (ROOT / "docs/guides/put-chat-on-your-site.md").read_text(encoding="utf-8")
AG_UI = (ROOT / "docs/guides/connect-an-ag-ui-front-end.md").read_text(encoding="utf-8")
TURNSTEP = Path(sys.executable).with_name("turnstep")
DOCUMENTED_URL = "http://127.0.0.1:8000"


@contextmanager
def served(page, folder, temporal, answers):
    """The address of the page's own `turnstep serve`, which a signal must then stop cleanly."""
    command = [TURNSTEP, *re.search(r"\$ turnstep (serve .*)", page)[1].split(), "--port", "0"]
    with ScriptedModel(answers) as model:
        environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal}
        with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                yield next(found[1] for line in server.stderr if (found := re.match(r"Chat at (\S+)/ ", line)))
            finally:
                server.terminate()
            assert ("Traceback" in server.stderr.read(), server.wait()) == (False, 0)


def test_the_samples_run_and_the_tables_hold_every_route(temporal, tmp_path):
    folder = re.search(r"\$ turnstep init (\w+) && cd \1\n", PAGE)[1]
    subprocess.run([TURNSTEP, "init", folder], cwd=tmp_path, check=True)
    answers = [call("tickets"), call("get_ticket", ticket_id="T-101"), say("It ships tomorrow.")]
    with served(PAGE, tmp_path / folder, temporal, answers) as url, httpx2.Client(trust_env=False) as http:
        sent, followed, issued = (
            subprocess.check_output(sample.replace(DOCUMENTED_URL, url), shell=True, text=True)
            for sample in re.findall(r"```sh\n(.*?)```", PAGE + VISITORS, re.DOTALL)
        )
        captured = http.get(url + re.search(r"`GET (/v1/\S+/test-case)`", PAGE)[1], timeout=60).json()
        paths = http.get(f"{url}/openapi.json").json()["paths"]
    turn = json.loads(sent)
    assert (turn["replies"], turn["variables"]) == (["It ships tomorrow."], {"last_ticket_status": "in progress"})
    assert followed.startswith("event: turn\n")
    assert '{"token":"visitor.' in issued
    assert "expectedTopic: tickets" in captured["spec"]

    prefix = api.prefix + CONVERSATION
    routes = {(method.upper(), path.removeprefix(prefix)) for path, methods in paths.items() for method in methods}
    assert set(re.findall(r"^\| `(GET|POST|PUT|PATCH) ?(\S*)`", PAGE, re.MULTILINE)) == routes


def test_the_ag_ui_sample_confirms_a_return(temporal, tmp_path):
    if not (shutil.which("node") and (ROOT / ".venv-node/ready").exists()):
        pytest.skip("needs Node and @ag-ui/client; install npm, and run `make .venv-node/ready`")
    (tmp_path / "node_modules").symlink_to(ROOT / ".venv-node/node_modules")
    [sample] = re.findall(r"```js\n(.*?)```", AG_UI, re.DOTALL)
    answers = [call("returns"), call("start_return", order_id="ord_10000003"), say("Your return is open.")]
    with served(AG_UI, ROOT, temporal, answers) as url:
        (tmp_path / "return.mjs").write_text(sample.replace(DOCUMENTED_URL, url))
        question, reply = subprocess.check_output(["node", "return.mjs"], cwd=tmp_path, text=True).splitlines()
    assert question.startswith("Shall I open a return for the backpack")
    assert reply == "Your return is open."


def test_the_table_holds_every_error():
    assert {kind: int(status) for status, kind in re.findall(r"^\| (\d{3}) \| `(\w+)`", PAGE, re.MULTILINE)} == STATUS


def test_the_visitors_tables_hold_every_route_field_and_limit():
    routes = {(*each.methods, each.path.removeprefix(api.prefix + CONVERSATION)) for each in visitor_routes.api.routes}
    assert set(re.findall(r"^\| `(GET|POST|PUT|PATCH) ?(\S*)`", VISITORS, re.MULTILINE)) == routes
    for view in (views.Conversation, views.Progress, views.Turn, views.Question):
        assert f"| {', '.join(f'`{name}`' for name in view.model_fields)} |" in VISITORS
    stated = re.findall(r"\| ([\d,]+)[a-z ]* \|$", VISITORS, re.MULTILINE)
    real = limits.MESSAGES_PER_MINUTE, limits.READS_PER_MINUTE, limits.OPEN_STREAMS, LONGEST_TOKEN_SECONDS
    assert stated == [f"{each:,}" for each in (*real, views.KEY_BYTES)]
