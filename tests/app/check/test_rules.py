import re
from pathlib import Path

import pytest

from tests.scripting import SHOP, loaded
from turnstep.app.check import wording
from turnstep.app.check.checker import findings
from turnstep.app.check.findings import RULES
from turnstep.schemas import Action, Agent, Topic
from turnstep.schemas.statements import Set


def found(agent):
    return list(findings(loaded(agent) if isinstance(agent, str) else agent, None))


def codes(agent):
    return [finding.code for finding in found(agent)]


def edited(*pairs):
    text = SHOP
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def test_a_sound_agent_gets_no_warning():
    assert found(SHOP) == []


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("generic-name", "ProcessRequest HandleData ManageOrders EmailHandler OrderManager get_data do_stuff action1"),
        ("generic-name", "process_customer_data ProcessOrderInfo run_account_logic process_user doClientTask"),
        (None, "process_refund_request run_payroll get_customer_data run_nightly_backup_task"),
        ("several-jobs", "LookupOrCreateOrUpdateUser validate_and_submit_claim"),
        ("transport-name", "GetOrderViaGraphQL fetch_order_via_rest CallBillingAPI get_order_http"),
        (None, "process_refund notify_manager get_terms_and_conditions find_by_email_or_phone send_via_email"),
        (None, "create_api_key book_rest_day GetOrderStatus pay_utility"),
    ],
)
def test_a_name_is_judged_by_its_words(code, names):
    for name in names.split():
        assert [finding.code for finding in wording.check_name("action", name, None)] == [code] * bool(code), name


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (None, "missing-description"),
        (" ", "missing-description"),
        ("Updates a phone number", "echo-description"),
        ("Changes the phone.", "echo-description"),
        ("This action allows the system to store a new mobile", "boilerplate-description"),
        ("Stores a mobile. Needs a code. Sends a text.", "long-description"),
        ("Stores a mobile, e.g. A work one in the U.S. Army, at v1.2. Needs a code.", None),
        ("Updates the phone number on a verified account", None),
        ("電話番号を更新します。", None),
    ],
)
def test_a_description_must_add_something_and_be_short(text, code):
    result = wording.check_description("action", "UpdatePhoneNumber", text, None, wording.ACTION_SENTENCES)
    assert [finding.code for finding in result] == [code] * bool(code)


@pytest.mark.parametrize(
    ("name", "text", "is_echo"),
    [
        ("FindInventoryItems", "Searches inventory.", True),
        ("get_invoices", "Lists all invoices", True),
        ("CreateTicket", "Opens a new ticket.", True),
        ("billing_dispute", "Handles billing disputes", True),
        ("FindInventoryItems", "Searches inventory by colour and size.", False),
        ("get_invoices", "Deletes invoices", False),
    ],
)
def test_a_synonym_adds_nothing_to_a_name(name, text, is_echo):
    result = wording.check_description("action", name, text, None, wording.ACTION_SENTENCES)
    assert [finding.code for finding in result] == ["echo-description"] * is_echo


def test_a_topic_may_have_three_sentences():
    assert codes(edited("Tracks parcels", "Finds it. Ships it. Tracks parcels")) == []
    assert codes(edited("Tracks parcels", "Packs it. Finds it. Ships it. Tracks parcels")) == ["long-description"]


def test_only_what_a_model_reads_needs_a_description():
    bare = ('      description: "Finds what is owed on one purchase"\n', "", 'description: "As printed', 'schema: "')
    assert codes(edited(*bare)) == ["missing-description", "undescribed-input"]
    assert (
        codes(edited(*bare, "with order_id = ...", 'with order_id = "o1"\n        description: "Finds a debt"')) == []
    )


def test_outputs_count_only_if_the_model_sees_them():
    outputs = "".join(f"        o{number}: string\n" for number in range(8)) + "        total: number\n"
    assert codes(edited("        total: number\n", outputs)) == ["many-outputs"]
    assert codes(edited("        total: number\n", outputs + "          filter_from_agent: True\n")) == []


def second_tool(description, gate="True"):
    return (
        f'{SHOP}      second: @actions.get_order\n        description: "{description}"\n        available when {gate}\n'
    )


def test_two_tools_that_read_alike_are_shown_as_a_pair():
    [finding] = found(second_tool("Retrieves what is owed for one purchase"))
    assert finding.code == "similar-tools"
    assert all(part in finding.message for part in ('"look_up"', "Finds what", '"second"', "Retrieves what"))
    assert codes(second_tool("Finds when one purchase will arrive")) == []


