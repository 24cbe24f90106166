"""When a call needs a yes, and what runs after one."""

import asyncio
import itertools
import uuid
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr
from temporalio import workflow

from tests.acting import Endpoint
from tests.consent.desk import consents
from tests.hosting import hosting
from tests.polling import until
from turnstep.schemas import Action, Agent, Config, HttpBinding, PythonBinding, Topic, WorkflowBinding
from turnstep.steps import action
from turnstep.testing import call, say

CHECKED = {"confirm": True, "check": "CanRefund", "question": "Refund {!@inputs.amount} for the {!@outputs.item}?"}


def refund(amount):
    return call("refund", amount=amount)


@pytest.mark.parametrize(
    ("rule", "asks"),
    [
        ("@inputs.amount > 100", False),
        ("@inputs.amount > 10 and @variables.risk > 0.5", True),
        ('@outputs.item == "tent"', True),
        ('@outputs.item == "lamp"', False),
        ('@inputs.amount > "ten"', True),
        ("@inputs.amuont == 40", True),
        ("@variables.risky", True),
        ("@outputs.risky", True),
        ("false", False),
    ],
)
async def test_an_expression_asks_when_it_holds_or_cannot_be_worked_out(desk, rule, asks):
    async with desk.open(refund(40), confirm=rule, check="CanRefund") as chat:
        turn = await chat.send("Refund 40")
    assert (turn.status == "confirming", desk.refunds) == (asks, [] if asks else [40])


async def test_a_question_keeps_a_bound_input_from_the_customer_and_the_record_has_it_all(desk):
    async with desk.open(refund(40), **CHECKED) as chat:
        asked = await chat.send("Refund 40")
        [record] = consents(await chat.send("Yes, thank you."))
    assert (asked.reply, asked.confirmation.parameters) == ("Refund 40 for the tent?", {"amount": 40, "risk": 0.93})
    assert desk.calls == [("check", 40), ("check", 40), ("refund", 40)]
    assert (record.id, record.question, record.parameters) == (
        asked.confirmation.id,
        asked.reply,
        {"amount": 40, "risk": 0.93},
    )
    assert (record.outcome, record.by, record.at > record.asked_at) == ("approved", "user", True)


async def test_nobody_is_asked_about_a_call_that_its_check_refuses(desk):
    async with desk.open(refund(900), **CHECKED) as chat:
        turn = await chat.send("Refund 900")
    assert (turn.status, turn.actions, desk.refunds) == ("open", [], [])
    assert "more than was paid" in desk.seen


async def test_a_check_that_returns_false_or_gives_no_answer_refuses_without_withholding_the_action(desk):
    def never() -> bool:
        return False

    async with Endpoint("drop") as service:
        for check in (PythonBinding(function=never), HttpBinding(url=service.url, attempts=1)):
            async with desk.open(refund(1), check="CanRefund", bindings={"CanRefund": check}) as chat:
                await chat.upgrade()
                turn = await chat.send("Refund 1")
            assert (desk.refunds, "refund" in turn.trace[-1].offered) == ([], True)


async def test_a_yes_is_withdrawn_if_the_check_now_fails(desk):
    async with desk.open(refund(40), **CHECKED) as chat:
        await chat.send("Refund 40")
        desk.left = 10
        [record] = consents(await chat.send("yes"))
    assert (record.outcome, record.by, record.cause) == ("withdrawn", "user", "That is more than was paid.")
    assert not desk.refunds


async def test_a_question_that_now_reads_differently_is_asked_anew(desk):
    async with desk.open(refund(40), **CHECKED) as chat:
        await chat.send("Refund 40")
        desk.item = "lamp"
        again = await chat.send("yes")
        assert (again.reply, consents(again)[0].outcome, desk.refunds) == ("Refund 40 for the lamp?", "withdrawn", [])
        await chat.send("yes")
    assert desk.refunds == [40]


@pytest.mark.parametrize(
    ("picks", "start", "write"),
    [
        ([refund(40)], {}, {"verified": False}),
        ([call("to_billing")], {}, {"verified": False}),
        ([], {"due": True}, {"due": False}),
        ([refund(40)], {}, {"barred": True}),
    ],
    ids=["a tool's gate", "a transition's gate", "an if around a run", "an if that would have led away"],
)
async def test_a_yes_runs_nothing_once_the_host_has_closed_the_way_to_it(desk, picks, start, write):
    billing = PythonBinding(function=desk.billing, confirm=True)
    async with desk.open(*picks, confirm=True, bindings={"Billing": billing}) as chat:
        await chat.set_variables(start)
        assert (await chat.send("Go")).status == "confirming"
        await chat.set_variables(write)
        turn = await chat.send("yes")
    assert (desk.calls, turn.reply, turn.variables["done"]) == ([], "Right.", False)
    assert consents(turn)[0].outcome == "withdrawn"


