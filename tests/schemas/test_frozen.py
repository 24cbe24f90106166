"""How stored data grows."""

import json
from typing import Literal

import pytest
from pydantic import ValidationError

from turnstep.schemas import (
    ActionResult,
    Agent,
    AgentSettings,
    ConversationStart,
    Options,
    Progress,
    Selection,
    Topic,
    TurnResult,
)
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import Contract, Plan
from turnstep.schemas.conversation import Continuation, Memory
from turnstep.schemas.frozen import added

AGENT = Agent(name="shop", topics=[Topic(name="orders")])
NEW = {"added_later": 1}
EVENT = {"kind": "action", "module_id": "m", "action_id": "a", **NEW}


class LaterContract(Contract):
    hint: str = added("")
    approver: str = added("user", format=3)


class LaterBundle(Bundle):
    format: Literal[1, 2, 3] = 1
    contracts: dict[str, LaterContract] = {}


class LaterMemory(Memory):
    untrusted: bool = added(False, format=3)


class LaterContinuation(Continuation):
    memory: LaterMemory


def later_bundle(**fields):
    return LaterBundle(agent=AGENT, contracts={"Refund": LaterContract(name="Refund", **fields)}).pack()


def test_an_added_field_changes_nothing_while_it_has_its_default():
    assert later_bundle() == Bundle(agent=AGENT, contracts={"Refund": Contract(name="Refund")}).pack()


def test_a_reader_skips_a_field_that_it_may_skip():
    assert Bundle.unpack(later_bundle(hint="x")).contracts == {"Refund": Contract(name="Refund")}


def test_a_reader_refuses_a_rule_that_it_does_not_know():
    packed = later_bundle(approver="staff")
    assert LaterBundle.unpack(packed).contracts["Refund"].approver == "staff"
    with pytest.raises(ValidationError, match="format"):
        Bundle.unpack(packed)
    with pytest.raises(ValidationError, match="format"):
        Continuation.model_validate_json(
            LaterContinuation(bundle="", memory=LaterMemory(untrusted=True)).model_dump_json()
        )


def test_unknown_keys_are_skipped_at_every_depth_of_a_recorded_agent():
    class LaterTopic(Topic):
        greeting: str = added("")

    class LaterAgent(Agent):
        topics: list[LaterTopic]

    class WithLaterAgent(Bundle):
        agent: LaterAgent

    packed = WithLaterAgent(agent=LaterAgent(name="shop", topics=[LaterTopic(name="orders", greeting="Hi")])).pack()
    assert Bundle.unpack(packed).agent == AGENT


@pytest.mark.parametrize(
    ("model", "stored"),
    [
        (
            ConversationStart,
            {"agent": "a", "continuation": {"bundle": "", "memory": {"history": [EVENT], "ledger": NEW}}},
        ),
        (
            Selection,
            {"module_id": "m", "action_id": "a", "opaque": {"model_name": "m", "api": "a", "fields": {}, **NEW}},
        ),
        (ActionResult, {"should_execute_another_action": True, "event": EVENT}),
        (Plan, {"kind": "activity", "attempts": 1, "callee": {"name": "a", "fields": {"total": NEW}}}),
    ],
)
def test_unknown_keys_are_skipped_at_every_depth_of_a_record(model, stored):
    assert "added_later" not in model.model_validate_json(json.dumps(stored)).model_dump_json()


@pytest.mark.parametrize("model", [TurnResult, Progress])
def test_an_unknown_kind_of_trace_entry_is_skipped(model):
    trace = [{"kind": "dreamt", "of": "sheep"}, {"kind": "entered", "topic": "orders", **NEW}]
    read = model.model_validate_json(json.dumps({"number": 1, "message_id": "m", "trace": trace}))
    assert [entry.kind for entry in read.trace] == ["entered"]


@pytest.mark.parametrize(
    ("model", "typed"),
    [
        (Options, NEW),
        (AgentSettings, NEW),
        (Topic, {"name": "a", **NEW}),
        (ConversationStart, {"agent": "a", "history": [EVENT]}),
    ],
)
def test_what_people_type_still_refuses_an_unknown_key(model, typed):
    with pytest.raises(ValidationError, match="added_later"):
        model.model_validate(typed)
