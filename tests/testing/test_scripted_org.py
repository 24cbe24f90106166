"""The stand-in org refuses what Salesforce's guides say that an org refuses."""

import httpx2
import pytest

from tests.scripting import loaded
from turnstep.testing import ScriptedOrg

ID = "001000000000001AAA"
SCRIPT = """
start_agent a:
    actions:
        get:
            target: "flow://Get"
            inputs:
                day: date
                    is_required: True
            outputs:
                totals: list[number]
        tell:
            target: "slack://Tell"
"""


@pytest.fixture(scope="module")
def org():
    with ScriptedOrg([loaded(SCRIPT)]) as org:
        org.action("apex://Save", inputs={"account": "Account", "n": "integer"})
        org.action("prompt://Sum", inputs={"Input:Account": "Account"})
        yield org


@pytest.fixture(scope="module")
def http(org):
    with httpx2.Client(base_url=f"{org.url}/services/") as http:
        credentials = org.settings.client_id, org.settings.client_secret
        token = http.post("oauth2/token", data={"grant_type": "client_credentials"}, auth=credentials).json()
        http.headers["authorization"] = f"Bearer {token['access_token']}"
        yield http


def test_a_scripts_action_is_listed_described_and_answered_with_samples(http):
    assert http.get("data/v66.0/actions/custom/flow").json() == {"actions": [{"name": "Get"}]}
    described = http.get("data/v66.0/actions/custom/flow/Get").json()
    assert [(each["name"], each["type"], each["required"]) for each in described["inputs"]] == [("day", "DATE", True)]
    assert described["outputs"][0]["maxOccurs"] > 1
    answer = http.post("data/v66.0/actions/custom/flow/Get", json={"inputs": [{"day": "2030-01-01"}]})
    assert answer.json()[0]["outputValues"] == {"Flow__InterviewStatus": "Finished", "totals": [1]}
    assert answer.headers["sforce-limit-info"].startswith("api-usage=")


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("v66.0/actions/custom/flow/Got", {"inputs": [{}]}, 404, "NOT_FOUND"),
        ("v59.0/actions/custom/generatePromptResponse/Sum", {"inputs": [{}]}, 404, "NOT_FOUND"),
        ("v66.0/actions/custom/flow/Get", {"day": "2030-01-01"}, 400, "JSON_PARSER_ERROR"),
        ("v66.0/actions/custom/flow/Get", {"inputs": [{}]}, 400, "REQUIRED_FIELD_MISSING"),
        ("v66.0/actions/custom/flow/Get", {"inputs": [{"day": "soon"}]}, 400, "INVALID_ARGUMENT_TYPE"),
        ("v66.0/actions/custom/apex/Save", {"inputs": [{"other": 1}]}, 400, "INVALID_INPUT"),
        ("v66.0/actions/custom/apex/Save", {"inputs": [{"n": 1.0}]}, 400, "INVALID_ARGUMENT_TYPE"),
        ("v66.0/actions/custom/apex/Save", {"inputs": [{"account": {"Id": ID}}]}, 400, "attributes.type"),
        (
            "v66.0/actions/custom/generatePromptResponse/Sum",
            {"inputs": [{"Account": {"Id": ID}}]},
            400,
            "INVALID_INPUT",
        ),
        ("v66.0/actions/custom/generatePromptResponse/Sum", {"inputs": [{"Input:Account": ID}]}, 400, "the Id of"),
    ],
)
def test_a_faulty_call_is_refused_and_runs_nothing(org, http, path, body, status, code):
    org.calls.clear()
    answer = http.post(f"data/{path}", json=body)
    assert (answer.status_code, code in answer.text, org.calls) == (status, True, [])


def test_only_a_form_with_the_secret_signs_in_and_only_a_token_calls(org, http):
    form = {"grant_type": "client_credentials", **org.settings.model_dump(include={"client_id", "client_secret"})}
    assert http.post("oauth2/token", json=form).json()["error"] == "unsupported_grant_type"
    assert http.post("oauth2/token", data=form | {"client_secret": "no"}).json()["error"] == "invalid_client"
    answer = http.get("data/v66.0/actions/custom/flow", headers={"authorization": "Bearer no"})
    assert (answer.status_code, answer.json()[0]["errorCode"]) == (401, "INVALID_SESSION_ID")


def test_an_idempotency_key_stops_no_second_run_and_maintenance_stops_any(org, http):
    org.calls.clear()
    org.fail_next("maintenance")
    request = {"json": {"inputs": [{}]}, "headers": {"idempotency-key": "k"}}
    statuses = [http.post("data/v66.0/actions/custom/apex/Save", **request).status_code for _ in range(3)]
    assert (statuses, len(org.calls)) == ([503, 200, 200], 2)


def test_a_mistake_in_a_test_is_named(org):
    with pytest.raises(ValueError, match="no org could run"):
        org.action("slack://Tell")
    with pytest.raises(ValueError, match="use one of failed_flow"):
        org.fail_next("lock")