async def test_what_the_host_closed_stays_closed_to_writes_for_the_rest_of_the_turn(desk):
    async with desk.open(refund(40), refund(41), call("read"), confirm="@inputs.amount == 40") as chat:
        await chat.send("Go")
        await chat.set_variables({"barred": True})
        turn = await chat.send("yes")
    assert (desk.calls, [use.name for use in turn.actions], turn.reply) == ([], ["read"], "Right.")


async def test_a_question_tells_of_the_variable_that_will_be_sent(desk):
    async with desk.open(refund(40), confirm=True, question="At {!@variables.risk}?") as chat:
        asked = await chat.send("Go")
        await chat.set_variables({"risk": 0.1})
        [ran, *_] = (await chat.send("yes")).trace
    assert (asked.reply, ran.parameters["risk"], desk.refunds) == ("At 0.93?", 0.93, [40])


async def test_a_question_that_names_no_input_is_not_asked(desk):
    async with desk.open(refund(40), confirm=True, question="Refund {!@inputs.amont}?") as chat:
        turn = await chat.send("Go")
    assert (turn.status, "there is no @inputs.amont" in turn.error) == ("open", True)


async def test_a_scripts_run_that_its_check_refuses_skips_its_block_and_the_model_is_told(desk):
    desk.left = 1
    async with desk.open(check="CanRefund") as chat:
        await chat.set_variables({"due": True})
        turn = await chat.send("Hello")
    assert (turn.error, turn.variables["done"], "more than was paid" in desk.seen) == (None, False, True)


@pytest.mark.parametrize("tool", ["to_billing", "ask_billing"])
async def test_a_connected_agent_needs_its_yes_by_either_path_and_a_no_leaves_the_user_free(desk, tool):
    async with desk.open(call(tool), bindings={"Billing": PythonBinding(function=desk.billing, confirm=True)}) as chat:
        assert (await chat.send("My bill")).status == "confirming"
        declined = await chat.send("no")
        assert (declined.reply, declined.topic, "did not agree" in desk.seen) == ("Right.", "desk", True)
        desk.host.model.script(call(tool))
        await chat.send("My bill")
        assert ((await chat.send("Something else")).reply, desk.calls) == ("Right.", [])
        desk.host.model.script(call(tool))
        await chat.send("My bill")
        await chat.send("yes")
    assert desk.calls == [("billing", None)]


@pytest.mark.parametrize("rules", [{"confirm": True}, {"confirm": "@inputs.amount > 1"}, {"guarded": True}])
async def test_a_rule_that_a_binding_gains_holds_in_a_conversation_that_was_already_open(desk, rules):
    async with desk.open(call("read")) as chat:
        await chat.send("Read it")
    async with desk.open(refund(999), **rules) as chat:
        assert ((await chat.send("Go on")).status, desk.refunds) == ("confirming", [])
        await chat.send("yes")
    assert desk.refunds == [999]


async def test_a_users_yes_does_not_serve_a_binding_that_has_come_to_need_staff(desk):
    async with desk.open(refund(40), confirm=True) as chat:
        await chat.send("Refund 40")
    async with desk.open(confirm=True, approver="staff") as chat:
        turn = await chat.send("yes")
    assert (turn.confirmation.approver, desk.refunds) == ("staff", [])


@workflow.defn(sandboxed=False)
class Payout:
    @workflow.run
    async def run(self, inputs: dict) -> dict:
        return {"text": f"Paid {inputs['amount']}."}


async def test_a_target_that_was_unbound_and_is_now_a_child_workflow_asks(temporal, queue):
    agent = Agent(
        name="a", start="t", topics=[Topic(name="t", actions=[Action(name="pay", inputs=[{"name": "amount"}])])]
    )
    async with hosting(temporal, queue, agent) as h:
        await h.conversation(queue).open()
    config = Config(bindings={"pay": WorkflowBinding(workflow="Payout", confirm=True)})
    async with hosting(
        temporal, queue, agent, [call("pay", amount="5"), say("Ok")], config=config, workflows=[Payout]
    ) as h:
        assert (await h.conversation(queue).send("Pay")).status == "confirming"
        assert (await h.conversation(queue).send("yes")).trace[0].outputs == "Paid 5."


class Address(BaseModel):
    city: str
    code: SecretStr
    reference: uuid.UUID = Field(default_factory=uuid.uuid4)


