import asyncio
import sys
import uuid
from contextlib import asynccontextmanager

import pytest
from temporalio import workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.worker import Replayer, Worker

from tests.acting import Endpoint, acting, call_of, history_bytes
from tests.steps.actions.kinds import stock_server
from tests.workflows.action_loop import Loop
from turnstep.schemas import (
    Action,
    ActivityBinding,
    Agent,
    AgentMessage,
    CustomAction,
    HttpBinding,
    McpBinding,
    Options,
    PromptBinding,
    Topic,
    limits,
)
from turnstep.steps import ActionFailed, action
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient
from turnstep.workflows.attempts import perform

REFUNDS = Agent(
    name="refunds",
    start="desk",
    topics=[Topic(name="desk", actions=[Action(name="refund", target="flow://Refund")])],
)


def custom(action_id, binding, **properties):
    return CustomAction(
        module_id="custom",
        action_id=action_id,
        description=action_id,
        smart_chain_binding_name=binding,
        parameters={"type": "object", "properties": properties},
    )


def tools_of(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


@asynccontextmanager
async def hosted(temporal, queue, model, **plugin):
    client = await Client.connect(temporal, plugins=[TurnstepPlugin(settings=model.settings, **plugin)])
    async with Worker(client, task_queue=queue, workflows=[Loop]):
        yield client


async def looped(client, queue, **options):
    handle = await client.start_workflow(Loop.run, Options(**options), id=str(uuid.uuid4()), task_queue=queue)
    return handle, await handle.result()


async def test_a_bound_input_reaches_the_action_and_never_the_model(temporal, queue):
    seen = []

    def balance(account_id: str, currency: str):
        seen.append(account_id)
        return {"amount": 5}

    with ScriptedModel([call("balance", currency="EUR"), say("Five.")]) as model:
        async with hosted(temporal, queue, model, modules={"bank": [balance]}) as client:
            _, (acted, replied) = await looped(client, queue, bound_parameters={"account_id": "acct_1"})
    assert seen == ["acct_1"]
    assert "acct_1" not in str(model.requests)
    assert (acted.action_result, acted.text, acted.failure) == ({"amount": 5}, '{"amount":5}', None)
    assert (acted.event.parameters, acted.event.smart_chain_binding_name) == ({"currency": "EUR"}, "bank.balance")
    assert (replied.text, replied.event) == ("Five.", AgentMessage(text="Five."))


async def test_an_action_is_withheld_until_the_one_it_requires_has_succeeded(temporal, queue):
    @action(requires=["Resolve"])
    def welcome(): ...

    answers = [call("find", email="x"), call("find", email="a@example.com"), call("welcome"), say("Sent.")]
    with ScriptedModel(answers) as model:
        async with (
            Endpoint((404, {"message": "no such user"}), (200, {})) as users,
            hosted(
                temporal, queue, model, modules={"team": [welcome]}, bindings={"Resolve": HttpBinding(url=users.url)}
            ) as client,
        ):
            await looped(client, queue, custom_actions=[custom("find", "flow://Resolve", email={})])
    assert ["welcome" in tools_of(request) for request in model.requests] == [False, False, True, True]
    assert "Resolve must succeed first" in str(model.requests[0])


async def test_history_holds_no_secret_and_no_unmapped_field_and_replays_without_the_bindings(
    temporal, queue, monkeypatch
):
    monkeypatch.setenv("TOKEN", "secret-token")

    @action(outputs={"tier": "tier"})
    def customer():
        return {"tier": "gold", "notes": "unmapped-notes"}

    answers = [
        call("customer"),
        call("order"),
        call("level", sku="X"),
        call("sum_up", text="a"),
        say("Brief."),
        say("Done."),
    ]
    async with Endpoint(
        (503, {"trace": "unmapped-trace"}, {"Retry-After": "0.01"}), (200, {"state": "sent", "card": "unmapped-card"})
    ) as shop:
        bindings = {
            "Order": HttpBinding(
                url=shop.url + "/?key=${TOKEN}", headers={"Key": "${TOKEN}"}, outputs={"status": "state"}
            ),
            "stock": McpBinding(
                command=sys.executable,
                args=[stock_server.__file__],
                env={"TOKEN": "${TOKEN}"},
                tools={"level": {"outputs": {"left": "count"}}},
            ),
            "SumUp": PromptBinding(template="Sum up {{ text }}"),
        }
        with ScriptedModel(answers) as model:
            async with hosted(temporal, queue, model, modules={"crm": [customer]}, bindings=bindings) as client:
                actions = [custom("order", "Order"), custom("sum_up", "SumUp", text={})]
                handle, results = await looped(client, queue, custom_actions=actions)
    assert [result.action_result for result in results] == [
        {"tier": "gold"},
        {"status": "sent"},
        {"left": 3},
        "Brief.",
        None,
    ]
    stored = await history_bytes(handle)
    assert b'"tier":"gold"' in stored
    for private in (b"secret-token", b"unmapped-", model.environment["OPENAI_API_KEY"].encode()):
        assert private not in stored
    for changed in ({}, {"Order": ActivityBinding(activity="GetOrder")}):
        replayer = Replayer(workflows=[Loop], plugins=[TurnstepPlugin(bindings=changed)])
        assert (await replayer.replay_workflow(await handle.fetch_history())).replay_failure is None


@pytest.mark.parametrize("server", ["still working", "silent"])
async def test_a_refund_happens_at_most_once_with_a_model_that_would_pick_it_again(temporal, queue, server):
    refunded = []

    async def bank(request):
        key = request.headers["idempotency-key"]
        if key not in refunded:
            refunded.append(key)
        elif server == "still working":
            return 409, {"message": "in progress"}, {"Retry-After": "0"}
        return "hang"

    def insist(request):
        return call("refund") if "refund" in tools_of(request) else say("A person will check it.")

    with ScriptedModel(insist) as model:
        async with Endpoint(bank) as payments:
            bindings = {"Refund": HttpBinding(url=payments.url, timeout=1, attempts=2)}
            async with hosted(temporal, queue, model, agents=[REFUNDS], bindings=bindings) as client:
                conversation = ConversationClient(client, queue, agent="refunds", task_queue=queue)
                await conversation.send("Refund me.")
                model.script(call("refund"))  # even a pick of what is no longer offered
                assert (await conversation.send("Try again!")).reply == "A person will check it."
    assert (len(refunded), len(payments.requests)) == (1, 2)
    assert "outcome is unknown" in str(model.requests[1])


async def test_a_missing_binding_fails_at_once_with_the_nearest_names(temporal):
    async with acting(temporal, bindings={"GetOrder": HttpBinding(url="http://shop.example")}) as act:
        failure = (await act("flow://getordr")).failure
    assert (failure.kind, failure.message) == (
        "escalate",
        'There is no binding "flow://getordr"; did you mean "GetOrder"?',
    )


async def test_the_bindings_can_be_on_another_queue(temporal):
    async with acting(temporal) as act, acting(temporal, modules={"shop": [lambda: "there"]}) as other:
        assert (await act("<lambda>", task_queue=other.queue)).result == "there"
        assert "no binding" in (await act("absent", task_queue=other.queue)).failure.message


async def test_a_repeat_runs_only_as_a_retry(temporal):
    async with Endpoint((200, {"id": 1})) as shop:
        bindings = {"Once": HttpBinding(url=shop.url, attempts=1), "Thrice": HttpBinding(url=shop.url)}
        async with acting(temporal, bindings=bindings) as act:
            for target in ("Once", "Removed"):
                assert (await act(target, repeat=True)).failure.outcome_unknown
            assert not shop.requests
            assert (await act("Thrice", repeat=True)).result == {"id": 1}
            shop.answers = [(400, {"message": "already refunded"})]
            assert (await act("Thrice", repeat=True)).failure.outcome_unknown


async def test_only_unbound_targets_are_simulated(temporal):
    def real():
        return "real"

    def simulate(call):
        if call.target == "Refuse":
            raise ActionFailed("ask_user", "No.")
        return {"count": "2", "other": 1}

    async with acting(temporal, modules={"shop": [real]}, simulate=simulate) as act:
        handle = await act.start(call_of("real"), call_of("Count", outputs={"count": "integer"}), call_of("Refuse"))
        outcomes = await handle.result()
    assert [(each.result, each.simulated) for each in outcomes] == [("real", False), ({"count": 2}, True), (None, True)]
    assert outcomes[2].failure.message == "No."


@workflow.defn
class Unsendable:
    @workflow.run
    async def run(self) -> list[str]:
        values = ("x" * limits.PAYLOAD_BYTES, object(), "\ud800")
        calls = (call_of("Shop", {"note": value}) for value in values)
        return [(await perform(each, summary="é" * 500)).failure.message for each in calls]


async def test_inputs_that_temporal_could_not_carry_are_refused(temporal):
    async with acting(temporal, workflows=[Unsendable]) as act:
        large, *others = await act.client.execute_workflow(Unsendable.run, id=act.queue, task_queue=act.queue)
    assert "payload limit" in large
    assert others == ["The inputs of Shop are not JSON data."] * 2


async def test_cancelling_the_workflow_stops_its_action(temporal):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with acting(temporal, modules={"shop": [action(timeout=600)(wait)]}) as act:
        handle = await act.start(call_of("wait"))
        await started.wait()
        await handle.cancel()
        with pytest.raises(WorkflowFailureError) as raised:
            await handle.result()
        await stopped.wait()
    assert isinstance(raised.value.cause, CancelledError)
