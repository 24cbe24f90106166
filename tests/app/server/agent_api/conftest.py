import pytest

from tests.app.server.agent_api.shop import RAN, SHELF, Session, shop, sign_in


@pytest.fixture(scope="module")
async def site(temporal):
    async with shop(temporal) as site:
        yield site


@pytest.fixture
async def client(site):
    RAN.clear()
    SHELF.clear()
    return Session(site, (await sign_in(site)).json()["access_token"])


@pytest.fixture
async def session(client):
    await client.start(variables=[{"name": "$Context.Name", "type": "Text", "value": "Ada"}])
    return client
