"""`turnstep check` of an agent whose targets run in an org, with `--org` and without."""

import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from tests.acting import configured
from tests.scripting import loaded
from turnstep.app.commands.check import check
from turnstep.app.doctor.parts import _project
from turnstep.app.doctor.services import salesforce
from turnstep.steps.config.references import ConfigError
from turnstep.steps.config.settings import Settings
from turnstep.testing import ScriptedOrg, raw

SCRIPT = """\
start_agent orders:
    description: "Orders of the shop"
    actions:
        get_order:
            description: "Finds one purchase."
            target: "flow://GetOrder"
            inputs:
                number: string
                    description: "As on the receipt"
            outputs:
                total: number
    reasoning:
        actions:
            get_order: @actions.get_order
"""


@pytest.fixture
def org(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ScriptedOrg([loaded(SCRIPT)]) as org:
        yield org


def checked(config, *flags, script=SCRIPT):
    """The exit status, and each finding's code, line and message."""
    Path("shop.agent").write_text(script)
    Path("turnstep.toml").write_text(config)
    cli = typer.Typer()
    cli.command()(check)
    done = CliRunner().invoke(cli, [".", "--no-meaning", "--format", "json", *flags], catch_exceptions=False)
    found = [each for line in done.stdout.splitlines() for each in json.loads(line)["diagnostics"]]
    return done.exit_code, [(each["code"], each["line"], each["message"]) for each in found]


def without_secret(org):
    return org.toml.replace(org.settings.client_secret, "${UNSET_SECRET}")


def test_a_plain_check_needs_no_secret_and_asks_the_org_nothing(org):
    assert checked(without_secret(org), "--strict") == (0, [])
    assert not org.requests


def test_a_target_that_the_org_cannot_run_is_reported_until_it_is_bound(org):
    script = SCRIPT.replace("flow://GetOrder", "apex://Orders.get")
    _, [(code, line, message)] = checked(org.toml, script=script)
    assert (code, line) == ("unbound-target", 4) and "write apex://Orders if" in message
    binding = '[bindings."Orders.get"]\nkind = "salesforce"\ntarget = "flow://GetOrder"'
    assert checked(org.toml + binding, "--org", script=script) == (0, [])


def test_a_binding_to_the_org_needs_a_scheme_from_somewhere(org):
    config = org.toml + '[bindings.GetOrder]\nkind = "salesforce"'
    _, found = checked(config, script=SCRIPT.replace("flow://", ""))
    assert [code for code, _, message in found if "give bindings.GetOrder a `target`" in message] == ["unbound-target"]


def test_an_action_that_cannot_be_described_hides_no_other(org, monkeypatch):
    serve, denied = org._serve, raw(403, [{"errorCode": "INSUFFICIENT_ACCESS", "message": "no"}])
    monkeypatch.setattr(org, "_serve", lambda *request: denied if "Vet" in request[1] else serve(*request))
    org.action("flow://GetOrder", outputs={})
    _, found = checked(org.toml + '[bindings.vet]\nkind = "salesforce"\ntarget = "apex://Vet"', "--org")
    assert "INSUFFICIENT_ACCESS" in found[0][2] and "has no output" in found[1][2]


def test_an_agent_that_matches_its_org_passes_and_no_action_runs(org):
    assert checked(org.toml, "--org", "--strict") == (0, [])
    assert org.requests == ["POST /services/oauth2/token", "GET /services/data/v66.0/actions/custom/flow/GetOrder"]


@pytest.mark.parametrize(
    ("theirs", "code", "line", "words"),
    [
        ({"inputs": {"numbers": "string"}}, "org-mismatch", 8, 'has no input "number"; did you mean "numbers"?'),
        ({"inputs": {"number": "string", "shop": "id"}, "required": ["shop"]}, "org-mismatch", 4, 'input "shop"'),
        ({"inputs": {"number": "list[string]"}}, "org-mismatch", 8, "`string` here, and `list[string]`"),
        ({"inputs": {"number": "boolean"}}, "org-mismatch", 8, "`string` here, and `boolean`"),
        ({"outputs": {"sum": "number"}}, "org-mismatch", 11, 'has no output "total"'),
        ({"outputs": {"total": "Order"}}, "org-mismatch", 11, "`number` here, and `Order`"),
        ({"outputs": {"total": "string"}}, "org-difference", 11, "only some values"),
        ({"inputs": {"Number": "string"}}, "org-difference", 8, 'spells this input "Number"'),
        ({"required": ["number"]}, "org-difference", 8, "add `is_required: True`"),
    ],
)
def test_each_difference_from_the_org_is_reported_at_its_line(org, theirs, code, line, words):
    org.action("flow://GetOrder", **theirs)
    status, [found] = checked(org.toml, "--org")
    assert (status, *found[:2]) == (int(code == "org-mismatch"), code, line)
    assert words in found[2]


def test_what_a_call_makes_up_for_is_no_difference(org):
    org.action("flow://GetOrder", inputs={"number": "Order", "spare": "date"}, outputs={"TOTAL": "currency"})
    assert checked(org.toml, "--org") == (0, [])


@pytest.mark.parametrize(("theirs", "status"), [("STRING", 0), ("BOOLEAN", 1)])
def test_an_input_described_without_a_count_may_be_a_list(org, monkeypatch, theirs, status):
    described = {"inputs": [{"name": "number", "type": theirs, "required": False}], "outputs": []}
    monkeypatch.setattr(org, "_serve", lambda *_: raw(200, described))
    script = SCRIPT.replace("number: string", "number: list[string]").replace("total: number", "")
    assert checked(org.toml, "--org", script=script.replace("outputs:", ""))[0] == status


def test_an_action_that_the_org_lacks_is_an_error_with_the_nearest_name(org):
    org.action("flow://acme__ListOrders")
    status, [(_, _, message)] = checked(org.toml, "--org", script=SCRIPT.replace("//GetOrder", "//ListOrders"))
    assert (status, message) == (1, 'the org has no "flow://ListOrders"; did you mean "acme__ListOrders"?')
    status, [(_, _, message)] = checked(org.toml + '[bindings.vet]\nkind="salesforce"\ntarget="apex://Vet"', "--org")
    assert status == 1 and message.startswith('bindings.vet: the org has no "apex://Vet"; deploy')


def test_a_comparison_that_cannot_be_made_is_an_error_and_never_a_pass(org):
    for config, words in [
        (without_secret(org), "salesforce.client_secret: the environment variable UNSET_SECRET is not set"),
        (org.toml.replace("-secret", "-wrong"), "invalid_client"),
        ("", "--org needs a table [salesforce]"),
    ]:
        status, found = checked(config, "--org")
        assert status == 1 and [message for _, _, message in found if words in message]


async def test_the_doctor_reads_the_secrets_and_leaves_the_org_alone(org, tmp_path):
    config = configured(tmp_path, org.toml)
    found = [finding async for finding in salesforce(config.salesforce, config)]
    assert [each.verdict for each in found] == ["ok", "note"] and "check --org" in found[1].text
    (tmp_path / "shop.agent").write_text(SCRIPT.replace("flow://", "slack://"))
    config = configured(tmp_path, 'agents = ["shop.agent"]\n' + without_secret(org))
    with pytest.raises(ConfigError, match="UNSET_SECRET"):
        await anext(salesforce(config.salesforce, config))
    [wrong] = [finding.text async for finding in _project(Settings(), config) if finding.verdict == "wrong"]
    assert "slack://GetOrder (not for the org: " in wrong
    assert not org.requests
