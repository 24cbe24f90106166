"""Listing conversations from Temporal's visibility store, which `display.py` fills. It needs no worker."""

import asyncio
import base64
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from turnstep.schemas import limits
from turnstep.schemas.conversation import Status
from turnstep.schemas.listing import STARTED_MEMO, WAIT_MEMO, ConversationPage, ListedConversation, Wait
from turnstep.workflows.conversation.display import AGENT, KEYWORD_CHARACTERS, STATUS, TOPIC
from turnstep.workflows.conversation.errors import ConversationError

_RUNNING = "ExecutionStatus = 'Running'"
# Not a run that has continued as new, nor one that failed, since that conversation never began.
_ENDED = "ExecutionStatus IN ('Completed', 'Canceled', 'Terminated', 'TimedOut')"
# A conversation is indexed only once it has loaded its agent.
_TIME_TO_BEGIN = timedelta(seconds=2)
_CHECK_BYTES = 6
# The first release wrote no memo, and asked only the user to confirm.
_WITHOUT_MEMO = {"escalated": Wait(waiting_for="person"), "confirming": Wait(waiting_for="user")}
_BAD_PAGE = "that is no page of this list; pass a `next_page` unchanged and with the same filters, or leave it out"
_NOT_REGISTERED = (
    f"the list needs search attributes that the namespace lacks. Register {AGENT.name}, {TOPIC.name} and {STATUS.name},"
    " each with `temporal operator search-attribute create --type Keyword --name NAME` or in Temporal Cloud's"
    " settings. Then start the workers with TURNSTEP_SEARCH_ATTRIBUTES=true"
)


async def list_conversations(
    client: Client,
    task_queue: str,
    statuses: Sequence[Status],
    agent: str | None,
    topic: str | None,
    limit: int,
    page: str | None,
) -> ConversationPage:
    if not 1 <= limit <= limits.CONVERSATIONS_PER_PAGE:
        raise ConversationError("invalid", f"a page holds from 1 to {limits.CONVERSATIONS_PER_PAGE} conversations")
    ours = f"WorkflowType = 'Conversation' AND TaskQueue = {_quoted(task_queue)}"
    named = [(key.name, value[:KEYWORD_CHARACTERS]) for key, value in ((AGENT, agent), (TOPIC, topic)) if value]
    query = " AND ".join([ours, _any_of(statuses), *(f"{name} = {_quoted(value)}" for name, value in named)])
    found = client.list_workflows(query, page_size=limit, next_page_token=_token_in(page, query) if page else None)
    unindexed, failure = await asyncio.gather(
        _any_unindexed(client, ours), found.fetch_next_page(), return_exceptions=True
    )
    if isinstance(unindexed, BaseException):  # first, since it can tell why both failed
        raise unindexed
    if failure:
        raise failure
    # A reset leaves two runs of one conversation, and so does continue-as-new for a moment. The newer comes first.
    runs = {run.id: run for run in reversed(found.current_page or [])}
    rows = await asyncio.gather(*map(_row, runs.values()))
    return ConversationPage(
        conversations=sorted(rows, key=lambda row: datetime.fromisoformat(row.started_at), reverse=True),
        next_page=_page_of(found.next_page_token, query) if found.next_page_token else None,
        unindexed=unindexed,
    )


def _any_of(statuses: Sequence[Status]) -> str:
    """A terminated conversation never learns that it has ended, so its own word counts only while it runs."""
    if unknown := [each for each in statuses if each not in get_args(Status)]:
        raise ConversationError("invalid", f'no status "{unknown[0]}"; there are {", ".join(get_args(Status))}')
    said = [f"{STATUS.name} = '{each}'" for each in sorted(set(statuses))]
    said += [f"{STATUS.name} IS NULL"] if "open" in statuses else []
    running = f"({_RUNNING} AND ({' OR '.join(said)}))" if said else _RUNNING
    return f"({running} OR {_ENDED})" if "ended" in statuses or not statuses else running


def _quoted(text: str) -> str:
    if not text.isprintable():
        raise ConversationError("invalid", "a filter cannot hold a character that does not print")
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


async def _any_unindexed(client: Client, ours: str) -> bool:
    blank = " AND ".join(f"{key.name} IS NULL" for key in (AGENT, TOPIC, STATUS))
    begun = f"StartTime < '{(datetime.now(UTC) - _TIME_TO_BEGIN).isoformat()}'"
    try:
        return (await client.count_workflows(f"{ours} AND {_RUNNING} AND {begun} AND {blank}")).count > 0
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise
        raise ConversationError("conflict", _NOT_REGISTERED) from None


async def _row(run: WorkflowExecution) -> ListedConversation:
    indexed = run.typed_search_attributes
    status: Any = indexed.get(STATUS, "open") if run.status == WorkflowExecutionStatus.RUNNING else "ended"
    wait, started_at = _WITHOUT_MEMO.get(status, Wait()), run.start_time.isoformat()
    with suppress(Exception):  # One memo that the codec can no longer read must not hide the whole list.
        started_at = await run.memo_value(STARTED_MEMO, started_at)
        noted = Wait.model_validate(await run.memo_value(WAIT_MEMO, {}))
        wait = noted if wait.waiting_for and noted.waiting_for else wait
    return ListedConversation(
        id=run.id,
        agent=indexed.get(AGENT),
        topic=indexed.get(TOPIC),
        status=status,
        started_at=started_at,
        **dict(wait),
    )


def _page_of(token: bytes, query: str) -> str:
    """Temporal's stores each fail in their own way on a damaged token, and none notices one of another query."""
    check = hashlib.sha256(query.encode() + token).digest()[:_CHECK_BYTES]
    return base64.urlsafe_b64encode(check + token).decode().rstrip("=")


def _token_in(page: str, query: str) -> bytes:
    with suppress(ValueError):
        if _page_of(token := base64.urlsafe_b64decode(page + "==")[_CHECK_BYTES:], query) == page:
            return token
    raise ConversationError("invalid", _BAD_PAGE)
