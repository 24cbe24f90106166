"""Mistakes in the rules: those that stop a worker, and those that `turnstep check` finds."""

import json
import re

import pytest

from tests.acting import configured
from tests.app.commands.test_check import codes, run  # noqa: F401
from tests.consent.desk import SCRIPT
from tests.promises.test_stored import unpacked
from tests.scripting import loaded
from turnstep.agentscript import fragments
from turnstep.schemas import AgentSettings
from turnstep.schemas.bundle import Bundle
from turnstep.steps import ConfigError
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.hosting.agents import with_contracts


def toml(refund="", read="", billing="confirm = true", more=""):
    tables = {"Refund": refund, "Read": f'method = "GET"\n{read}', "Billing": billing}
    tables["CanRefund"] = 'outputs = { item = "item" }'
    return (
        "".join(
            f'[bindings.{name}]\nkind = "http"\nurl = "http://127.0.0.1:1"\n{keys}\n' for name, keys in tables.items()
        )
        + more
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (toml('confirm = "amount > 100"'), 'Refund.confirm: column 1: no name "amount"; write `@inputs.amount`'),
        (toml('confirm = "@input.amount > 1"'), 'did you mean "@inputs"'),
        (toml('confirm = "@inputs.amount > 1 && True"'), "write `and`"),
        (toml('confirm = "@inputs.amount > 1 } or True"'), "the end of the expression"),
        (toml(f'confirm = "{"(" * 200}1{")" * 200}"'), "levels of nesting"),
        (toml("confirm = 100"), "must be true, false, or an expression"),
        (toml('confirm = " "'), "Refund.confirm: is blank"),
        (toml('question = "Refund {!@inputs.amount?"'), "Refund.question: column"),
        (toml('check = "CanRefnud"'), 'nothing is bound to "CanRefnud"; did you mean "CanRefund"'),
        (toml('check = "Refund"'), '"Refund" has `check`'),
        (toml('check = "Billing"'), '"Billing" has `confirm`'),
        (toml('approver = "boss"'), "'user' or 'staff'"),
        (toml('guarded = "amount"'), "or a list of inputs"),
        (toml('guarded = ["amont"]\nparameters = { properties = { amount = {} } }'), 'did you mean "amount"'),
        (toml("read_only = true\nrepeatable = false"), "implies `repeatable`"),
        (toml(more='[agent.desk]\ninput_guard = "Mask"'), 'agent.desk.input_guard: nothing is bound to "Mask"'),
    ],
)
def test_a_mistake_in_a_rule_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        Catalog(configured(tmp_path, text), fragments)


@pytest.mark.parametrize(
    ("keys", "read_only", "repeatable"),
    [
        ("", True, True),
        ("repeatable = false", False, False),
        ("read_only = false", False, False),
        ("read_only = false\nrepeatable = true", False, True),
    ],
)
def test_a_get_only_reads_unless_it_is_said_not_to(tmp_path, keys, read_only, repeatable):
    contract = Catalog(configured(tmp_path, toml(read=keys)), fragments).contract("Read")
    assert (contract.read_only, contract.plan.repeatable) == (read_only, repeatable)


RULES = [
    'confirm = "@inputs.amount > 1"',
    'check = "CanRefund"',
    'question = "Sure?"',
    'approver = "staff"',
    "untrusted = true",
    "guarded = true",
]
SETTINGS = [{"input_guard": "Read"}, {"output_guard": "Read"}, {"yes_words": ["ja"]}, {"no_words": ["nee"]}]


@pytest.mark.parametrize(
    ("rule", "settings", "number"),
    [("confirm = true", {}, 1), *((rule, {}, 2) for rule in RULES), *(("", each, 2) for each in SETTINGS)],
)
def test_each_rule_that_the_first_release_lacks_raises_the_format(tmp_path, rule, settings, number):
    catalog = Catalog(configured(tmp_path, toml(rule)), fragments)
    bundle = with_contracts(Bundle(agent=loaded(SCRIPT), settings=AgentSettings(**settings)), catalog.contract)
    assert unpacked(bundle.pack())["format"] == number
    assert Bundle.unpack(bundle.pack()).contracts == bundle.contracts


OURS = {
    "unguarded-write",
    "unasked-question",
    "hidden-guarded-input",
    "unknown-input",
    "unknown-output",
    "unknown-variable",
}
UNTRUSTED = "untrusted = true"


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (toml(), []),
        (toml(read=UNTRUSTED), ["unguarded-write"]),
        (toml("confirm = true", UNTRUSTED, billing=""), ["unguarded-write"]),
        *(
            (toml(rule, UNTRUSTED), [])
            for rule in ("confirm = true", 'check = "CanRefund"', "guarded = true", "read_only = true")
        ),
        (toml('confirm = "@inputs.amuont > 1"'), ["unknown-input"]),
        (toml('confirm = "@variables.risky"'), ["unknown-variable"]),
        (toml('guarded = ["iban"]'), ["unknown-input"]),
        (toml('confirm = true\nquestion = "{!@inputs.sum}?"'), ["unknown-input"]),
        (toml('confirm = "@outputs.item"'), ["unknown-output"]),
        (toml('confirm = "@outputs.itme"\ncheck = "CanRefund"'), ["unknown-output"]),
        (toml('confirm = "@outputs.item and @inputs.amount > @variables.risk"\ncheck = "CanRefund"'), []),
        (toml('approver = "staff"'), ["unasked-question"]),
        (toml('guarded = ["amount"]\nquestion = "Sure?"'), ["hidden-guarded-input"]),
    ],
)
def test_check_finds_what_is_wrong_with_the_rules(run, text, found):  # noqa: F811
    result = run("--format", "json", files={"desk.agent": SCRIPT, "turnstep.toml": f'agents = ["desk.agent"]\n{text}'})
    assert [code for each in codes(result).values() for code in each if code in OURS] == found, json.dumps(
        result.stdout
    )
    assert result.exit_code == any(code.startswith("unknown") for code in found)
