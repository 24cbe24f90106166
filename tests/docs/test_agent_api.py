"""docs/guides/keep-an-agentforce-client.md: its sample against a server, and its tables against the code."""

import asyncio
import re
from pathlib import Path

from tests.app.server.agent_api.shop import shop
from turnstep.app.server.agent_api import oauth, routes
from turnstep.app.server.agent_api.errors import ERRORS

PAGE = (Path(__file__).parents[2] / "docs/guides/keep-an-agentforce-client.md").read_text(encoding="utf-8")


async def test_the_sample_holds_a_conversation(temporal, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    [sample] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    async with shop(temporal) as site:
        sample = sample.replace("http://127.0.0.1:8000", site.url).replace("/helpdesk/", "/Shop/")
        await asyncio.to_thread(exec, sample, {})
    assert capsys.readouterr().out == "re What is happening with ticket T-101?\n"


def test_the_tables_hold_every_route_and_error():
    every = [*oauth.api.routes, *routes.api.routes]
    real = {(*each.methods, each.path.removeprefix(routes.api.prefix)) for each in every}
    assert set(re.findall(r"^\| `(POST|DELETE) (\S*)`", PAGE, re.MULTILINE)) == real
    stated = re.findall(r"^\| (\d{3}) \| `(\w+)`", PAGE, re.MULTILINE)
    assert {(int(status), name) for status, name in stated} == set(ERRORS.values())
