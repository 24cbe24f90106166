"""A worker's embeddings. They are only ever a short cut, so nothing here keeps a selection waiting for long.

Loading the model and reading a set of actions are jobs that outlive the selection which began them. A selection that
cannot wait for one gets `NoEmbeddings`, and goes on without.
"""

import asyncio
import hashlib
import json
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from cachetools import LRUCache

from turnstep.schemas import limits
from turnstep.schemas.config import Config
from turnstep.steps.config.references import Place
from turnstep.steps.config.settings import Settings
from turnstep.steps.embeddings.remote import RemoteModel
from turnstep.steps.embeddings.sources import DEFAULT_MODEL, TEXT_CHARACTERS, NoEmbeddings, missing_extra
from turnstep.steps.models.provider import Provider

if TYPE_CHECKING:
    from turnstep.steps.embeddings.vectors import Vectors

logger = logging.getLogger(__name__)
T = TypeVar("T")

JOB_SECONDS = 5.0
"""Selections wait for a job until it is this old."""
MESSAGE_SECONDS = 2.0
"""For a server. A model in this process that is slow is only short of a core, and that passes."""
START_SECONDS = 30.0
"""How long a worker puts off its first task."""
PAUSE_SECONDS = 30.0
"""After a failure, the model is left alone."""
JOBS = 32
KEPT_BYTES = 64 * limits.MIB


class ActionTexts:
    """The texts of each of a set of actions."""

    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        self.texts = texts
        self.digest = hashlib.sha256(json.dumps(texts).encode()).hexdigest()


class Embeddings:
    """Its methods raise nothing but `NoEmbeddings`."""

    def __init__(self, settings: Settings, config: Config) -> None:
        self.name = settings.embedding_model or DEFAULT_MODEL
        self._remote: RemoteModel | None = None
        if table := config.models.get(self.name):
            place = Place(config.file, "models") / self.name
            provider = Provider.default(settings).named(table, place, hurried=True)
            self._remote = RemoteModel(provider, provider.secrets.fill(table.model or self.name, place / "model"))
        self._vectors: Vectors | None = None
        self._loading: Future[Vectors] | None = None
        self._jobs: dict[str, tuple[asyncio.Task[Any], float]] = {}
        self._kept: LRUCache[str, Any] = LRUCache(KEPT_BYTES, getsizeof=lambda result: result.nbytes + 1000)
        self._failure, self._paused_until = "", 0.0

    async def scores(self, actions: ActionTexts, message: str) -> tuple[list[float], float]:
        """How well a message fits each action, and the actions' cohesion, as `Scorer` has them."""
        scorer = await self._result(f"scorer {actions.digest}", lambda vectors: vectors.scorer(actions.texts))
        with self._pausing():
            return list(scorer.scores(await self._of([message]))[0].tolist()), scorer.cohesion

    async def closeness(self, actions: ActionTexts, messages: Sequence[tuple[str, float]]) -> list[float]:
        """Each action's cosines with the messages, summed by their weights. This takes thousands of actions."""
        centres = await self._result(f"centres {actions.digest}", lambda vectors: vectors.centres(actions.texts))
        with self._pausing():
            texts, weights = zip(*messages, strict=True)
            query = sum(weight * vector for weight, vector in zip(weights, await self._of(texts), strict=True))
            return list((centres @ query).tolist())

    async def prepare(self, actions: ActionTexts, seconds: float = START_SECONDS) -> None:
        """Load the model and read these texts, so that no user waits for that."""
        await self._result(f"ahead {actions.digest}", lambda vectors: vectors.ahead(actions.texts), seconds)

    async def aclose(self) -> None:
        jobs = [task for task, _ in self._jobs.values()]
        for task in jobs:
            task.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)
        if self._remote:
            await self._remote.aclose()

    async def _of(self, messages: Sequence[str]) -> Any:
        assert self._vectors
        try:
            async with asyncio.timeout(MESSAGE_SECONDS if self._remote else None):
                return await self._vectors.fresh([message[:TEXT_CHARACTERS] for message in messages])
        except TimeoutError:
            raise NoEmbeddings(f"the embedding model gave no answer within {MESSAGE_SECONDS:g} s") from None

    async def _result(self, key: str, work: Callable[["Vectors"], Awaitable[T]], seconds: float | None = None) -> T:
        if time.monotonic() < self._paused_until:
            raise NoEmbeddings(self._failure)
        with suppress(KeyError):
            kept: T = self._kept[key]
            return kept
        if key not in self._jobs and len(self._jobs) < JOBS:
            task = asyncio.create_task(self._job(key, work))
            task.add_done_callback(lambda done: (self._jobs.pop(key), done.cancelled() or done.exception()))
            # While the model itself is late, a new set of actions is no reason to wait anew.
            waits = [until for _, until in self._jobs.values() if not self._vectors]
            self._jobs[key] = task, min([*waits, time.monotonic() + (seconds or JOB_SECONDS)])
        if key in self._jobs:
            task, until = self._jobs[key]
            await asyncio.wait([task], timeout=max(0, until - time.monotonic()))
            if task.done() and not task.cancelled():
                return task.result()
        raise NoEmbeddings("the actions are still being embedded" if self._vectors else f"{self.name} is still loading")

    async def _job(self, key: str, work: Callable[["Vectors"], Awaitable[T]]) -> T:
        with self._pausing():
            self._vectors = self._vectors or await asyncio.wrap_future(self._load())
            self._kept[key] = result = await work(self._vectors)
            return result

    def _load(self) -> "Future[Vectors]":
        """On a daemon thread, since an executor's would hold up the exit until a download had ended."""

        def load(future: "Future[Vectors]") -> None:
            try:
                future.set_result(self._loaded())
            except Exception as error:
                future.set_exception(error)

        if not self._loading or (self._loading.done() and self._loading.exception()):
            self._loading = Future()
            self._loading.set_running_or_notify_cancel()
            threading.Thread(target=load, args=[self._loading], daemon=True).start()
        return self._loading

    def _loaded(self) -> "Vectors":
        if advice := missing_extra(local=not self._remote):
            raise NoEmbeddings(advice)
        from turnstep.steps.embeddings.vectors import Vectors

        if self._remote:
            return Vectors(self._remote)
        from turnstep.steps.embeddings.local import LocalModel

        return Vectors(LocalModel(self.name))

    @contextmanager
    def _pausing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            known = isinstance(error, NoEmbeddings)
            failure = str(error) if known else f"embedding raised {type(error).__name__}; see the worker's log"
            if time.monotonic() >= self._paused_until:
                logger.warning("Selections go on without embeddings: %s", failure, exc_info=not known)
            self._failure, self._paused_until = failure, time.monotonic() + PAUSE_SECONDS
            raise NoEmbeddings(failure) from None