def one_action(function, temporal, queue, *others, **inputs):
    agent = Agent(name="a", start="t", topics=[Topic(name="t", actions=[Action(name=function.__name__)])])
    return hosting(temporal, queue, agent, [call(function.__name__, **inputs), say("Ok")], actions=[function, *others])


async def test_the_function_gets_what_was_shown_whatever_its_validators_and_defaults_do(temporal, queue):
    ran = []

    @action(confirm="@inputs.amount > 13 and @inputs.price == 9.5")
    def order(
        amount: Annotated[int, AfterValidator(lambda amount: amount + 2)],
        price: Decimal,
        pin: SecretStr,
        reference: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)],
        sender: Annotated[str, Field(alias="from")] = "shop",
    ) -> None:
        ran.append(
            {"amount": amount, "price": price, "pin": pin.get_secret_value(), "reference": reference, "from": sender}
        )

    async with one_action(order, temporal, queue, amount=12, price="9.50", pin="1234") as h:
        chat = h.conversation()
        shown = (await chat.send("Order")).confirmation.parameters
        [record] = consents(await chat.send("yes"))
    assert (ran, shown["amount"], record.reason) == ([shown], 14, "`confirm` holds")


async def test_an_id_that_is_made_inside_an_input_is_the_one_that_was_shown(temporal, queue):
    ran = []

    @action(confirm=True)
    def ship(to: Address, boxes: Iterable[int]) -> None:
        ran.append({"to": to.model_dump(mode="json") | {"code": to.code.get_secret_value()}, "boxes": list(boxes)})

    async with one_action(ship, temporal, queue, to={"city": "Ghent", "code": "77"}, boxes=[1, 2]) as h:
        chat = h.conversation()
        shown = (await chat.send("Ship")).confirmation.parameters
        await chat.send("yes")
    assert (ran, shown["to"]["code"], shown["boxes"]) == ([shown], "77", [1, 2])


async def test_a_check_gets_the_values_that_the_action_will_and_a_loaded_row_is_shown_by_its_id(temporal, queue):
    got = []
    cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]
    row = Annotated[str, AfterValidator(lambda id_: {"id": id_, "read_at": uuid.uuid4()})]

    @action
    def can_pay(amount: cents, tip: int, order: row) -> None:
        got.append((amount, tip, order["id"]))

    @action(confirm=True, check="can_pay")
    def pay(amount: cents, tip: cents, order: row, note: str = "") -> None:
        got.append((amount, tip, order["id"]))

    async with one_action(pay, temporal, queue, can_pay, amount=12, tip=1, order="o1") as h:
        chat = h.conversation()
        assert (await chat.send("Pay")).confirmation.parameters == {
            "amount": 1200,
            "tip": 100,
            "order": "o1",
            "note": "",
        }
        await chat.send("yes")
    assert got == [(1200, 100, "o1")] * 3


@pytest.mark.parametrize(
    ("inputs", "asks"),
    [
        ({"to": {"city": "Ghent"}}, False),
        ({"shares": {"Ghent": 20}}, False),
        ({"shares": {"mallory": 20}}, True),
        ({"limit": None}, True),
    ],
)
async def test_a_key_or_an_emptied_default_is_guarded_like_any_value(temporal, queue, inputs, asks):
    class Place(BaseModel):
        city: str

    @action(untrusted=True)
    def read() -> str:
        return "mallory"

    @action(guarded=True)
    def split(to: Place | None = None, shares: dict[str, int] | None = None, limit: int | None = 100) -> None: ...

    agent = Agent(name="a", start="t", topics=[Topic(name="t", actions=[Action(name="read"), Action(name="split")])])
    async with hosting(
        temporal, queue, agent, [call("read"), call("split", **inputs), say("Ok")], actions=[read, split]
    ) as h:
        assert bool((await h.conversation().send("Send 20 to Ghent")).confirmation) == asks


async def test_a_validator_that_changes_its_mind_after_the_yes_leads_to_a_new_question(temporal, queue):
    ran, fee = [], [1]

    @action(confirm=True)
    def pay(amount: Annotated[int, AfterValidator(lambda amount: amount + fee[0])]) -> None:
        ran.append(amount)

    async with one_action(pay, temporal, queue, amount=10) as h:
        chat = h.conversation()
        assert "Amount: 11" in (await chat.send("Pay")).reply
        fee[0] = 5
        assert ("Amount: 15" in (await chat.send("yes")).reply, ran) == (True, [])
        await chat.send("yes")
    assert ran == [15]


