import pytest

from tests.app.server.visitors.bank import bank


@pytest.fixture(scope="module")
async def site(temporal):
    async with bank(temporal) as site:
        yield site
