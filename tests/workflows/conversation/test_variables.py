"""Every way of setting a variable checks its type."""

import json

import pytest
from temporalio import workflow

from tests.app.server.serving import api_only
from tests.hosting import hosting
from tests.promises.test_stored import replay
from tests.scripting import loaded
from turnstep import agentscript
from turnstep.testing import call, say
from turnstep.workflows import ConversationError

SCRIPT = """
config:
  developer_name: "diary"
variables:
  due: mutable date = ""
  at: mutable time
  seats: mutable integer = 0
  price: mutable number = 0
  note: mutable string = ""
start_agent desk:
  description: "Bookings"
  before_reasoning:
    if @variables.note:
      set @variables.price = @variables.note
      set @variables.due = @variables.note
  reasoning:
    actions:
      store: @utils.setVariables
        with due = ...
        with at = ...
        with seats = ...
"""
AGENT = loaded(SCRIPT)
BANANA = (
    'variable "due" is a date, so it takes a date of the calendar, written like 2026-03-31, and got the text "banana"'
)


async def refusal(request):
    with pytest.raises(ConversationError) as raised:
        await request
    return raised.value.kind, str(raised.value)


async def test_the_host_is_refused_at_the_start_and_later_and_whole_numbers_stay_exact(temporal, queue):
    async with hosting(temporal, queue, AGENT) as host, api_only(host.client, queue) as site:
        assert await refusal(host.conversation(variables={"due": "banana"}).open()) == ("invalid", BANANA)
        assert (
            '"price" can take only a finite' in (await refusal(host.conversation(variables={"price": 1e999}).open()))[1]
        )
        chat = host.conversation(variables={"seats": 2.0})
        assert await refusal(chat.set_variables({"seats": 3, "due": "banana"})) == ("invalid", BANANA)
        assert repr((await chat.state()).variables["seats"]) == "2"

        async def patch(values):
            body, headers = f'{{"variables": {values}}}', {"Content-Type": "application/json"}
            return await site.http.patch(f"/v1/conversations/{chat.id}", content=body, headers=headers)

        for name, value in (("seats", "2.5"), ("price", "1e999"), ("price", "9" * 400), ("at", '"25:00"')):
            answer = await patch(f'{{"{name}": {value}}}')
            assert (answer.status_code, name in answer.json()["message"]) == (422, True), answer.text
        assert (await patch(f'{{"seats": {2**70 + 1}}}')).json()["variables"]["seats"] == 2**70 + 1


@pytest.mark.parametrize("wrong", [{"due": "2026-02-30"}, {"at": "noon"}, {"seats": 2.5}])
async def test_the_model_is_asked_to_repair_a_wrong_value(temporal, queue, wrong):
    right = {"due": "2026-03-02", "at": "12:00", "seats": 2}
    async with hosting(temporal, queue, AGENT, [call("store", **wrong), call("store", **right), say("Ok.")]) as host:
        turn = await host.conversation().send("Book it.")
    changes = {entry.variable: entry.after for entry in turn.trace if entry.kind == "changed"}
    assert (turn.reply, changes) == ("Ok.", right)
    assert next(iter(wrong)) in json.dumps(host.model.requests[1]["messages"][-1])


async def test_a_script_may_put_text_in_a_number_but_not_in_a_date(temporal, queue):
    async with hosting(temporal, queue, AGENT, [say("Ok.")]) as host:
        chat = host.conversation(variables={"note": "banana"})
        turn = await chat.send("Hi.")
        assert (turn.error, turn.variables["price"], turn.variables["due"]) == (f"line 15: {BANANA}", "banana", "")
        await chat.set_variables({"note": "2026-03-02T10:00:00Z"})
        assert (await chat.send("Hi.")).reply == "Ok."


async def test_a_wrong_default_is_pointed_out_and_not_used(temporal, queue):
    script = agentscript.parse(SCRIPT.replace('date = ""', 'date = "banana"').replace("integer = 0", "integer = 2.5"))
    first, second = (each.message for each in script.diagnostics if "starts as None" in each.message)
    assert first.startswith(BANANA) and "got 2.5" in second
    async with hosting(temporal, queue, script.agent) as host:
        values = (await host.conversation().open()).variables
    assert (values["due"], values["seats"], values["price"]) == (None, None, 0)


async def test_an_upgrade_waits_for_a_value_to_be_corrected_and_loses_none(temporal, queue):
    async with hosting(temporal, queue, loaded(SCRIPT.replace("mutable date", "mutable string")), [say("Ok.")]) as host:
        chat = host.conversation(variables={"note": "banana"})
        before = (await chat.send("Hi.")).variables
    async with hosting(temporal, queue, AGENT):
        kind, message = await refusal(chat.upgrade())
        assert (kind, BANANA in message, (await chat.state()).variables) == ("conflict", True, before)
        await chat.set_variables({"due": "2026-03-02"})
        assert (await chat.upgrade()).variables == before | {"due": "2026-03-02"}
        assert await refusal(chat.set_variables({"due": "banana"})) == ("invalid", BANANA)


async def test_what_the_first_release_stored_replays_and_stays(temporal, queue, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(workflow, "patched", lambda _: False)
        async with hosting(temporal, queue, AGENT, [say("Ok.")]) as host:
            chat = host.conversation(variables={"seats": 2.5, "note": "banana"})
            await chat.send("Hi.")
    async with hosting(temporal, queue, AGENT):
        await chat.set_variables({"due": "banana", "note": ""})
        values = (await chat.upgrade()).variables
        assert (values["due"], values["seats"], values["price"]) == ("banana", 2.5, "banana")
        assert (await refusal(chat.set_variables({"seats": 3.5})))[0] == "invalid"
    await replay(*await host.runs(chat))
