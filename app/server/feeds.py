"""What all followers of one conversation share: one reader of its history, one asker of its state, and its drafts.

Turns come from the history and drafts from the step, so neither waits for a query. A query is made only after a
workflow task has finished, since nothing changes otherwise and Temporal Cloud bills each one.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import TYPE_CHECKING, NamedTuple

from temporalio.service import RPCError

from turnstep.app.server.bodies import Conversation
from turnstep.schemas import limits
from turnstep.schemas.conversation import Intervention, Progress, TurnResult
from turnstep.schemas.drafts import Channel, Drafts
from turnstep.schemas.frozen import Record, added
from turnstep.schemas.selection import STEP
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation.transcript import RunReader
from turnstep.workflows.drafts import Watch

if TYPE_CHECKING:
    from turnstep.app.server.gateway import Gateway

# A quiet conversation's workers are still looked for this often, so that a follower hears of an outage.
QUIET_SECONDS = 30
TURNS_KEPT, INTERVENTIONS_KEPT = 10, 50
RETRY_POLL_SECONDS = 1
# Between two rounds of drafts. With more followers, each gets more words at a time, and the server keeps up.
PAUSE_SECONDS, PAUSE_FOR_EACH_FOLLOWER = 0.02, 0.0005


class Retry(Record):
    attempt: int
    cause: str


class Underway(Progress):
    """The turn that is running."""

    retry: Retry | None = added(None)
    """Set while its model is being asked again."""


class View(NamedTuple):
    state: Conversation
    progress: Underway | None
    asked_at: object
    """How far the history had been read."""

    @property
    def finished(self) -> int:
        return self.progress.number - 1 if self.progress else self.state.turns

    @property
    def has_ended(self) -> bool:
        return self.state.status == "ended"


@contextmanager
def joined(gateway: "Gateway", conversation: ConversationClient, *, text: bool) -> Iterator["Feed"]:
    feed = gateway.feeds.get(conversation.id)
    if feed is None or feed.work.done():
        feed = gateway.feeds[conversation.id] = Feed(gateway, conversation)
    feed.followers += 1
    if text:
        feed.text_wanted.set()
    try:
        yield feed
    finally:
        feed.followers -= 1
        if not feed.followers:
            feed.work.cancel()
            if gateway.feeds.get(conversation.id) is feed:
                del gateway.feeds[conversation.id]


class Feed:
    def __init__(self, gateway: "Gateway", conversation: ConversationClient) -> None:
        self._gateway, self._conversation, self._client = gateway, conversation, gateway.connection.client
        self.followers = 0
        self.text_wanted = asyncio.Event()
        self.finished = 0
        """The number of the newest turn in the history."""
        self.turns = deque[TurnResult](maxlen=TURNS_KEPT)
        self.interventions = deque[Intervention](maxlen=INTERVENTIONS_KEPT)
        self.resets: list[int] = []
        """For each reset, the number of the last turn that it kept."""
        self._run_id = self._reset_run_id = ""
        self._drafts: Drafts = {}
        self._newest_view: View | None = None
        self._caught_up = self._run_closed = False
        self._error: Exception | None = None
        self._changed, self._stale = asyncio.Event(), asyncio.Event()
        self.work = asyncio.create_task(self._keep_current(), context=Context())  # and not in one follower's span

    @property
    def view(self) -> View | None:
        """None while the newest is older than the history's last entry, or ahead of the history."""
        if not (view := self._newest_view) or view.asked_at != self._position:
            return None
        return view if self._run_closed or (view.finished <= self.finished and not view.has_ended) else None

    @property
    def drafts(self) -> Drafts:
        return {reply: draft for reply, draft in self._drafts.items() if draft.run_id == self._run_id}

    @property
    def _position(self) -> object:
        return len(self.resets), self.finished, self.interventions[-1].id if self.interventions else None

    async def changes(self) -> AsyncGenerator[None]:
        """Yields at once, and after any change. A follower that is slow skips to the newest."""
        while True:
            changed = self._changed
            if self._error:
                raise self._error.with_traceback(None)
            if self._caught_up:
                yield
            await changed.wait()

    async def turns_after(self, number: int) -> list[TurnResult]:
        if number >= self.finished:
            return []
        if self.turns and self.turns[0].number <= number + 1:
            return [turn for turn in self.turns if turn.number > number]
        missed = self._conversation.transcript(before=self.finished + 1, last=self.finished - number)
        return [turn for turn in (await self._gateway.read(missed, needs_worker=False)).turns if turn.number > number]

    def _tell(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _keep_current(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for job in (self._read_history, self._ask, self._look_for_retries, self._pass_drafts):
                    tasks.create_task(job())
                await self._gateway.stopping.wait()
                self._gateway.refuse_if_stopping()
        except ExceptionGroup as errors:
            self._error = errors.exceptions[0]
            self._tell()

    async def _read_history(self) -> None:
        """Long-poll it, run after run, so that a quiet conversation costs its workers nothing."""
        workflow = self._client.get_workflow_handle(self._conversation.id)
        while True:
            now = await self._gateway.read(workflow.describe(), needs_worker=False)
            with suppress(RPCError):  # The next description reports a fault that lasts.
                run_id = await self._read_run(now.run_id, now.history_length)
                while run_id:
                    run_id = await self._read_run(run_id, 1)
                if (await workflow.describe()).run_id != self._run_id:  # A reset closed it.
                    continue
                self._run_closed = True
                self._stale.set()
                self._tell()
            await asyncio.sleep(1)  # A run that has closed may yet be reset.

    async def _read_run(self, run_id: str, past_events: int) -> str:
        """Return the next run's id, if there is one."""
        run, reader = self._client.get_workflow_handle(self._conversation.id, run_id=run_id), RunReader(self._client)
        self._run_id, newest_turn = run_id, 0
        async for event in run.fetch_history_events(wait_new_event=True):
            position = self._position
            self._keep(entry := await reader.read(event), reader.turns_before)
            newest_turn = entry.number if isinstance(entry, TurnResult) else max(newest_turn, reader.turns_before)
            if event.workflow_task_failed_event_attributes.new_run_id == run_id != self._reset_run_id:
                self._go_back_to(newest_turn)
            if event.event_id == past_events:
                self._caught_up, self._run_closed = True, False
                self._stale.set()
            moved = self._caught_up and position != self._position
            if event.event_id == past_events or moved:
                self._tell()
            if moved or (event.event_id > past_events and event.HasField("workflow_task_completed_event_attributes")):
                self._stale.set()
        return event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id

    def _keep(self, entry: TurnResult | Intervention | None, turns_before: int) -> None:
        """After an outage a run is read again, or a later one, so an entry may be known or follow a gap."""
        if turns_before > self.finished:
            self.finished = turns_before
            self.turns.clear()
        if isinstance(entry, TurnResult) and entry.number > self.finished:
            self.finished = entry.number
            self.turns.append(entry)
        elif isinstance(entry, Intervention) and entry not in self.interventions:
            self.interventions.append(entry)

    def _go_back_to(self, number: int) -> None:
        """Temporal has reset the conversation, and the numbers above this one will be used again."""
        self._reset_run_id = self._run_id
        if self._caught_up:
            self.finished = number
            self.turns.clear()
            while self.interventions and self.interventions[-1].after_turn > number:
                self.interventions.pop()
            self.resets.append(number)

    async def _ask(self) -> None:
        gateway, conversation = self._gateway, self._conversation
        while True:
            try:
                async with asyncio.timeout(QUIET_SECONDS):
                    await self._stale.wait()
            except TimeoutError:
                if await gateway.ping():
                    continue
            self._stale.clear()
            asked_at, (state, progress) = self._position, await gateway.standing(conversation)
            self._newest_view = View(state, Underway(**dict(progress)) if progress else None, asked_at)
            self._tell()

    async def _look_for_retries(self) -> None:
        """Temporal writes no event for a retry, and the workflow does not hear of it. A description is not billed."""
        workflow = self._client.get_workflow_handle(self._conversation.id)
        while True:
            await asyncio.sleep(RETRY_POLL_SECONDS)
            if not ((view := self._newest_view) and view.progress):
                continue
            described = await self._gateway.read(workflow.describe(), needs_worker=False)
            for step in described.raw_description.pending_activities:
                if step.activity_type.name == STEP and step.HasField("last_failure") and view is self._newest_view:
                    failure = step.last_failure
                    if failure.HasField("server_failure_info") and failure.HasField("cause"):
                        failure = failure.cause  # Temporal has cut a long stack trace short, and says so first.
                    cause = str(await self._client.data_converter.decode_failure(failure))
                    retry = Retry(attempt=step.attempt, cause=cause[: limits.FAILURE_CHARACTERS])
                    if retry != view.progress.retry and view is self._newest_view:
                        self._newest_view = view._replace(progress=view.progress.model_copy(update={"retry": retry}))
                        self._tell()

    async def _pass_drafts(self) -> None:
        await self.text_wanted.wait()
        written = asyncio.Event()
        watch = Watch(self._client, Channel(self._client.namespace, self._conversation.id), written.set)
        with watch.open():
            while await written.wait():
                written.clear()
                before, self._drafts = self._drafts, watch.drafts
                if any(draft.text for draft in (*before.values(), *self._drafts.values())):
                    self._tell()
                    await asyncio.sleep(PAUSE_SECONDS + PAUSE_FOR_EACH_FOLLOWER * self.followers)