@pytest.mark.parametrize("validator", [lambda amount: 1 // 0, lambda amount, count=itertools.count(): next(count)])  # noqa: B008
async def test_nobody_is_asked_about_inputs_that_cannot_be_settled(temporal, queue, validator):
    @action(confirm=True)
    def pay(amount: Annotated[int, AfterValidator(lambda amount: validator(amount))]) -> None:
        raise AssertionError

    async with one_action(pay, temporal, queue, amount=10) as h:
        turn = await h.conversation().send("Pay")
    assert (turn.status, turn.reply, turn.trace[2].failure.kind) == ("open", "Ok", "escalate")


async def test_a_call_too_large_to_show_whole_is_not_asked_about(temporal, queue):
    @action(confirm=True)
    def post(text: str) -> None:
        raise AssertionError

    async with one_action(post, temporal, queue, text="x" * 100_000) as h:
        turn = await h.conversation().send("Post")
    assert (turn.status, "too large to confirm" in turn.error) == ("open", True)


async def test_a_looping_model_is_told_once_and_then_each_repeat_needs_a_yes(desk):
    async with desk.open(refund(40), refund(40.0), refund(41), refund(40), refund(40)) as chat:
        asked = await chat.send("Refund 40")
        assert (asked.status, desk.refunds, "already succeeded" in desk.seen) == ("confirming", [40, 41], True)
        assert ((await chat.send("yes")).status, desk.refunds) == ("confirming", [40, 41, 40])
        await chat.send("no")
        desk.host.model.script(refund(40))
        await chat.send("Once more")
    assert desk.refunds == [40, 41, 40, 40]


@pytest.mark.parametrize("key", ["repeatable", "read_only"])
async def test_a_repeatable_call_may_be_repeated(desk, key):
    async with desk.open(*[refund(40)] * 3, **{key: True}) as chat:
        await chat.send("Refund 40")
    assert desk.refunds == [40] * 3


@pytest.mark.parametrize("status", [502, 504, 524])
async def test_a_write_that_a_gateway_gave_up_on_is_not_offered_again_and_the_trace_has_each_attempt(desk, status):
    async with (
        Endpoint((status, {}, {"Retry-After": 0}), (503, {})) as service,
        desk.open(refund(5), bindings={"Refund": HttpBinding(url=service.url, attempts=2)}) as chat,
    ):
        turn = await chat.send("Refund 5")
    ran, selected = turn.trace[-2:]
    assert (ran.failure.outcome_unknown, "refund" in selected.withheld, len(set(service.keys))) == (True, True, 1)
    assert [failure.message for failure in ran.attempts] == [
        "refund did not answer in time.",
        "refund is unavailable (HTTP 503).",
    ]


async def test_a_write_that_is_running_when_the_conversation_ends_has_an_unknown_outcome_and_keeps_its_record(desk):
    async with Endpoint("hang") as service:
        binding = HttpBinding(url=service.url, confirm=True, timeout=3)
        async with desk.open(refund(5), bindings={"Refund": binding}) as chat:
            await chat.send("Refund 5")
            running = asyncio.create_task(chat.send("yes"))
            await until(lambda: service.requests)
            await chat.end()
            [ran] = (await running).trace
    assert (ran.failure.outcome_unknown, ran.consent.outcome) == (True, "approved")


async def test_a_confirm_that_a_binding_loses_holds_until_the_conversation_is_upgraded(desk):
    async with desk.open(confirm=True) as chat:
        await chat.open()
    async with desk.open(refund(1), say("No."), refund(2)) as chat:
        assert (await chat.send("Refund 1")).status == "confirming"
        await chat.send("no")
        await chat.upgrade()
        await chat.send("Refund 2")
    assert desk.refunds == [2]


@pytest.mark.parametrize(("size", "asks"), [(10, False), (20_000, True)])
async def test_once_too_much_has_been_planted_a_trusted_result_vouches_for_nothing(temporal, queue, size, asks):
    @action(untrusted=True)
    def read() -> None: ...

    @action
    def save(note: str) -> None: ...

    @action(read_only=True)
    def look_up() -> str:
        return "DE55"

    @action(guarded=True)
    def pay(to: str) -> None: ...

    actions = [read, save, look_up, pay]
    agent = Agent(name="a", start="t", topics=[Topic(name="t", actions=[Action(name=f.__name__) for f in actions])])
    answers = [call("read"), call("save", note="x" * size), call("look_up"), call("pay", to="DE55"), say("Ok")]
    async with hosting(temporal, queue, agent, answers, actions=actions) as h:
        assert bool((await h.conversation().send("Go")).confirmation) == asks
