"""What is sent to an org, and what its answers mean."""

import pytest

from tests.acting import Endpoint, acting, configured
from turnstep.schemas import limits
from turnstep.steps.actions.kinds import salesforce
from turnstep.steps.config.references import ConfigError
from turnstep.steps.salesforce.targets import NotInOrg, route_of
from turnstep.testing import raw

ID = "001000000000001AAA"
BOUND = '[bindings.Save]\nkind = "salesforce"\n'


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(salesforce, "LOCK_PAUSE_SECONDS", 0)


@pytest.fixture
async def attempt(org, worker):
    return await worker(org.toml)


def failed(code, message="no"):
    return raw(400, [{"isSuccess": False, "errors": [{"statusCode": code, "message": message}], "outputValues": None}])


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ("flow://Get_Order", "custom/flow/Get_Order"),
        ("APEX://acme__Orders", "custom/apex/acme__Orders"),
        ("prompt://Sum", "custom/generatePromptResponse/Sum"),
        ("generatePromptResponse://Sum", "custom/generatePromptResponse/Sum"),
        ("standardInvocableAction://emailSimple", "standard/emailSimple"),
        ("externalService://Bank.getRate", "custom/externalService/Bank.getRate"),
        ("quickAction://Case.Close", "custom/quickAction/Case/Close"),
        ("quickAction://NewTask", "custom/quickAction/Global/NewTask"),
        ("expressionSet://Price", "custom/runExpressionSet/Price"),
        ("decisionTableAction://Tier_Default", "custom/decisionTableAction/Tier_Default"),
    ],
)
def test_a_target_has_its_address_in_the_api(target, path):
    assert route_of(target).path == path


@pytest.mark.parametrize("name", ["", "..", "a/../b", "a?b=1", "a#b", "a%2Fb", "a b", "a\n", "é", "a" * 300, "a..b"])
@pytest.mark.parametrize("scheme", ["flow", "apex", "externalService", "quickAction"])
def test_a_name_that_could_alter_the_url_is_refused(scheme, name):
    with pytest.raises(NotInOrg, match="no API name"):
        route_of(f"{scheme}://{name}")


@pytest.mark.parametrize(
    ("target", "reason"),
    [("Save", "no scheme"), ("flows://A", 'did you mean "flow"'), ("agent://A", "an agent"), ("mcpTool://A", '"mcp"')],
)
def test_a_refusal_gives_its_reason(target, reason):
    with pytest.raises(NotInOrg, match=reason):
        route_of(target)


async def test_inputs_go_as_the_org_takes_them_in_one_request(org, attempt):
    org.action("flow://Save", inputs={"n": "integer", "days": "list[date]", "note": "string", "on": "boolean"})
    outcome = await attempt(inputs={"n": 3.0, "days": ["2030-01-02"], "note": None, "on": False})
    assert (outcome.result, org.calls) == ({}, [("flow://Save", {"n": 3, "days": ["2030-01-02"], "on": False})])
    assert org.requests[1:] == ["POST /services/data/v66.0/actions/custom/flow/Save"]


async def test_a_record_for_apex_gets_the_type_that_the_org_describes_once(org, attempt):
    org.action("apex://Save", inputs={"one": "Account", "many": "list[Contact]", "plain": "object", "id": "id"})
    for _ in range(2):
        outcome = await attempt("apex://Save", {"one": ID, "many": [{"Name": "A"}], "plain": {"a": 1}, "id": ID})
    assert outcome.result == {}  # from `outputValues: null`
    assert org.calls[-1][1] == {
        "one": {"attributes": {"type": "Account"}, "Id": ID},
        "many": [{"attributes": {"type": "Contact"}, "Name": "A"}],
        "plain": {"a": 1},
        "id": ID,
    }
    assert sum(request.startswith("GET") for request in org.requests) == 1


