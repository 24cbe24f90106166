import uuid

import pytest

from tests.app.server.agent_api.shop import Session, beside, refused, said, sign_in
from tests.app.server.visitors.bank import TOKEN, bearing
from turnstep.app.running import CommandError
from turnstep.app.server.agent_api.addresses import PREFIX
from turnstep.app.server.agent_api.tokens import AccessTokens
from turnstep.app.server.application import AgentApi
from turnstep.app.server.launch import launch

GRANT = {"grant_type": "client_credentials"}


async def test_the_secret_is_the_servers_token_in_the_form_or_as_basic(site):
    for response in (await sign_in(site), await sign_in(site, data=GRANT, auth=("any", TOKEN))):
        granted = response.json()
        assert (granted["api_instance_url"], granted["scope"]) == (site.url, "sfap_api chatbot_api api")
        assert TOKEN not in response.text
    wrong = [
        await sign_in(site, "wröng"),
        await sign_in(site, data=GRANT),
        await sign_in(site, data=GRANT, auth=(TOKEN, "")),
        await sign_in(site, data=GRANT, headers={"Authorization": "Basic ?"}),
        await sign_in(site, granted["access_token"]),
    ]
    assert {(each.status_code, each.json()["error"]) for each in wrong} == {(400, "invalid_client")}
    assert (await sign_in(site, data={"grant_type": "password"})).json()["error"] == "unsupported_grant_type"


async def test_only_a_live_access_token_or_the_servers_own_reaches_a_session(site, session):
    queue = site.gateway.task_queue
    others = {
        "none": "x",
        "expired": await AccessTokens(TOKEN, queue).issue(-1),
        "another queue's": await AccessTokens(TOKEN, "another").issue(),
        "a visitor's": (visitors := (await session.staff("POST", "/visitor-token"))["token"]),
        "a visitor's, less its prefix": visitors.removeprefix("visitor."),
    }
    for kind, session.token in others.items():
        response = await session.send()
        assert (response.status_code, response.json()["error"]) == (401, "UnauthorizedException"), kind
    session.token = TOKEN
    assert said(await session.send()) == [("Inform", "re hi")]


async def test_an_access_token_reaches_no_other_route_and_no_other_conversation(site, session):
    for token in (session.token, f"visitor.{session.token}"):
        assert (await site.http.get(f"/v1/conversations/{session.id}", headers=bearing(token))).status_code == 401
    others = str(uuid.uuid5(uuid.NAMESPACE_URL, session.id)), f"c-{uuid.uuid4()}", session.id.upper()
    for session.id in others:
        await session.staff("PUT")
        ending = session.request("DELETE", f"/sessions/{session.id}")
        assert refused(await session.send()) == refused(await ending) == (404, "there is no such session")


async def test_a_server_without_a_token_takes_any_secret_but_no_other_site(site):
    async with beside(site, token=None) as open_site:
        token = (await sign_in(open_site, "an org's secret")).json()["access_token"]
        assert (await Session(open_site, token).start()).status_code == 200
        assert (await open_site.http.get("/v1/agents", headers=bearing(token))).status_code == 401
        for headers in ({"Origin": "https://other.example"}, {"Host": "rebound.example"}):
            assert (await sign_in(open_site, headers=headers)).status_code == 403


async def test_without_the_flag_there_are_no_such_routes(site, client):
    async with beside(site, agent_api=None) as plain:
        answers = [await sign_in(plain), await client.start(site=plain)]
    assert [(each.status_code, each.json()["kind"]) for each in answers] == [(404, "not_found")] * 2


async def test_addresses_are_those_before_the_proxy(site, client):
    proxy = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "a.example, inner", "X-Forwarded-Prefix": "/bots/"}
    assert (await sign_in(site, headers=proxy)).json()["api_instance_url"] == "https://a.example/bots"
    assert (await sign_in(site, headers={"Host": "b.example:81"})).json()["instance_url"] == "http://b.example:81"
    assert (await sign_in(site, headers={"X-Forwarded-Proto": "javascript"})).status_code == 400
    async with beside(site, agent_api=AgentApi("https://c.example/x")) as fixed:
        assert (await sign_in(fixed, headers=proxy)).json()["api_instance_url"] == "https://c.example/x"
        links = (await client.start(site=fixed)).json()["_links"]
    assert links["messagesStream"]["href"] == f"https://c.example/x{PREFIX}/sessions/{client.id}/messages/stream"


@pytest.mark.parametrize(
    ("flag", "url", "cause"),
    [(False, "https://a.example", "add --agent-api"), (True, "a.example", "is not a server's address")],
)
async def test_a_public_url_that_cannot_be_used_is_refused(flag, url, cause):
    with pytest.raises(CommandError, match=cause):
        await launch(None, None, False, "127.0.0.1", 0, 1, agent_api=flag, public_url=url)
