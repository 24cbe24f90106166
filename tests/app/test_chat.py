"""`chat`, `trace` and `init`, run as a user runs them."""

import asyncio
import json
import os
import pty
import re
import runpy
import subprocess
from pathlib import Path

import pytest

from tests import forks
from turnstep.steps import ActionContext, ActionFailed
from turnstep.testing import ScriptedModel, call, cut, raw, say, slowly

SHOP = Path(__file__).parents[2] / "examples/shop"
SCRIPT = """\
variables:
  age: mutable number = 0
  member: linked boolean
start_agent desk:
  description: "Desk"
  actions:
    look:
      target: "flow://Look"
      outputs:
        names: list[string]
        count: integer
  reasoning:
    actions:
      look: @actions.look
        set @variables.age = @outputs.count
      vip: @utils.escalate
        available when @variables.member
      bye: @utils.end_session
"""


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def turnstep(model, temporal, tmp_path):
    (tmp_path / "desk.agent").write_text(SCRIPT)

    def run(*arguments, lines="", status=0, **variables):
        environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal} | variables
        done = forks.run(forks.TURNSTEP, *arguments, typed=lines, cwd=tmp_path, env=environment)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    return run


def test_a_chat_gives_a_deployments_selection_workers_nothing(turnstep, model, monkeypatch):
    monkeypatch.setenv("TURNSTEP_SELECTION_TASK_QUEUE", "nobody-polls-this")
    model.script(say("Hi."))
    assert json.loads(turnstep("chat", "desk.agent", "--json", lines="hello").stdout)["reply"] == "Hi."


def test_json_mode_answers_every_line_with_one_line(turnstep, model):
    model.script(call("look"), say("Grüezi"), call("bye"))
    lines = f"\ufeffhello\r\n\n{'x' * 32_001}\nbye\nanyone?"
    done = turnstep("chat", "desk.agent", "--json", "--simulate", "--var", "member=False", lines=lines)
    first, empty, long, bye, late = map(json.loads, done.stdout.splitlines())
    assert (first["reply"], first["topic"], first["variables"]) == ("Grüezi", "desk", {"age": 1, "member": False})
    assert [use["name"] for use in first["actions"]] == ["look"]
    assert model.requests[0]["messages"][-1]["content"] == "hello"
    assert "simulated names" in model.requests[1]["messages"][-1]["content"]
    assert (empty["status"], empty["error"], "32000" in long["error"]) == ("open", "the message is empty", True)
    assert (bye["status"], late["status"], "has ended" in late["error"]) == ("ended", "ended", True)
    assert "flow://Look" in done.stderr


def test_a_conversation_is_resumed_and_traced_with_no_worker_left(turnstep, model):
    model.script(call("look"), say("[bold]one\x1b[2J"), say("two"))
    first = turnstep("chat", "desk.agent", "--simulate", lines="first\n")
    [conversation_id] = re.findall(r"Conversation (\S+)", first.stderr)
    assert "desk → look()" in first.stdout and "look ← [simulated]" in first.stdout
    assert "[bold]one" in first.stdout and "\x1b" not in first.stdout
    turnstep("chat", "desk.agent", "--resume", conversation_id, lines="second\n")
    assert "first" in json.dumps(model.requests[-1])

    trace = turnstep("trace", conversation_id, "--turn", "1").stdout
    for part in ("Turn 1", "look, bye", "vip: available when @variables.member", "age: 0 → 1", "10+5 tokens"):
        assert part in trace
    assert "Turn 2" not in trace
    assert "no finished turn 3" in turnstep("trace", conversation_id, "--turn", "3", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["chat", "desk.agent", "--var", "age=old"], 'takes a number, and got the text "old"'),
        (["chat", "desk.agent", "--var", "agee=1"], 'did you mean "age"'),
        (["chat", "desk.agent", "--context", "tenant"], "--context takes NAME=VALUE"),
        (["chat", "desk.agent", "--context", f"tenant={'x' * 20_000}"], "the context takes 20013 bytes"),
        (["chat", "absent.agent"], "cannot read the file"),
        (["chat", "desk.agent", "--resume", "absent"], 'there is no conversation "absent"'),
    ],
)
def test_a_mistake_gets_one_clear_message(turnstep, arguments, cause):
    done = turnstep(*arguments, status=1)
    assert cause in done.stderr and not done.stdout


def test_a_wrong_key_is_reported_once_and_the_next_turn_works(turnstep, model):
    model.script(raw(401, {"error": {"message": "Incorrect API key"}}), say("Hello."))
    done = turnstep("chat", "desk.agent", lines="hi\nhi\n")
    assert (done.stdout + done.stderr).count("Incorrect API key. Check OPENAI_API_KEY") == 1 and "Hello." in done.stdout


@pytest.mark.parametrize("command", ["chat", "serve"])
def test_a_model_with_no_provider_is_reported_at_the_start(turnstep, command):
    done = turnstep(command, "desk.agent", status=1, OPENAI_API_KEY="", OPENAI_BASE_URL="")
    assert done.stderr.startswith("error: TURNSTEP_MODEL needs OPENAI_API_KEY or OPENAI_BASE_URL")


def test_init_writes_a_working_agent_and_overwrites_nothing(turnstep, model):
    turnstep("init", "mine")
    assert "already has" in turnstep("init", "mine", status=1).stderr
    turnstep("check", "--strict", "mine/helpdesk.agent")
    model.script(call("tickets"), call("get_ticket", ticket_id="T-101"), say("In progress."))
    turn = json.loads(turnstep("chat", "mine/helpdesk.agent", "--json", lines="T-101?\n").stdout)
    assert turn["variables"] == {"last_ticket_status": "in progress"}


