"""Earlier calls count for the action that made them, and for no other of the same name."""

import pytest
from temporalio import workflow

from tests.hosting import hosting
from tests.steps.stepping import acted, custom, request, stepping, user
from turnstep.schemas import Action, Agent, Config, CustomAction, PythonBinding, Selection, SelectionRequest, Topic
from turnstep.schemas.calls import Contract
from turnstep.schemas.openai_messages import events_from_openai
from turnstep.steps import ActionFailed, action
from turnstep.testing import call, say
from turnstep.workflows import select_tool

LOST = {"kind": "escalate", "message": "lost", "outcome_unknown": True}


def of(module_id, action_id, **more):
    return custom(action_id, module_id, **{"smart_chain_binding_name": f"{module_id}-{action_id}"} | more)


def ran(module_id, action_id, **more):
    return acted(action_id, module_id=module_id, **{"smart_chain_binding_name": f"{module_id}-{action_id}"} | more)


REFUND = of("billing", "refund", requires=["verify"])
VERIFY = [of("billing", "verify"), of("shipping", "verify")]


class Worker:
    """It has the module `auth`, whose `reset` requires its `verify`."""

    def offered(self):
        return [
            CustomAction(**of("auth", name, smart_chain_binding_name=f"auth.{name}")) for name in ("verify", "reset")
        ]

    def contract(self, target):
        name = target.removeprefix("auth.")
        requires = {"verify": [], "reset": ["auth.verify"]}.get(name)
        return None if requires is None else Contract(name=f"auth.{name}", requires=requires)


@workflow.defn(sandboxed=False)
class Select:
    @workflow.run
    async def run(self, request: SelectionRequest) -> Selection:
        return await select_tool(request)


@pytest.mark.parametrize("named", [{}, {"smart_chain_binding_name": None}])
@pytest.mark.parametrize(("module_id", "withheld"), [("billing", []), ("shipping", ["refund"]), ("gone", ["refund"])])
async def test_a_requirement_means_the_action_of_its_own_module(step, module_id, withheld, named):
    history = [user("a"), ran(module_id, "verify", **named)]
    assert list((await step(say("ok"), history=history, custom_actions=[REFUND, *VERIFY])).withheld) == withheld


@pytest.mark.parametrize("required", ["verify", "shipping.verify", "shipping-verify"])
async def test_an_action_of_another_module_is_required_by_id_or_by_binding(step, required):
    actions = [{**REFUND, "requires": [required]}, VERIFY[1]]
    assert list((await step(say("ok"), custom_actions=actions)).withheld) == ["refund"]
    assert not (await step(say("ok"), custom_actions=actions, history=[ran("shipping", "verify")])).withheld


@pytest.mark.parametrize("named", [{}, {"smart_chain_binding_name": None}])
async def test_a_workers_module_is_not_satisfied_by_a_namesake(named):
    async with stepping(registry=Worker()) as step:
        selection = await step(say("ok"), history=[ran("shipping", "verify", **named)], custom_actions=[])
    assert list(selection.withheld) == ["reset"]


@pytest.mark.parametrize("named", [{}, {"smart_chain_binding_name": None}])
async def test_an_unknown_outcome_withholds_no_namesake(step, named):
    history = [user("a"), ran("shipping", "verify", failure=LOST, **named)]
    selection = await step(call("verify"), history=history, custom_actions=VERIFY)
    assert (selection.module_id, len(step.sent["tools"])) == ("billing", 1)


async def test_an_id_is_not_taken_for_a_binding_of_that_name(step):
    actions = [of("billing", "check", smart_chain_binding_name="verify"), VERIFY[1]]
    selection = await step(say("ok"), history=[ran("shipping", "verify", failure=LOST)], custom_actions=actions)
    assert list(selection.withheld) == ["verify"]
    selection = await step(say("ok"), ledger={"unsettled": ["verify"]}, custom_actions=actions)
    assert list(selection.withheld) == ["check"]


async def test_an_imported_call_of_no_module_counts_by_its_id(step):
    called = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "verify", "arguments": "{}"}}]}
    for answers, withheld in [
        ([{"role": "tool", "tool_call_id": "1", "content": "ok"}], []),
        ([], ["refund", "verify"]),
    ]:
        history = [event.model_dump() for event in events_from_openai([called, *answers])]
        assert list((await step(say("ok"), history=history, custom_actions=[REFUND, VERIFY[0]])).withheld) == withheld


async def test_a_ledger_that_a_caller_wrote_may_hold_bare_ids(step):
    ledger = {"succeeded": ["verify"], "unsettled": ["verify"]}
    assert list((await step(say("ok"), ledger=ledger, custom_actions=[REFUND, VERIFY[0]])).withheld) == ["verify"]


@pytest.mark.parametrize(("module_id", "withheld"), [("billing", []), ("shipping", ["refund"])])
async def test_a_call_that_left_the_window_keeps_its_module(temporal, queue, module_id, withheld):
    asked = request([ran(module_id, "verify"), user("a")], custom_actions=[REFUND, *VERIFY], max_history_events=1)
    async with hosting(
        temporal, queue, Agent(name="a", topics=[Topic(name="a")]), [say("ok")], workflows=[Select]
    ) as h:
        selection = await h.client.execute_workflow(Select.run, SelectionRequest(**asked), id=queue, task_queue=queue)
    assert list(selection.withheld) == withheld


async def test_a_tool_is_not_withheld_for_a_binding_of_its_name(temporal, queue):
    def lose() -> str:
        raise ActionFailed("escalate", "Lost.", outcome_unknown=True)

    @action
    def send() -> str:
        return "Sent."

    actions = [Action(name="post", target="send"), Action(name="send", target="test.send")]
    agent = Agent(name="mail", start="desk", topics=[Topic(name="desk", actions=actions)])
    config = Config(bindings={"send": PythonBinding(function=lose)})
    async with hosting(temporal, queue, agent, [call("post"), say("Lost.")], actions=[send], config=config) as h:
        selected = (await h.conversation().send("Post it")).trace[-1]
    assert (selected.offered, list(selected.withheld)) == (["send"], ["post"])
