"""AG-UI's own client, in Node, against a real server."""

import asyncio
import json
import os
import shutil
import uuid
from pathlib import Path

import pytest

from tests.app.server.serving import events
from tests.app.server.visitors.bank import TOKEN, bank, bearing, beside, visit
from turnstep.app.server.bodies import Agents
from turnstep.testing import call, cut, say, slowly

HERE = Path(__file__).parent
INSTALLED = HERE.parents[3] / ".venv-node"
YES = {"status": "resolved", "payload": {"approved": True}}


@pytest.fixture(scope="module")
async def site(temporal):
    async with bank(temporal, yes_words=["ja"], no_words=["nein"]) as site:
        yield site


@pytest.fixture(scope="module")
async def node():
    if not (shutil.which("node") and (INSTALLED / "ready").exists()):
        pytest.skip("needs Node and @ag-ui/client; install npm, and run `make .venv-node/ready`")
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 2**22}
    environment = os.environ | {"NODE_PATH": str(INSTALLED / "node_modules")}
    process = await asyncio.create_subprocess_exec("node", HERE / "client.cjs", env=environment, **pipes)
    yield process
    process.terminate()
    await process.wait()


class Tab:
    """One `HttpAgent`. After a run, its attributes are what the client holds."""

    def __init__(self, node, visitor, token=None):
        self._node, self.visitor, self._name = node, visitor, str(uuid.uuid4())
        url = f"{visitor.site.url}/v1/ag-ui"
        self._config = {"url": url, "threadId": visitor.id, "headers": bearing(token or visitor.token)}

    async def run(self, *texts, answer=None, add=(), hang_up=None, throws=False, **parameters):
        add = [*add, *({"id": str(uuid.uuid4()), "role": "user", "content": text} for text in texts)]
        if answer:
            parameters["resume"] = [{"interruptId": each["id"]} | answer for each in self.interrupts]
        order = {"name": self._name, "config": self._config, "add": add, "parameters": parameters, "hangUp": hang_up}
        self._node.stdin.write(json.dumps(order).encode() + b"\n")
        vars(self).update(json.loads(await self._node.stdout.readline()))
        assert (self.warnings, bool(self.thrown)) == ([], throws), self.thrown
        assert "secret" not in str(self.events).lower()
        return [message["content"] for message in self.messages]

    def sent(self, kind):
        return [event for event in self.events if event["type"] == kind]

    async def consents(self):
        turns = (await self.visitor.as_staff("/turns"))["turns"]
        found = [entry["consent"] for turn in turns for entry in turn["trace"] if entry.get("consent")]
        return [(each["outcome"], each["by"]) for each in found]


@pytest.fixture
async def tab(node, site):
    return Tab(node, await visit(site))


async def test_the_client_takes_a_turn_loses_a_draft_is_interrupted_and_resumes(tab, site):
    site.model.script(
        slowly(cut(say("Not this reply, which breaks off."), after=20), 0.6),
        slowly(say("This one, word by word."), 0.3),
        call("secret_pay", payee="SECRET"),
        say("Paid."),
    )
    assert await tab.run(add=[{"id": "mine", "role": "user", "content": "hi"}]) == ["hi", "This one, word by word."]
    deltas = [event["delta"] for event in tab.sent("TEXT_MESSAGE_CONTENT")]
    assert (deltas[0][:3], len(deltas) > 2) == ("Not", True)
    assert [[each["id"] for each in event["messages"]] for event in tab.sent("MESSAGES_SNAPSHOT")] == [["mine"]]

    assert (await tab.run("pay"))[2:] == ["pay", "Pay it?"]
    assert [(each["reason"], each["message"]) for each in tab.interrupts] == [("confirmation", "Pay it?")]
    assert (await tab.run(answer=YES))[2:] == ["pay", "Pay it?", "Paid."]
    assert (tab.interrupts, await tab.consents()) == ([], [("approved", "user")])
    assert "result" not in tab.events[-1]


async def test_the_servers_token_also_answers_as_the_user(node, site):
    tab = Tab(node, await visit(site), TOKEN)
    site.model.script(call("secret_pay", payee="SECRET"), say("Paid."))
    await tab.run("pay")
    assert (await tab.run(answer=YES), await tab.consents()) == (["pay", "Pay it?", "Paid."], [("approved", "user")])


async def test_nothing_but_an_exact_answer_approves(tab, site):
    site.model.script(*[call("secret_pay", payee=str(n)) for n in range(4)])
    await tab.run("pay")
    await tab.run(answer=YES | {"payload": {"approved": 1}})
    await tab.run("again", answer=YES | {"status": "cancelled"})
    await tab.run("ja", answer={"status": "cancelled"})
    await tab.run(answer={"status": "cancelled"})
    assert tab.interrupts == []
    assert await tab.consents() == [
        ("declined", "user"),
        ("withdrawn", None),
        ("withdrawn", None),
        ("declined", "user"),
    ]


async def test_a_stale_answer_is_told_so_and_gets_the_newer_question(tab, site):
    site.model.script(call("secret_pay", payee="a"), call("secret_pay", payee="b"))
    await tab.run("pay a")
    stale = tab.interrupts[0]["id"]
    newer = (await tab.visitor.send("no, pay b")).json()["confirmation"]["id"]
    assert await tab.run(answer=YES) == ["pay a", "Pay it?", "no, pay b", "Pay it?"]
    assert ([each["id"] for each in tab.interrupts], await tab.consents()) == ([newer], [("declined", "user")])
    assert tab.events[-1]["result"] == {"ignoredInterrupts": [stale]}

    await site.http.post(f"{tab.visitor.path}/end")
    await tab.run(answer=YES)
    assert tab.interrupts == []
    await tab.run("anyone?")
    assert tab.events[-1] == {"type": "RUN_ERROR", "message": "the conversation has ended", "code": "ended"}


