"""The examples of the two guides to actions, as one project that is really run."""

import asyncio
import json
import os
import re
import shutil
import sys
from pathlib import Path

from temporalio import activity, workflow

from tests import forks
from tests.acting import Endpoint, acting, call_of, configured
from tests.steps.actions.kinds import stock_server
from turnstep.steps.selection import Selector
from turnstep.testing import ScriptedModel, call, say

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join(
    (DOCS / name).read_text(encoding="utf-8")
    for name in ("guides/call-your-systems.md", "guides/write-actions-in-python.md")
)
ORDER = {"order": {"state": "IN_TRANSIT", "eta": "2025-08-30", "carrier": "DHL", "track": "ABC123"}}
TRACKED = {"status": "shipped", "carrier": "DHL", "tracking_number": "ABC123", "eta_date": "2025-08-30"}
CALLS = {
    "orders.find_order": ({"order_id": "ord_1"}, {"total": "40.00"}),
    "orders.refund": ({"order_id": "ord_1"}, "Refunded."),
    "IssueRefund": ({"order_id": "ord_1"}, "Refunded."),
    "TrackOrder": ({"order_id": "ord_1"}, TRACKED),
    "OpenTicket": ({"order_id": "ord_1", "text": "It is late."}, ORDER),
    "ReviewClaim": ({"claim": "c1"}, "c1 is approved"),
    "GetProduct": ({"sku": "Widget Pro"}, {"product_name": "Widget Pro", "product_price": 199.0, "in_stock": True}),
    "stock.level": ({"sku": "X"}, {"sku": "X", "count": 3, "supplier": "unmapped-supplier", "token": ""}),
    "Summarize": ({"ticket": "It is late."}, "A late order."),
}


def blocks(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


@workflow.defn
class ReviewClaim:
    @workflow.run
    async def run(self, inputs: dict) -> dict:
        return {"text": f"{inputs['claim']} is approved"}


@activity.defn(name="LookUpProduct")
async def look_up_product(sku: str) -> dict:
    return {"name": sku, "price": "199.00", "availability": "in_stock"}


async def test_every_binding_on_the_page_runs(temporal, tmp_path, monkeypatch):
    (tmp_path / "shop_actions.py").write_text(blocks("python"))
    shutil.copy(stock_server.__file__, tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("SHOP_TOKEN", "token")
    with ScriptedModel([say("A late order.")]) as model:
        selector = Selector(model.settings)
        async with Endpoint((200, ORDER)) as shop:
            monkeypatch.setenv("SHOP_URL", shop.url)
            async with (
                acting(temporal, queue="claims", workflows=[ReviewClaim]),
                acting(temporal, queue="catalog", activities=[look_up_product]),
                acting(temporal, configured(tmp_path, blocks("toml")), select=selector.select) as act,
            ):
                handle = await act.start(*(call_of(target, inputs) for target, (inputs, _) in CALLS.items()))
                assert [outcome.result for outcome in await handle.result()] == [result for _, result in CALLS.values()]
                assert set(act.registry.catalog.names) == {*CALLS, "stock.reserve"}
                assert act.registry.contract("IssueRefund").requires == ["orders.find_order"]
        await selector.aclose()
    assert [(each.method, each.target) for each in shop.requests] == [
        ("GET", "/orders/ord_1"),
        ("POST", "/tickets"),
    ]


async def chat_on(page, folder, picks, typed, **variables):
    """Saves the files that a guide begins with, and returns the lines of a chat with its agent."""
    text = (DOCS / "guides" / page).read_text(encoding="utf-8")
    for content, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", text, re.DOTALL):
        (folder / name).write_text(content)
    with ScriptedModel(lambda request: say(request["messages"][-1]["content"])) as model:
        model.script(*picks)
        environment = os.environ | model.environment | variables
        command = forks.TURNSTEP, "chat", "shop.agent", "--json"
        done = await asyncio.to_thread(forks.run, *command, cwd=folder, env=environment, typed=typed)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


async def test_the_first_agent_reads_only_the_mapped_outputs_of_its_service(temporal, tmp_path):
    [order] = re.findall(r"echo '(.*)' > orders/ord_1", PAGE)
    async with Endpoint((200, json.loads(order))) as shop:
        variables = {"TEMPORAL_ADDRESS": temporal, "SHOP_URL": shop.url, "SHOP_TOKEN": "any-token"}
        picks = [call("track_order", order_id="ord_1")]
        [line] = await chat_on("call-your-systems.md", tmp_path, picks, "Where is order ord_1?\n", **variables)
    assert json.loads(line["reply"]) == TRACKED


async def test_the_agent_with_python_actions_asks_before_it_refunds(temporal, tmp_path):
    picks = [call("find_order", order_id="ord_1"), call("refund", order_id="ord_1")]
    typed = "Please refund ord_1.\nyes\n"
    asked, done = await chat_on("write-actions-in-python.md", tmp_path, picks, typed, TEMPORAL_ADDRESS=temporal)
    assert (asked["status"], done["reply"]) == ("confirming", "Refunded.")