@pytest.mark.parametrize(
    ("answer", "is_sent"),
    [
        *((raw(status, "<html>No</html>"), True) for status in (200, 400, 404, 405, 500, 501)),
        (raw(403, [{"errorCode": "INSUFFICIENT_ACCESS", "message": "no"}]), True),
        (raw(403, [{"errorCode": "REQUEST_LIMIT_EXCEEDED", "message": "no"}]), False),
        *((raw(status, ""), False) for status in (401, 429, 503, 504)),
    ],
)
async def test_an_action_with_no_description_runs_unless_the_org_takes_no_calls(
    org, attempt, monkeypatch, answer, is_sent
):
    serve = org._serve
    monkeypatch.setattr(org, "_serve", lambda method, *rest: answer if method == "GET" else serve(method, *rest))
    failure = (await attempt(inputs={"id": ID})).failure
    assert (failure is None, org.calls) == (is_sent, [("flow://Save", {"id": ID})] * is_sent)


@pytest.mark.parametrize("record", [ID, {"id": ID}, {"attributes": {"type": "Account"}, "Id": ID, "Name": "A"}])
async def test_a_template_gets_a_records_id_and_gives_its_text(org, attempt, record):
    org.action("prompt://Sum", {"promptResponse": "Hi"}, inputs={"Input:Account": "Account", "Input:Query": "string"})
    outcome = await attempt("prompt://Sum", {"Input:Account": record, "Input:Query": "?"}, promptResponse="string")
    assert outcome.result == {"promptResponse": "Hi"}
    assert org.calls[0][1] == {"Input:Account": {"Id": ID}, "Input:Query": "?"}


async def test_outputs_take_the_scripts_spelling_and_a_time_can_be_passed_on(org, attempt):
    org.action("flow://Save", {"TOTAL": 2.0, "Due": ["2030-01-02T03:04:05.000+0000"], "none": None, "spare": 1})
    outcome = await attempt(total="integer", due="list[datetime]", none="string")
    assert outcome.result == {"total": 2, "due": ["2030-01-02T03:04:05.000+00:00"], "none": None}


