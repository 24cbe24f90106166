"""One agent of a project calls another, with no binding written."""

import asyncio
import contextlib
import json
import uuid
from pathlib import Path

import pytest
from temporalio.client import Client
from temporalio.worker import Worker

from tests.app.project.projects import Folder
from turnstep.app.project.hosted import hosted_by_default
from turnstep.app.samples import simulate
from turnstep.schemas import PythonBinding, limits
from turnstep.schemas.config import Config
from turnstep.steps.config.file import load_config
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import Settings, TurnstepPlugin
from turnstep.workflows import ConversationClient

DESK = """\
config:
  developer_name: "Desk"
variables:
  room: mutable string = "12"
start_agent desk:
  description: "Desk"
  reasoning:
    actions:
      hand_over: @utils.transition to @connected_subagent.spa
      consult: @connected_subagent.spa
connected_subagent spa:
  target: "agent://Spa"
  description: "Books treatments"
  inputs:
    Guest_Room: string = @variables.room
    class: string = @variables.room
"""
SPA = """\
config:
  developer_name: "Day_Spa"
variables:
  guest_room: linked string
start_agent spa:
  description: "Spa"
  actions:
    book:
      target: "flow://Book"
      require_user_confirmation: True
    refund:
      target: "flow://Refund"
  reasoning:
    instructions: |
      The guest is in room {!@variables.guest_room}.
    actions:
      book: @actions.book
      refund: @actions.refund
      person: @utils.escalate
      bye: @utils.end_session
      back: @utils.transition to @connected_subagent.desk
connected_subagent desk:
  target: "agentforce://Desk"
  description: "Everything else"
"""


@pytest.fixture(scope="module")
async def resort(tmp_path_factory, temporal):
    folder, queue, calls = Folder(tmp_path_factory.mktemp("resort")), f"test-{uuid.uuid4()}", []
    folder.agent("Desk", script=DESK)
    folder.agent("Spa", script=SPA)
    folder.agent("Sticky", script=DESK.replace('"Desk"', '"Sticky"\n  runtime:\n    reset_to_initial_node: False', 1))
    with contextlib.chdir(folder.root):
        hosted = hosted_by_default(
            Config(agent={name: {"cache_variants": 0} for name in ("Desk", "Sticky", "Day_Spa")})
        )
    with ScriptedModel() as model, pytest.MonkeyPatch.context() as patch:
        for name, value in model.environment.items():
            patch.setenv(name, value)
        plugin = TurnstepPlugin(
            agents=hosted.everyone,
            config=hosted.config,
            bindings={"Refund": PythonBinding(function=lambda: "Refunded", confirm=True, approver="staff")},
            settings=Settings(),
            simulate=lambda made: calls.append(made) or simulate(made),
        )
        client = await Client.connect(temporal, plugins=[plugin])
        async with Worker(client, task_queue=queue):
            yield client, queue, model, calls


@pytest.fixture
def desk(resort):
    client, queue, _, calls = resort
    calls.clear()
    return ConversationClient(client, str(uuid.uuid4()), agent="Desk", task_queue=queue, context={"tenant": "a"})


@pytest.fixture
def model(resort):
    return resort[2]


@pytest.fixture
def calls(resort):
    return resort[3]


async def test_the_called_agent_gets_the_message_and_its_inputs_and_remembers(desk, model):
    model.script(call("hand_over"), say("Which day?"), call("consult"), say("Friday is free."), say("It is free."))
    assert (await desk.send("A massage")).reply == "Which day?"
    turn = await desk.send("Friday")
    assert turn.reply == "It is free."
    spas, desks = (json.dumps(request) for request in model.requests[-2:])
    assert all(text in spas for text in ("in room 12", "A massage", "Which day?", "Friday"))
    assert "Friday is free." in desks
    assert [entry.outputs["inputs_with_no_variable"] for entry in turn.trace if entry.kind == "ran"] == [["class"]]


async def test_a_yes_counts_for_the_question_that_the_user_has_just_read(desk, model, calls):
    model.script(call("hand_over"), call("book"), call("hand_over"), say("Booked."))
    await desk.send("Book it")
    assert not calls
    await asyncio.sleep(0.01)
    assert (await desk.send("yes")).reply == "Booked."
    assert [(made.target, made.context["tenant"]) for made in calls] == [("flow://Book", "a")]