@pytest.mark.parametrize(
    ("gate", "collides"),
    [
        ("@variables.paid", False),
        ("@variables.total > 1 and @variables.paid == True", False),
        ("@variables.total", True),
    ],
)
def test_tools_that_are_never_offered_together_do_not_collide(gate, collides):
    assert codes(second_tool("Finds what is owed on one purchase", gate)) == ["similar-tools"] * collides


def test_topics_collide_before_a_start_topic_and_before_the_agent_router():
    twin = 'subagent twin:\n  description: "Takes payments and tracks parcels"\n'
    routed = edited("@subagent.orders\n", "@subagent.orders\n      to_twin: @utils.transition to @subagent.twin\n")
    assert codes(routed + twin) == ["similar-topics"]
    assert codes(edited("start_agent", "subagent") + twin) == ["similar-topics"]


def test_one_action_in_two_topics_is_no_collision():
    def topic(name, description):
        return Topic(name=name, description=description, actions=[Action(name="search", description="Finds a page")])

    assert found(Agent(name="a", topics=[topic("novice", "First steps"), topic("expert", "Tuning advice")])) == []


def test_topics_that_only_reach_each_other_are_unreachable():
    island = 'subagent {}:\n  description: "Far away"\n  reasoning:\n    actions:\n      go: @subagent.{}\n'
    assert codes(SHOP + island.format("x", "y") + island.format("y", "x")) == ["unreachable-topic"] * 2


@pytest.mark.parametrize(
    ("declared", "dead"),
    [
        ("mutable boolean", True),
        ('mutable boolean\n    visibility: "External"', False),
        ("linked boolean", False),
        ("boolean = True", False),
    ],
)
def test_a_gate_is_dead_only_if_nobody_can_set_its_variable(declared, dead):
    text = edited("variables:\n", f"variables:\n  vip: {declared}\n", "when not @variables.paid", "when @variables.vip")
    assert codes(text) == ["dead-gate"] * dead


def test_a_variable_that_nothing_touches_is_unused():
    assert codes(edited("variables:\n", "variables:\n  spare: mutable string\n")) == ["unused-variable"]


def test_an_action_that_is_neither_offered_nor_run_is_unused_and_its_wording_is_not_judged():
    spare = '    handle_it:\n      target: "flow://Spare"\n    get_order:\n'
    assert codes(edited("    get_order:\n", spare)) == ["unused-action"]


def test_a_topics_description_is_judged_only_if_a_model_reads_it():
    echo = ("Tracks parcels and takes payments", "Orders")
    assert codes(edited(*echo)) == ["echo-description"]
    assert codes(edited(*echo, "@subagent.orders\n", '@subagent.orders\n        description: "Parcels"\n')) == []


def test_a_cycle_is_reported_once_and_only_if_nothing_breaks_it():
    there = (
        "  reasoning:\n    actions:\n      to",
        "  before_reasoning:\n    transition to @topic.orders\n  reasoning:\n    actions:\n      to",
    )
    [finding] = found(edited(*there) + "  after_reasoning:\n    transition to @topic.desk\n")
    assert (finding.code, finding.message.split(" repeats")[0]) == ("transition-cycle", "desk -> orders -> desk")
    assert (
        codes(edited(*there) + "  after_reasoning:\n    if @variables.paid:\n      transition to @topic.desk\n") == []
    )


def test_a_run_in_instructions_needs_a_guard():
    assert codes(edited("# The balance comes first.", "run @actions.get_order")) == ["unguarded-run"]
    assert codes(edited("| Look the order up with {!@actions.look_up}.", "run @actions.get_order")) == []


def test_a_hosted_topic_is_reported():
    assert codes(SHOP + '  schema: "node://shop/v1"\n') == ["hosted-topic"]


def test_an_agent_declared_in_python_cannot_use_a_variable_that_it_lacks():
    topic = Topic(name="t", before=[Set(variable="total", value={"kind": "constant"})])
    [finding] = found(Agent(name="a", topics=[topic], start="t"))
    assert (finding.severity, finding.code) == ("error", "unknown-variable")


def test_the_manual_lists_every_warning():
    manual = (Path(__file__).parents[3] / "docs/guides/check-a-script.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `([a-z][a-z-]+)` \|", manual, re.MULTILINE)) == set(RULES)