def test_the_demo_plays_its_messages_over_the_sample_data(turnstep, model):
    model.script(call("orders"), call("get_order_status", order_id="ord_10000001"), say("Shipped."))
    model.script(call("products"), call("find_product", name="tents"), say("189 euros."))
    model.script(call("returns"), call("start_return", order_id="ord_10000003"), say("Opened."))
    shown = turnstep("chat", SHOP / "shop.agent", lines=(SHOP / "messages.txt").read_text()).stdout
    for part in ('"carrier": "DHL"', '"price_in_euros": 189', "a return for the backpack", "ret_10000003"):
        assert part in shown
    assert "Has my parcel left yet?" in json.dumps(model.requests[0])


def test_the_shop_refuses_early_counts_earlier_refunds_and_lets_no_review_move_money(turnstep, model):
    def refund(amount, order="ord_10000003"):
        return call("damage"), call("refund_damage", order_id=order, amount=amount)

    model.script(call("returns"), call("start_return", order_id="ord_10000001"), say("Not yet."))
    model.script(*refund(30), say("Paid 30."), *refund(30), say("Paid 30 more."), *refund(90), say("Too much."))
    model.script(call("reviews"), call("read_reviews", name="sleeping bag"), say("Warm."), *refund(45, "ord_10000004"))
    lines = ["Return it", "30 for ord_10000003", "30 more", "yes", "/approve", "90 more", "Reviews?", "Thanks"]
    done = turnstep("chat", SHOP / "shop.agent", lines="\n".join(lines))
    questions = re.findall("For staff: (.*)", done.stdout)
    assert questions == [
        *["Refund 30 euros for the backpack (order ord_10000003)? 30 euros were refunded before."] * 2,
        "Refund 45 euros for the sleeping bag (order ord_10000004)? 0 euros were refunded before.",
    ]
    for part in ("must be delivered first", "Paid 30 more.", "Only 39 euros"):
        assert part in done.stdout
    traced = turnstep("trace", re.search(r"Conversation (\S+)", done.stderr)[1])
    assert re.search(r"approved +\S+ by turnstep chat", traced.stdout)
    assert "whether the last question still waits" in traced.stderr


async def test_the_shops_writes_take_effect_once_under_one_key():
    shop = runpy.run_path(SHOP / "shop_actions.py")
    results = [await shop["start_return"]("ord_10000003", ActionContext("key")) for _ in range(2)]
    assert (results[0], len(shop["REFUNDS"])) == (results[1], 1)
    with pytest.raises(ActionFailed, match="already been returned"):
        await shop["start_return"]("ord_10000003", ActionContext("another"))


@pytest.mark.parametrize("ahead", [True, False])
async def test_a_yes_that_is_typed_ahead_at_a_terminal_approves_nothing(model, temporal, ahead):
    model.script(call("returns"), call("start_return", order_id="ord_10000003"))
    model.script(*([call("returns"), say("Yes to what?")] if ahead else [say("Opened.")]))
    keyboard, terminal = pty.openpty()
    command = [forks.TURNSTEP, "chat", SHOP / "shop.agent"]
    environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal}
    chat = await asyncio.create_subprocess_exec(*command, stdin=terminal, stdout=subprocess.PIPE, env=environment)
    try:
        os.write(keyboard, b"Return it\n" + b"yes\n" * ahead)
        await chat.stdout.readuntil("euros back.\n\nyou ›".encode())  # noqa: RUF001
        os.write(keyboard, b"yes\n" * (not ahead) + b"\x04")
        assert (b"ret_10000003" in await chat.stdout.read()) == (not ahead)
    finally:
        os.close(keyboard)
        os.close(terminal)
        await chat.wait()


def test_a_terminal_shows_the_draft_and_a_pipe_only_the_reply(turnstep, model):
    screens = []
    for terminal in ({"TTY_COMPATIBLE": "1", "TERM": "xterm"}, {}):
        model.script(call("orders"), slowly(cut(say("A false start, and more."), after=20), 0.6), say("Shipped."))
        screens.append(turnstep("chat", SHOP / "shop.agent", lines="Where is it?\n", **terminal).stdout)
    assert [("A fa" in screen, "Shipped." in screen) for screen in screens] == [(True, True), (False, True)]


def test_attachments_go_with_the_next_message_only(turnstep, model):
    photo, scan = "https://files.example/a.PNG?v=1.2", "https://files.example/[bold]scan"
    model.script(say("Two."), say("None."), say("One."), say("None."))
    lines = [f"/attach {photo}", f"/attach {scan}", f"/attach {scan} image/jpeg", "/attach a.png", "look"]
    done = turnstep("chat", "desk.agent", lines="\n".join([*lines, f"/attach {photo}", "/detach", "and now?"]))
    assert f"attached {photo} (image/png)\n  attached {scan} (image/jpeg)" in done.stdout
    assert "give a media type" in done.stdout and "must be an http or https URL" in done.stdout
    [conversation_id] = re.findall(r"Conversation (\S+)", done.stderr)

    done = turnstep("chat", "desk.agent", "--json", "--resume", conversation_id, lines=f"/attach {photo}\nthis\nso?")
    answers = [(line["reply"], line["error"]) for line in map(json.loads, done.stdout.splitlines())]
    assert answers == [("", None), ("One.", None), ("None.", None)]
    turns = map(json.loads, turnstep("trace", conversation_id, "--json").stdout.splitlines())
    assert [[each["url"] for each in turn.get("attachments", [])] for turn in turns] == [[photo, scan], [], [photo], []]
