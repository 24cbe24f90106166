import asyncio

import pytest
from temporalio.client import Client

from tests.app.server.serving import api_only, problem
from turnstep.app.server.origins import is_loopback
from turnstep.app.server.problems import BODY_BYTES


@pytest.fixture(scope="module")
async def client(temporal):
    return await Client.connect(temporal)


@pytest.fixture(scope="module")
async def open_site(client):
    async with api_only(client, "guarded") as site:
        yield site


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
async def test_another_sites_request_is_refused(open_site, headers):
    answer = await open_site.http.get("/v1/agents", headers=headers)
    assert problem(answer) == (403, "forbidden")
    assert "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1:9", "[::1]:8000"])
async def test_every_name_of_loopback_is_served(open_site, host):
    assert (await open_site.http.get("/v1/agents", headers={"Host": host, "Origin": f"http://{host}"})).is_success


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "192.0.2.1", "localhost.example"])
def test_no_other_address_counts_as_loopback(host):
    assert not is_loopback(host)


async def test_the_token_guards_the_api_but_not_the_probes_or_the_page(client):
    async with api_only(client, "guarded", token="s3cret") as site:
        for given in [b"", b"Bearer", b"Bearer s3cre", b"Basic s3cret", b"Bearer \xe9"]:
            answer = await site.http.get("/v1/agents", headers={"Authorization": given})
            assert (*problem(answer), answer.headers["www-authenticate"]) == (401, "unauthorized", "Bearer")
        assert problem(await site.http.get("/%761/agents")) == (404, "not_found")
        headers = {"Authorization": "bearer s3cret", "Host": "agents.example"}
        assert (await site.http.get("/v1/agents", headers=headers)).json()["default"] == "bank"
        for path in ("/healthz", "/readyz", "/", "/page/main.js"):
            assert (await site.http.get(path)).status_code == 200


async def test_an_oversized_body_is_refused_before_it_is_sent(open_site):
    reader, writer = await asyncio.open_connection("127.0.0.1", open_site.http.base_url.port)
    writer.write(b"PUT /v1/conversations/c HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % 2**40)
    assert (await reader.readuntil(b"}")).startswith(b"HTTP/1.1 413")
    writer.close()


async def test_an_oversized_body_of_unstated_length_is_refused(open_site):
    async def chunks():
        for _ in range(17):
            yield b" " * (BODY_BYTES // 16)

    assert problem(await open_site.http.put("/v1/conversations/c", content=chunks())) == (413, "too_large")
