"""The route that lists conversations."""

from typing import Annotated

from fastapi import APIRouter, Query

from turnstep.app.server import routes
from turnstep.schemas import limits
from turnstep.schemas.conversation import Status
from turnstep.schemas.listing import ConversationPage
from turnstep.workflows import ConversationClient

api = APIRouter(prefix=routes.api.prefix, responses=routes.PROBLEMS, dependencies=routes.api.dependencies)


@api.get("/conversations")
async def list_conversations(
    gateway: routes.Through,
    status: Annotated[list[Status] | None, Query(description="Repeat it for any of several.")] = None,
    agent: str | None = None,
    topic: str | None = None,
    limit: Annotated[int, Query(ge=1, le=limits.CONVERSATIONS_PER_PAGE)] = 50,
    page: Annotated[str | None, Query(description="The `next_page` of the page before.")] = None,
) -> ConversationPage:
    """Conversations, newest first, with whom each waits for. It needs no worker, and may be seconds behind."""
    client, queue = gateway.connection.client, gateway.task_queue
    found = ConversationClient.list(
        client, task_queue=queue, status=status or (), agent=agent, topic=topic, limit=limit, page=page
    )
    return await gateway.read(found, needs_worker=False)
