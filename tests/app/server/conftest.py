import uuid

import pytest

from tests.app.server.serving import served


@pytest.fixture
async def site(temporal, queue):
    async with served(temporal, queue) as site:
        yield site


@pytest.fixture
def path():
    """The path of a conversation that does not exist yet."""
    return f"/v1/conversations/test-{uuid.uuid4()}"
