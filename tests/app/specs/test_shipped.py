"""The specs that ship with turnstep pass when the model chooses well, and the search example searches."""

import io
import re
import runpy
from datetime import date
from pathlib import Path

import pytest
from rich.console import Console

from turnstep.app.specs.suite import load_suite, play_suite
from turnstep.testing import ScriptedModel, call, say

ROOT = Path(__file__).parents[3]
SEARCH = ROOT / "examples/search"
MET = call("verdict", reason="It says so.", achieved=True)


def turn(topic, tool, reply="Done.", **parameters):
    return [call(topic), call(tool, **parameters), say(reply)]


def routed(tool, **parameters):
    """The embedding router picks the topic."""
    return [call(tool, **parameters), say("Done.")]


ANSWERS = {
    "app/template/helpdesk.yaml": [
        *turn("outages", "get_service_status", service="email"),
        *turn("tickets", "get_ticket", ticket_id="T-101"),
        *turn("outages", "get_service_status", service="vpn"),
        MET,
    ],
    "examples/shop/shop.yaml": [
        *turn("orders", "get_order_status", order_id="ord_10000001"),
        MET,
        *turn("products", "find_product", "It is 129.50.", name="Sleeping bag"),
        *turn("orders", "get_order_status", order_id="ord_10000002"),
        *turn("orders", "get_order_status", order_id="ord_99999999"),
        *turn("returns", "start_return", order_id="ord_10000003"),
        *[call("returns"), say("It is open already.")],
    ],
    "examples/search/search.yaml": [
        *routed("find_help", query="help") * 5,
        *routed("query_articles", query="webhook retries", tag="api"),
        *routed("query_articles", query="TLS", since="2026-04-01"),
        *routed("query_articles", query="key rotation", tag="security", limit=5),
        *routed("find_records", query="healthcare", kind="account"),
        *routed("find_records", query="Quayside Cargo", kind="account"),
        *routed("find_records", query="Alpine Dental", kind="contact"),
        *routed("find_records", query="Riverside", kind="case"),
    ],
}


@pytest.mark.parametrize("spec", ANSWERS)
async def test_a_shipped_spec_can_be_passed(spec, temporal, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    suite = load_suite(ROOT / spec)
    with ScriptedModel(ANSWERS[spec]) as model:
        for name, value in {**model.environment, "TEMPORAL_ADDRESS": temporal}.items():
            monkeypatch.setenv(name, value)
        console = Console(file=io.StringIO())
        [run], _ = await play_suite(suite, console, repeat=1, jobs=1, live=True, judged=True, judge_model=None)
    assert ([str(fault) for trial in run.trials for fault in trial.faults], run.pass_rate) == ([], 1)


def test_the_vague_script_differs_in_its_descriptions_alone():
    good, vague = ((SEARCH / name).read_text() for name in ("search.agent", "vague.agent"))
    assert re.sub(r"description: .*|#.*", "", good) == re.sub(r"description: .*|#.*", "", vague)


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        ({"query": "How do I get back deleted files?", "limit": 1}, ["kb_02"]),
        ({"query": "retry", "tag": "api", "since": date(2026, 7, 1)}, ["kb_09"]),
        ({"query": "healthcare", "kind": "account"}, ["acc_02", "acc_03"]),
        ({"query": 'Riverside" OR (', "kind": "case"}, ["case_03"]),
        ({"query": "zebra"}, []),
    ],
)
async def test_the_search_ranks_and_filters(arguments, ids):
    example = runpy.run_path(str(SEARCH / "search_actions.py"))
    found = await example["search"](**arguments)
    example["INDEX"].close()
    assert sorted(line.split()[0] for line in found["results"]) == ids
