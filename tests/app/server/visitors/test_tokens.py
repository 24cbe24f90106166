import string
import time
from datetime import datetime

import jwt
import pytest

from tests.app.server.serving import problem
from tests.app.server.visitors.bank import Visit, bearing, beside, visit
from turnstep.app.server.problems import Refused
from turnstep.app.server.visitors.tokens import PREFIX, VisitorTokens, is_meant_as_visitors


async def test_any_altered_character_is_refused():
    tokens = VisitorTokens("s3cret", "q")
    token, visitor = await tokens.issue("é/1", 60)
    assert await tokens.read(token) == visitor
    altered = {token[:at] + other + token[at + 1 :] for at in range(len(token)) for other in ("", "A", "=", ".", "é")}
    altered |= {token[:-1] + other for other in string.printable} | {token + "=", token.removeprefix(PREFIX)}
    altered.add(PREFIX + jwt.encode({"sub": "é/1", "exp": visitor.expires_at}, None, "none"))
    for each in altered - {token}:
        assert is_meant_as_visitors(each)
        with pytest.raises(Refused, match="not valid"):
            await tokens.read(each)


async def test_a_token_is_good_only_where_the_secret_and_the_queue_are_the_same():
    token, visitor = await VisitorTokens("s3cret", "q").issue("c", 60)
    assert await VisitorTokens("s3cret", "q").read(token) == visitor
    for elsewhere in (VisitorTokens("other", "q"), VisitorTokens("s3cret", "other")):
        with pytest.raises(Refused, match="not valid"):
            await elsewhere.read(token)


async def test_the_lifetime_is_chosen_within_a_limit(site):
    route = f"{Visit(site, 'lifetime').path}/visitor-token"
    for body, seconds in [(None, 3600), ({"seconds": 86_400}, 86_400)]:
        expires_at = datetime.fromisoformat((await site.http.post(route, json=body)).json()["expires_at"])
        assert expires_at.timestamp() == pytest.approx(time.time() + seconds, abs=30)
    for seconds in (0, 86_401, "60"):
        assert problem(await site.http.post(route, json={"seconds": seconds})) == (422, "invalid")


async def test_a_server_with_no_token_still_takes_a_visitor_for_one(site):
    async with beside(site, token=None) as unlocked:
        own = await visit(unlocked)
        assert "variables" not in (await own.send()).json()
        assert problem(await own.request("POST", "/end")) == (403, "forbidden")
        assert problem(await own.request("GET", headers=bearing(own.token[1:]))) == (401, "unauthorized")
        assert "variables" in (await own.request("GET", headers=bearing("a proxy's own"))).json()
