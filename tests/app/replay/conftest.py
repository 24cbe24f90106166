import uuid

import pytest

from tests.app.replay import store


@pytest.fixture(scope="session")
async def recorded(temporal, tmp_path_factory):
    """The runs of a small order's conversation and a large one's, by id. Each crosses continue-as-new."""
    queue = f"replay-{uuid.uuid4()}"
    async with store.shop(temporal, queue, tmp_path_factory.mktemp("store"), max_turns_per_run=1) as host:
        chats = [await store.buy(host, order, f"{queue}-{order}") for order in (40, 400)]
        return {chat.id: await host.runs(chat) for chat in chats}
