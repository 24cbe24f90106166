import pytest
from temporalio.client import Client

from tests.app.server.serving import problem
from tests.app.server.visitors.bank import SHOP, TOKEN, bearing, replica, visit
from turnstep.app.running import CommandError
from turnstep.app.server.launch import launch
from turnstep.app.server.origins import origin_of

FROM_SHOP = {"Origin": SHOP, "Sec-Fetch-Site": "cross-site"}


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        (" HTTPS://Shop.Example/ ", SHOP),
        ("shop.example", SHOP),
        ("https://shop.example:443", SHOP),
        ("http://shop.example:443", "http://shop.example:443"),
        ("shop.example:8443", "https://shop.example:8443"),
        ("localhost:3000/", "http://localhost:3000"),
        ("[::1]:3000", "http://[::1]:3000"),
        ("bücher.example", "https://xn--bcher-kva.example"),
    ],
)
def test_a_site_is_taken_as_people_type_it(typed, origin):
    assert origin_of(typed) == origin


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("*", "name each of yours"),
        ("https://*.shop.example", "name each of yours"),
        ("null", "name each of yours"),
        ("https://shop.example/help", "give https://shop.example$"),
        ("a.example,b.example", "repeat the option"),
        ("https://a.example,https://b.example", "repeat the option"),
        ("file:///index.html", "not one site's address"),
        ("me@shop.example", "not one site's address"),
        ("", "not one site's address"),
    ],
)
async def test_what_is_not_one_site_is_refused_with_a_way_out(typed, advice):
    with pytest.raises(CommandError, match=f"--allow-origin .*{advice}"):
        await launch(None, None, False, "127.0.0.1", 0, 1, [typed])


@pytest.mark.parametrize("token", [TOKEN, None])
async def test_a_named_site_calls_only_with_a_token_and_can_read_each_refusal(temporal, queue, token):
    async with replica(await Client.connect(temporal), queue, token=token) as site:
        own = await visit(site)
        site.http.headers.pop("Authorization", None)
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        allowed = await site.http.options(f"{own.path}/messages", headers=FROM_SHOP | asking)
        assert (allowed.status_code, allowed.headers["Access-Control-Allow-Headers"]) == (204, "authorization")

        answers = [
            await own.request("GET", headers=FROM_SHOP),
            await own.request("POST", "/messages", FROM_SHOP, content=b" " * 2**21),
            await site.http.get(own.path, headers=FROM_SHOP),
            await site.http.get(own.path, headers=FROM_SHOP | bearing(TOKEN)),
            await own.request("GET", headers=FROM_SHOP | {"Host": "rebound.example"}),
        ]
        assert [each.status_code for each in answers] == [404, 413, 401, *([404, 404] if token else [401, 403])]
        assert {each.headers["Access-Control-Allow-Origin"] for each in (allowed, *answers)} == {SHOP}

        for stranger in (f"{SHOP}.evil.example", "http://shop.example", "null"):
            for method, headers in [("OPTIONS", asking), ("GET", {})]:
                refused = await own.request(method, headers={"Origin": stranger} | headers)
                assert problem(refused) == (403, "forbidden")
                assert "Access-Control-Allow-Origin" not in refused.headers
