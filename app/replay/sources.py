"""Where recorded conversations come from: Temporal, or files that were exported from it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from pathlib import Path

from google.protobuf.json_format import ParseError
from temporalio.api.history.v1 import HistoryEvent, WorkflowExecutionStartedEventAttributes
from temporalio.client import Client, WorkflowExecution, WorkflowHistory
from temporalio.service import RPCError, RPCStatusCode

from turnstep.app.replay.recording import Unreadable
from turnstep.app.running import CommandError
from turnstep.app.specs.suite import TEST_QUEUES
from turnstep.schemas.conversation import ConversationStart
from turnstep.workflows.conversation.transcript import histories

WORKFLOW = "Conversation"
_DAYS_AGO = {"today": 0, "yesterday": 1}
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}


def moment(text: str) -> datetime:
    """A day begins at midnight in this machine's time zone."""
    now = datetime.now().astimezone()
    try:
        if text in _DAYS_AGO:
            return datetime.combine(now.date() - timedelta(days=_DAYS_AGO[text]), time()).astimezone()
        if ago := re.fullmatch(r"(\d+)([mhd])", text):
            return now - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise CommandError(f'"{text}" is no time; use today, yesterday, 12h, 7d or a date such as 2027-01-31') from None


def visibility_query(since: str | None, until: str | None, query: str | None) -> str:
    bounds = [f"StartTime {sign} '{moment(at).isoformat()}'" for sign, at in ((">=", since), ("<", until)) if at]
    return " AND ".join([f"WorkflowType = '{WORKFLOW}'", *bounds, *([f"({query})"] if query else [])])


async def listed(client: Client, agent: str, query: str, limit: int, note: Callable[[str], None]) -> list[str]:
    """The ids of an agent's conversations that have a matching run. Its name need not be a search attribute."""
    agents: dict[str, str | None] = {}
    ids: list[str] = []
    async for run in client.list_workflows(query):
        if run.id in agents or run.task_queue.startswith(TEST_QUEUES):  # A test plays under rules of its own.
            continue
        agents[run.id] = await _agent_of(client, run)
        if agents[run.id] == agent and len(ids) == limit:
            note(f"More than {limit:,} conversations match, so only that many are played; see --limit.")
            break
        ids += [run.id] * (agents[run.id] == agent)
    if unread := [name for name, found in agents.items() if found is None]:
        note(f"{len(unread):,} conversations, such as {unread[0]}, are left out: check TURNSTEP_CODEC to read them.")
    return ids


async def fetched(client: Client, conversation_id: str) -> list[WorkflowHistory]:
    try:
        run = await client.get_workflow_handle(conversation_id).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        run = None
    if not run or run.workflow_type != WORKFLOW:
        raise Unreadable("there is no conversation of this id")
    return await histories(client, conversation_id)


async def _agent_of(client: Client, run: WorkflowExecution) -> str | None:
    first = await anext(client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events(page_size=1))
    try:
        [start] = await client.data_converter.decode(_start(first).input.payloads, [ConversationStart])
    except Exception:  # A user's codec may raise anything at what another has encoded.
        return None
    return str(start.agent)


def is_exported(argument: str) -> bool:
    return argument.lower().endswith(".json") or Path(argument).is_dir()


def exported(paths: Sequence[Path]) -> tuple[dict[str, list[WorkflowHistory]], list[str]]:
    """The runs of each conversation, oldest first, and a note for each file of another workflow."""
    runs, notes = defaultdict[str, dict[str, WorkflowHistory]](dict), []
    for file in (each for path in paths for each in (sorted(path.glob("*.json")) if path.is_dir() else [path])):
        run = _read(file)
        if (kind := _start(run.events[0]).workflow_type.name) == WORKFLOW:
            runs[run.workflow_id][run.run_id] = run
        else:
            notes.append(f"{file} is left out: it is a history of the workflow {kind}, and not of a conversation.")
    return {
        name: sorted(each.values(), key=lambda run: run.events[0].event_time.ToNanoseconds())
        for name, each in runs.items()
    }, notes


def _read(file: Path) -> WorkflowHistory:
    try:
        events = WorkflowHistory.from_json("", json.loads(file.read_bytes())).events
        if not events[0].HasField("workflow_execution_started_event_attributes"):
            raise ValueError("it does not begin with the workflow's start")
    except OSError as error:
        raise CommandError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ParseError) as error:
        way_out = "export one with `temporal workflow show --workflow-id ID --output json`"
        raise CommandError(f"{file} is no workflow history ({str(error)[:200]}); {way_out}") from None
    return WorkflowHistory(_start(events[0]).workflow_id or file.stem, events)


def _start(first: HistoryEvent) -> WorkflowExecutionStartedEventAttributes:
    return first.workflow_execution_started_event_attributes
