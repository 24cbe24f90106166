"""The three ways to sign in, and the one session that all calls share."""

import asyncio
import json
import os

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from tests.acting import Endpoint
from turnstep.steps.config.references import ConfigError
from turnstep.testing import ScriptedOrg, raw

URL = 'url = "https://example.my.salesforce.com"\n'
SECRET = 'client_id = "a"\nclient_secret = "b"\n'
KEYED = URL + 'client_id = "a"\nusername = "u"\n'


@pytest.fixture(scope="module")
def keys():
    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private.decode(), key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


@pytest.fixture
def sf(tmp_path, monkeypatch):
    """A stand-in for the command. It prints what it is given for `org display` and `org auth`, and notes each use."""
    program = tmp_path / "sf"
    program.write_text('#!/bin/sh\necho "$*" >> asked\ncat "$2.json"\ngrep -q result "$2.json"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def prints(**answers):
        for name, answer in answers.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(answer))

    return prints


async def test_calls_that_wait_together_share_one_sign_in_and_one_renewal(org, worker):
    attempt = await worker(org.toml)
    assert not org.requests
    for signed_in in (1, 2):
        outcomes = await asyncio.gather(*(attempt() for _ in range(20)))
        assert [each.failure for each in outcomes] == [None] * 20
        assert (len(org.tokens), len(org.calls)) == (signed_in, 20 * signed_in)
        org.expire_tokens()


async def test_a_401_that_survives_a_new_token_fails_clearly(org, worker):
    org.action("flow://Save", raw(401, [{"errorCode": "INVALID_SESSION_ID", "message": "Not valid for the REST API"}]))
    ended = await (await worker(org.toml))()
    assert (ended.failure.kind, ended.retry, len(org.tokens)) == ("escalate", False, 2)
    assert "refused a new token too (HTTP 401, INVALID_SESSION_ID: Not valid" in ended.failure.message


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        ((400, {"error": "invalid_client", "error_description": "no scripted-org-secret"}), "escalate", "no [redac"),
        ((503, b"<html>Maintenance</html>"), "retry_later", "HTTP 503"),
        ((404, b"<html>No such domain</html>"), "escalate", "My Domain"),
        ((200, {"access_token": "a\nb"}), "escalate", "no access token"),
        ((200, {"access_token": "abcdefgh", "instance_url": "http://127.0.0.1:9/a"}), "escalate", "https://"),
        ("drop", "retry_later", "could not be reached"),
        ("hang", "retry_later", "could not be reached"),
    ],
)
async def test_a_failed_sign_in_leaves_no_doubt_about_a_write(org, worker, answer, kind, words):
    async with Endpoint(answer) as gate:
        attempt = await worker(org.toml.replace(org.url, gate.url) + "timeout = 1.5" * (answer == "hang"))
        ended = await attempt()
    assert (ended.failure.kind, ended.failure.outcome_unknown, ended.unanswered) == (kind, False, False)
    assert words in ended.failure.message


async def test_calls_go_to_the_instance_that_the_sign_in_names_and_a_failure_is_not_kept(org, worker):
    await (await worker(org.toml))()
    async with Endpoint((503, b""), (200, {"access_token": org.tokens[0], "instance_url": org.url})) as gate:
        attempt = await worker(org.toml.replace(org.url, gate.url + "/"))
        assert [bool((await attempt()).failure) for _ in range(2)] == [True, False]
    assert (len(org.calls), {request.target for request in gate.requests}) == (2, {"/services/oauth2/token"})


@pytest.mark.parametrize("key", ['private_key = "${SF_KEY}"', 'private_key_file = "server.key"'])
async def test_a_key_signs_in(worker, keys, key, tmp_path, monkeypatch):
    monkeypatch.setenv("SF_KEY", keys[0])
    (tmp_path / "server.key").write_text(keys[0], encoding="utf-8-sig", newline="\r\n")
    with ScriptedOrg(public_key=keys[1]) as org:
        org.action("flow://Save")
        config = org.toml.partition("client_secret")[0] + f'username = "agent@example.com"\n{key}\n'
        assert (await (await worker(config))()).result == {}
        assert "invalid_grant" in (await (await worker(config + 'audience = "elsewhere"'))()).failure.message


@pytest.mark.parametrize("is_old", [False, True])
async def test_an_alias_signs_in_through_sf(org, worker, sf, tmp_path, is_old):
    await (await worker(org.toml))()
    shown = {"instanceUrl": org.url, "accessToken": org.tokens[0] if is_old else "[REDACTED] Use another command"}
    sf(display={"result": shown}, auth={"result": {"accessToken": org.tokens[0]}})
    attempt = await worker('[salesforce]\nalias = "my org"')
    assert not (tmp_path / "asked").exists()
    assert [(await attempt()).result for _ in range(2)] == [{}, {}]
    asked = ["org display -o my org --json", "org auth show-access-token -o my org --json"]
    assert (tmp_path / "asked").read_text().splitlines() == asked[: 2 - is_old]


async def test_an_alias_that_sf_does_not_know_fails_with_its_words(worker, sf):
    sf(display={"status": 1, "message": "No authorization information found for dev."})
    message = (await (await worker('[salesforce]\nalias = "dev"'))()).failure.message
    assert "found for dev. Sign in with `sf org login web --alias dev`" in message


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (URL, "salesforce: give one of `client_secret`"),
        (URL + SECRET + 'alias = "a"', "give one of"),
        (SECRET, "`client_secret` needs `url`"),
        (URL + 'alias = "a"', "`url` is not used with `alias`"),
        (URL + SECRET + 'client_secrets = "a"', 'did you mean "client_secret"'),
        (URL + SECRET + 'api_version = "../1"', "salesforce.api_version: must be a version"),
        (URL.replace("https", "http") + SECRET, "salesforce.url: must be the org's address"),
        (URL.replace('.com"', '.com/home"') + SECRET, "salesforce.url: must be the org's address"),
        (URL.replace("my.salesforce", "lightning.force") + SECRET, "give its My Domain"),
        (URL + SECRET.replace('"b"', '"${UNSET_SECRET}"'), "client_secret: the environment variable UNSET_SECRET"),
        (KEYED + 'private_key = "hush"', "private_key: must be an RSA private key"),
        (KEYED + 'private_key_file = "none.key"', "private_key_file: cannot be read"),
        ('alias = "--help"', "salesforce.alias: must be an alias"),
        ('alias = "dev"', "needs the `sf` command"),
    ],
)
async def test_a_mistake_in_the_table_stops_the_worker(worker, table, message, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match=message):
        await worker(f"[salesforce]\n{table}")


async def test_an_alias_from_the_environment_is_no_secret(org, worker, sf, monkeypatch):
    await (await worker(org.toml))()
    monkeypatch.setenv("SF_ALIAS", "production")
    sf(display={"result": {"instanceUrl": org.url, "accessToken": org.tokens[0]}})
    org.action("flow://Save", {"stage": "in production"})
    assert (await (await worker('[salesforce]\nalias = "${SF_ALIAS}"'))()).result == {"stage": "in production"}
