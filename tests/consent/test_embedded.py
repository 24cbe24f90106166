"""A binding's rules, through `run_action` in a workflow of the user's own."""

import uuid

import pytest
from temporalio import workflow

from tests.consent.desk import Desk
from tests.hosting import hosting
from turnstep.schemas import ActionResult, Agent, Config, PythonBinding, Selection, Topic, UserMessage
from turnstep.workflows import run_action


@workflow.defn(sandboxed=False)
class Loop:
    @workflow.run
    async def run(self, amounts: list[float | None], answer: bool | None, keeps_history: bool) -> list[ActionResult]:
        """An amount of None reads the mail."""
        history, results = [UserMessage(text="Refund 40.")], []

        async def ask(_):
            return answer

        for amount in amounts:
            name, inputs = ("Read", {}) if amount is None else ("Refund", {"amount": amount, "risk": 0.5})
            result = await run_action(
                Selection(module_id="desk", action_id=name, smart_chain_binding_name=name, parameters=inputs),
                ask=None if answer is None else ask,
                history=history if keeps_history else None,
                variables={"limit": 100},
            )
            history.append(result.event)
            results.append(result)
        return results


async def run(desk: Desk, amounts, answer=None, history=False, untrusted_check=False, **rules):
    bindings = {
        "Refund": PythonBinding(function=desk.refund, **rules),
        "CanRefund": PythonBinding(function=desk.can_refund, read_only=True, untrusted=untrusted_check),
        "Read": PythonBinding(function=desk.read, read_only=True, untrusted=True),
    }
    agent = Agent(name="unused", topics=[Topic(name="unused")])
    async with hosting(desk.address, desk.queue, agent, config=Config(bindings=bindings), workflows=[Loop]) as h:
        arguments = [amounts, answer, history]
        return await h.client.execute_workflow(Loop.run, args=arguments, id=str(uuid.uuid4()), task_queue=h.queue)


@pytest.mark.parametrize(
    ("rules", "refunds"),
    [
        ({"confirm": True}, [40, 400]),
        ({"confirm": "@inputs.amount > @variables.limit"}, [40]),
        ({"confirm": True, "approver": "staff"}, []),
        ({"guarded": True}, []),
    ],
)
async def test_with_no_way_to_ask_only_a_plain_confirm_is_left_to_the_caller(desk, rules, refunds):
    await run(desk, [40, 400], **rules)
    assert desk.refunds == refunds


async def test_a_check_always_runs(desk):
    _, refused = await run(desk, [40, 900], confirm=True, check="CanRefund")
    assert desk.calls == [("check", 40), ("refund", 40), ("check", 900)]
    assert (refused.text, refused.event.failure.kind) == ("That is more than was paid.", "ask_user")


@pytest.mark.parametrize("answer", [True, False])
async def test_the_caller_asks_the_question_and_gets_its_record(desk, answer):
    [result] = await run(desk, [40], answer, confirm=True, check="CanRefund", question="The {!@outputs.item}?")
    [record] = result.consents
    assert (record.question, record.outcome == "approved", desk.refunds) == ("The tent?", answer, [40] * answer)


async def test_with_its_history_a_guarded_value_needs_a_yes_only_if_it_could_be_a_strangers(desk):
    results = await run(desk, [5, None, 40, 999], False, history=True, guarded=True)
    assert ([bool(result.consents) for result in results], desk.refunds) == ([False, False, False, True], [5, 40])


async def test_with_its_history_a_repeated_write_is_held_back_and_then_asked_about_but_a_read_is_not(desk):
    results = await run(desk, [40, 40, 40, None, None], True, history=True)
    assert [(bool(result.failure), bool(result.consents)) for result in results[:3]] == [
        (False, False),
        (True, False),
        (False, True),
    ]
    assert (desk.refunds, results[-1].text) == ([40, 40], "Refund 999.")


async def test_the_refusal_of_an_untrusted_check_is_marked_as_untrusted(desk):
    [refused] = await run(desk, [900], untrusted_check=True, check="CanRefund")
    assert (refused.event.untrusted, desk.refunds) == (True, [])


@workflow.defn(sandboxed=False)
class Bound:
    @workflow.run
    async def run(self, amounts: list[float]) -> None:
        history = [UserMessage(text="Refund them.")]
        for amount in amounts:
            inputs = {"parameters": {"amount": amount}, "bound": ["amount"]}
            pick = Selection(module_id="desk", action_id="Refund", smart_chain_binding_name="Refund", **inputs)
            history.append((await run_action(pick, history=history)).event)


async def test_calls_that_differ_only_in_a_bound_input_are_no_repeats(desk):
    config = Config(bindings={"Refund": PythonBinding(function=desk.refund)})
    agent = Agent(name="unused", topics=[Topic(name="unused")])
    async with hosting(desk.address, desk.queue, agent, config=config, workflows=[Bound]) as h:
        await h.client.execute_workflow(Bound.run, [1, 2, 1], id=h.queue, task_queue=h.queue)
    assert desk.refunds == [1, 2]