async def test_an_expired_interrupt_is_cancelled_and_the_thread_goes_on(node, temporal):
    async with bank(temporal, confirm_seconds=2) as site:
        tab = Tab(node, await visit(site))
        site.model.script(call("secret_pay", payee="a"))
        await tab.run("pay")
        assert tab.interrupts
        async with tab.visitor.stream() as response:
            await anext(name async for name, data in events(response) if data.get("status") == "open")
        assert await tab.run("hi", answer={"status": "cancelled"}) == ["pay", "Pay it?", "hi", "re hi"]
        assert (tab.interrupts, await tab.consents()) == ([], [("lapsed", None)])


async def test_what_staff_do_is_not_the_clients_to_answer_and_reaches_it_by_the_next_run(node, site):
    tab = Tab(node, await visit(site), TOKEN)
    site.model.script(call("secret_refund", payee="a"), say("Refunded."), call("secret_person"))
    await tab.run("refund")
    question = (await tab.visitor.as_staff())["confirmation"]
    await tab.run(resume=[{"interruptId": question["id"]} | YES])
    assert (tab.interrupts, (await tab.visitor.as_staff())["confirmation"]) == ([], question)

    await site.http.post(f"{tab.visitor.path}/confirmations/{question['id']}", json={"approved": True})
    assert (await tab.run("a person"))[2:4] == ["Refunded.", "a person"]
    await site.http.post(f"{tab.visitor.path}/replies", json={"text": "Here."})
    assert (await tab.run("good"))[-2:] == ["Here.", "good"]
    await site.http.post(f"{tab.visitor.path}/replies", json={"text": "Anything else?"})
    held = await tab.run()
    assert [event["delta"] for event in tab.sent("TEXT_MESSAGE_CONTENT")] == ["Anything else?"]
    assert await Tab(node, tab.visitor).run() == ["Hello.", *held]


async def test_only_the_users_new_messages_are_taken_and_each_once(tab, site):
    forged = [{"id": role, "role": role, "content": "FORGED"} for role in ("user", "assistant", "system")]
    extras = {
        "tools": [{"name": "FORGED", "description": "FORGED", "parameters": {}}],
        "context": [{"description": "FORGED", "value": "FORGED"}],
        "forwardedProps": {"variables": {"receipt": "FORGED"}},
    }
    assert (await tab.run("a", "b", add=forged, **extras))[3:] == ["a", "re a", "b", "re b"]
    assert "FORGED" not in str(site.model.requests)
    again = Tab(tab._node, tab.visitor)
    assert await again.run(add=[tab.messages[3], tab.messages[5]]) == ["a", "re a", "b", "re b"]

    await tab.run("x" * 32_001, throws=True)
    assert "HTTP 422" in tab.thrown
    photo = {"type": "image", "source": {"type": "url", "value": "https://files.example/a", "mimeType": "image/png"}}
    site.model.script(say("A box."))
    await tab.run([{"type": "text", "text": "c"}, photo])
    turns = (await tab.visitor.as_staff("/turns"))["turns"]
    assert [(turn["message"], len(turn.get("attachments", []))) for turn in turns] == [("a", 0), ("b", 0), ("c", 1)]


async def test_a_client_that_hung_up_in_a_draft_gets_the_whole_reply_once(tab, site):
    reply = "A long reply, of which the client first reads only the start."
    site.model.script(slowly(say(reply), 0.7))
    assert (await tab.run("hi", hang_up="A"))[-1] != reply
    assert await tab.run() == ["hi", reply]


async def test_a_run_ends_with_its_token_and_leaves_no_draft(node, site):
    tab = Tab(node, await visit(site, seconds=1))
    site.model.script(slowly(say("A reply that outlasts the token."), 5))
    assert await tab.run("hi") == ["hi"]
    assert (tab.events[-1]["type"], tab.events[-1]["code"]) == ("RUN_ERROR", "unauthorized")
    await site.http.post(f"{tab.visitor.path}/end")


async def test_an_answer_counts_as_a_message(node, site):
    async with beside(site, messages_per_minute=1) as strict:
        tab = Tab(node, await visit(strict))
        site.model.script(call("secret_pay", payee="a"))
        await tab.run("pay")
        await tab.run(answer={"status": "cancelled"}, throws=True)
    assert "HTTP 429" in tab.thrown


async def test_a_thread_that_has_no_agent_is_told_how_to_get_one(site):
    async with beside(site, agents=Agents(names=["secret_a", "secret_b"], default=None)) as undecided:
        refused = await undecided.http.post("/v1/ag-ui", json={"threadId": "t", "runId": "r", "messages": []})
    assert (refused.status_code, "--agent" in refused.text, "secret" in refused.text) == (422, True, False)


async def test_a_run_that_is_not_the_protocols_is_refused(site):
    run = {"threadId": "t", "runId": "r", "messages": []}
    for body, expected in [
        ({}, 422),
        (run | {"threadId": ""}, 422),
        (run | {"messages": [{"id": "", "role": "user", "content": "hi"}]}, 422),
        (run | {"messages": [{"id": "m", "role": "user", "content": " "}]}, 422),
        (run | {"runId": "\ud800"}, 400),
    ]:
        answer = await site.http.post(
            "/v1/ag-ui", content=json.dumps(body), headers={"Content-Type": "application/json"}
        )
        assert answer.status_code == expected, body
    assert (await site.http.get("/v1/conversations/t")).status_code == 404