async def test_a_yes_does_not_count_for_a_question_that_a_model_reworded(desk, model, calls):
    model.script(call("consult"), call("book"), say("Is the weather nice?"), call("hand_over"), say("Not booked."))
    await desk.send("Book it")
    assert (await desk.send("yes")).reply == "Not booked."
    assert not calls


async def test_one_yes_does_not_answer_two_questions(desk, model, calls):
    model.script(call("hand_over"), call("book"), call("consult"), call("book"), call("hand_over"), say("Once."))
    await desk.send("Book it")
    await asyncio.sleep(0.01)
    assert (await desk.send("yes")).reply == "Once."
    assert len(calls) == 1


async def test_a_yes_that_was_sent_before_the_question_does_not_count(desk, model, calls):
    model.script(call("hand_over"), call("book"), call("hand_over"), say("Not booked."))
    await desk.submit("Book it")
    assert (await desk.send("yes")).reply == "Not booked."
    assert not calls


@pytest.mark.parametrize(("agent", "tool"), [("Desk", "hand_over"), ("Sticky", "consult")])
async def test_an_escalation_reaches_the_conversation_that_the_user_is_in(resort, model, agent, tool):
    desk = ConversationClient(resort[0], str(uuid.uuid4()), agent=agent, task_queue=resort[1])
    model.script(call(tool), call("person"), say("Back with you."))
    turn = await desk.send("A person, please")
    assert (turn.status, turn.reply.count("I am passing you on to a person")) == ("escalated", 1)
    await desk.hand_back()
    turn = await desk.send("Hello?")
    assert (turn.status, turn.topic, turn.reply) == ("open", "desk", "Back with you.")


async def test_staff_approve_in_the_called_agents_conversation(resort, desk, model):
    model.script(call("hand_over"), call("refund"), call("hand_over"), say("It is refunded."))
    await desk.send("My money back")
    turn = await desk.send("yes")
    assert "approval of our staff" in turn.reply
    [called] = [entry.outputs["conversation"] for entry in turn.trace if entry.kind == "ran"]
    spa = ConversationClient(resort[0], called)
    assert (await spa.confirm((await spa.state()).confirmation.id, actor="staff")).reply == "It is refunded."


async def test_an_agent_that_ended_its_session_begins_afresh(desk, model):
    model.script(call("hand_over"), call("bye"), call("hand_over"), say("Hello again."))
    assert (await desk.send("That is all")).status == "open"
    assert (await desk.send("One more thing")).reply == "Hello again."
    assert "That is all" not in json.dumps(model.requests[-1])


async def test_agents_that_pass_a_message_back_and_forth_are_stopped(desk, model, monkeypatch):
    monkeypatch.setattr(limits, "DELEGATION_DEPTH", 1)
    model.script(call("hand_over"), call("back"))
    assert "failed" in (await desk.send("Who helps?")).error


def test_a_binding_of_the_users_wins_and_a_broken_agent_is_named(project):
    project.agent("Desk", script=DESK)
    project.agent("Spa", script=SPA + "subagent :::\n")
    hosted = hosted_by_default(Config())
    assert [agent.name for agent in hosted.everyone] == ["Desk"]
    assert [note.partition(":")[0] for note in hosted.notes] == [
        "The agent Day_Spa is left out",
        "Desk cannot call agent",
    ]
    project.agent("Spa", script=SPA)
    project.write("turnstep.toml", '[bindings.Spa]\nkind = "http"\nurl = "https://spa.example"\n')
    assert list(hosted_by_default(load_config(Path("turnstep.toml"))).connectors) == ["agentforce://Desk"]


def test_untrusted_text_stays_so_across_a_call(project):
    project.agent("Desk", script=DESK)
    project.agent("Spa", script=SPA)
    book = '[bindings.Book]\nkind = "http"\nurl = "https://spa.example"\nuntrusted = true\nguarded = true\n'
    binding = hosted_by_default(load_config(project.write("turnstep.toml", book))).config.bindings["agent://Spa"]
    assert (binding.untrusted, binding.guarded) == (True, ["Guest_Room", "class"])
