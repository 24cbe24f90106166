"""The model that a worker asks: the user's own, or else the one that its settings describe."""

import asyncio
import json
import logging
from collections.abc import Sequence
from typing import Any

from turnstep.steps.config.settings import Api, Settings
from turnstep.steps.models import chat
from turnstep.steps.models.api import ApiModel, parsed, tool_call
from turnstep.steps.models.model import Model, ModelError, ModelRequest, ModelResponse
from turnstep.steps.models.responses import Responses
from turnstep.steps.models.small_model import SmallModel
from turnstep.steps.models.transport import RateLimit, Transport
from turnstep.steps.telemetry import signals
from turnstep.steps.telemetry.observers import model_call

logger = logging.getLogger(__name__)

APIS: dict[Api, type[ApiModel]] = {"chat": chat.Chat, "responses": Responses, "json": SmallModel}


def configured_model(settings: Settings, own: Model | None) -> Model:
    return _Supervised(own, settings) if own else APIS[settings.api](settings, Transport(settings))


class _Supervised(Model):
    """Gives a user's model what the transport gives ours: the rate limit, the time-out, a span and a safe response."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._timeout = model, settings.model_timeout_seconds
        self._rate = RateLimit(settings.model_calls_per_second)

    async def respond(self, request: ModelRequest) -> ModelResponse:
        await self._rate.wait()
        with model_call({signals.PROVIDER: self.api}, chat.body_of(request)) as record:
            try:
                async with asyncio.timeout(self._timeout):
                    return record(_storable(await self._model.respond(request)), {})
            except ModelError:
                raise
            except TimeoutError:
                message = f"no answer within {self._timeout:g} s (TURNSTEP_MODEL_TIMEOUT_SECONDS)"
            except Exception as error:  # Its text may hold a key, so it stays out of history.
                logger.exception("%s failed", self.api)
                message = f"it raised {type(error).__name__}; the worker's log has the traceback"
            raise ModelError("unavailable", message) from None

    @property
    def api(self) -> str:
        return self._model.api

    def prompt(self, request: ModelRequest) -> str:
        return self._model.prompt(request)

    def cache_scope(self) -> Sequence[Any]:
        return self._model.cache_scope()

    async def aclose(self) -> None:
        await self._model.aclose()


def _storable(response: ModelResponse) -> ModelResponse:
    """As it would be had it come as JSON from a provider."""
    fields = parsed(json.dumps(response.model_dump()))
    return ModelResponse.model_validate(fields | {"call": fields["call"] and tool_call(**fields["call"])})