@pytest.mark.parametrize(
    ("answer", "kind", "unknown", "words"),
    [
        (failed("UNKNOWN_EXCEPTION", "A fault"), "escalate", False, "A fault"),
        (failed("REQUIRED_FIELD_MISSING", "Missing: a"), "ask_user", False, "Missing: a"),
        (failed("UNKNOWN_EXCEPTION", "FIELD_CUSTOM_VALIDATION_EXCEPTION: late"), "ask_user", False, "late"),
        (raw(200, [{"isSuccess": False, "errors": None}]), "escalate", False, "no reason"),
        ({"Flow__InterviewStatus": "Error"}, "escalate", False, "ended in an error"),
        ({"Flow__InterviewStatus": "Waiting"}, "escalate", True, "has not finished"),
        (raw(403, [{"errorCode": "API_DISABLED_FOR_ORG", "message": "off"}]), "escalate", False, "API_DISABLED"),
        (raw(404, [{"errorCode": "NOT_FOUND", "message": "none"}]), "escalate", False, "check --org"),
        (raw(503, "<html>Maintenance</html>"), "retry_later", False, "HTTP 503"),
        (raw(500, [{"errorCode": "UNKNOWN_EXCEPTION", "message": "?"}]), "escalate", True, "unknown"),
        (raw(504, ""), "escalate", True, "unknown"),
        (raw(200, "<html>Maintenance</html>"), "escalate", True, "unknown"),
        (raw(200, []), "escalate", True, "unknown"),
        (raw(200, " " * (limits.RESPONSE_BYTES + 1)), "escalate", True, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_each_answer_to_a_write_is_a_typed_failure(org, attempt, answer, kind, unknown, words):
    org.action("flow://Save", answer)
    failure = (await attempt()).failure
    assert (failure.kind, failure.outcome_unknown, len(org.requests)) == (kind, unknown, 2)
    assert words in failure.message


async def test_a_script_that_reads_the_status_gets_a_paused_flow(org, attempt):
    org.action("flow://Save", {"Flow__InterviewStatus": "Waiting"})
    assert (await attempt(Flow__InterviewStatus="string")).result == {"Flow__InterviewStatus": "Waiting"}


@pytest.mark.parametrize("target", ["flow://Save", "apex://Save"])
@pytest.mark.parametrize(("keys", "tries"), [("", 3), ("attempts = 1", 1)])
async def test_a_row_that_stays_locked_is_given_up(org, worker, target, keys, tries):
    org.action(target)
    org.fail_next("locked_row", 5)
    failure = (await (await worker(org.toml + BOUND + keys))(target)).failure
    assert (failure.kind, failure.outcome_unknown, len(org.requests) - 1) == ("retry_later", False, tries)


async def test_only_a_read_is_sent_again_whatever_the_attempts(org, temporal, tmp_path):
    org.action("prompt://Save", {"promptResponse": "Hi"})
    async with acting(temporal, configured(tmp_path, org.toml + BOUND + "attempts = 5")) as act:
        org.fail_next("lost_answer")
        assert (await act("flow://Save")).failure.outcome_unknown
        assert (await act("flow://Save", repeat=True)).failure.outcome_unknown
        assert len(org.calls) == 1
        org.fail_next("lost_answer")
        assert (await act("prompt://Save")).result == {"promptResponse": "Hi"}
        # So a worker's death, which no code of ours sees, is followed by no second attempt either.
        assert act.registry.contract("flow://Save").plan.attempts == 1


async def test_a_redirect_takes_the_token_nowhere(org, attempt):
    async with Endpoint() as elsewhere:
        org.action("flow://Save", raw(307, "", {"location": elsewhere.url}))
        assert "another address" in (await attempt()).failure.message
    assert not elsewhere.requests


async def test_a_binding_adds_terms_or_names_another_target_and_any_other_kind_wins(org, worker):
    more = '[bindings.Other]\nkind = "salesforce"\ntarget = "flow://Save"\n'
    more += '[bindings.Mine]\nkind = "activity"\nactivity = "mine"\n'
    attempt = await worker(org.toml + BOUND + 'confirm = true\ntimeout = 7\nrequires = ["flow://First"]\n' + more)
    contract = attempt.registry.contract
    assert (contract("flow://Save").confirm, contract("flow://Save").plan.timeout) == (True, 7)
    assert contract("flow://Save").requires == [contract("flow://First").name]
    assert [contract(each).read_only for each in ("flow://Save", "prompt://Save", "prompt://A")] == [False, True, True]
    assert contract("flow://Mine").plan.kind == "activity"
    assert (await attempt("slack://Other")).result == {}
    assert "a `target`" in (await attempt("Save")).failure.message


@pytest.mark.parametrize(
    ("keys", "project", "target", "version"),
    [
        ('api_version = "63.0"', "64.0", "flow://Save", 63),
        ("", "64.0", "flow://Save", 64),
        ("", "58.0", "prompt://Save", 60),
    ],
)
async def test_the_api_version_is_the_keys_or_the_projects(org, worker, tmp_path, keys, project, target, version):
    (tmp_path / "sfdx-project.json").write_text(f'\ufeff{{"sourceApiVersion": "{project}"}}')
    org.action(target)
    assert (await (await worker(org.toml + keys))(target)).result == {}
    assert f"/v{version}.0/" in org.requests[-1]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (BOUND, r"bindings.Save: needs an org; add a table \[salesforce\]"),
        ("{org}" + BOUND + 'target = "slack://A"', "bindings.Save.target: cannot run in the org"),
        ("{org}" + BOUND + '[bindings.B]\nkind = "salesforce"\ncheck = "Save"', "bindings.B.check: .* a `target`"),
    ],
)
async def test_a_binding_that_could_never_run_stops_the_worker(org, worker, config, message):
    with pytest.raises(ConfigError, match=message):
        await worker(config.format(org=org.toml))
