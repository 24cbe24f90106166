"""Leaving a model alone while it is down, so that no customer waits for it when another could answer."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from temporalio import activity

from turnstep.schemas.events import UserMessage
from turnstep.steps.models.faults import Fault, ProviderError
from turnstep.steps.models.model import Model, ModelError, ModelRequest, ModelResponse
from turnstep.steps.models.rate_limit import RateLimit
from turnstep.steps.models.wrapper import Wrapper

logger = logging.getLogger(__name__)

FIRST_REST_SECONDS, LONGEST_REST_SECONDS = 15.0, 120.0
# A provider's mistake in one header must not keep a model out for days.
LONGEST_ASKED_SECONDS = 3600


class Watched(Wrapper):
    """After an outage it fails at once. A probe, which nobody waits for, finds out when the outage is over."""

    def __init__(self, name: str, model: Model, rate: RateLimit) -> None:
        super().__init__(model)
        self._name, self._rate = name, rate
        self._probe: asyncio.Task[None] | None = None
        self.recover()

    async def respond(self, request: ModelRequest) -> ModelResponse:
        if self._outage is None:
            return await self._respond(request, _half_of_the_time_left())
        if time.monotonic() >= self._rests_until and (self._probe is None or self._probe.done()):
            self._probe = asyncio.create_task(self._probe_with(request))
        raise ModelError("unavailable", f"it is left alone for now, after: {self._outage}")

    def recover(self) -> None:
        self._outage: ModelError | None = None
        self._rest, self._rests_until = FIRST_REST_SECONDS, 0.0

    async def aclose(self) -> None:
        if self._probe:
            self._probe.cancel()
            await asyncio.wait([self._probe])
        self._probe = None

    async def _respond(self, request: ModelRequest, patience: float | None) -> ModelResponse:
        queues = self._rate.is_behind
        try:
            async with asyncio.timeout(patience):
                return await self.model.respond(request)
        except TimeoutError:
            outage = ModelError("unavailable", f"no answer within {patience:.1f} s, half of the selection's time")
            if queues:  # Our own limit on calls may have taken the time.
                raise outage from None
        except ModelError as error:
            if not _is_outage(error, request):
                raise
            outage = ModelError("unavailable", str(error), retry_after=error.retry_after)
        if self._outage is None:
            logger.warning("%s is down, so its fall-back answers: %s", self._name, outage)
        self._outage = outage
        self._rests_until = time.monotonic() + max(self._rest, min(outage.retry_after or 0, LONGEST_ASKED_SECONDS))
        raise outage

    async def _probe_with(self, request: ModelRequest) -> None:
        """Any answer will do, even a refusal. It holds nothing of the conversation."""
        self._rest, began = min(2 * self._rest, LONGEST_REST_SECONDS), self._rests_until
        greeting = replace(request, system="", history=[UserMessage(text="Say OK.")], tools=[], may_reply=True)
        with suppress(ModelError):
            await self._respond(replace(greeting, corrections=(), on_text=None), None)
        if self._rests_until == began:
            logger.info("%s answers again", self._name)
            self.recover()


def _is_outage(error: ModelError, request: ModelRequest) -> bool:
    if not isinstance(error, ProviderError):
        return error.kind == "unavailable"
    # Some servers give a 500 for an address that they cannot fetch, and one customer's must not take a model out.
    if error.status == 500 and any(isinstance(each, UserMessage) and each.attachments for each in request.history):
        return False
    return error.kind == "unavailable" or error.fault is Fault.OUT_OF_QUOTA


def _half_of_the_time_left() -> float | None:
    """A model that hangs must leave its fall-back time to answer, however short the caller's own time-out is."""
    if not activity.in_activity():
        return None
    info = activity.info()
    limits = [(info.scheduled_time, info.schedule_to_close_timeout), (info.started_time, info.start_to_close_timeout)]
    left = [(since + timeout - datetime.now(UTC)).total_seconds() for since, timeout in limits if timeout]
    return max(min(left) / 2, 1) if left else None
