"""The model for a provider: the user's own, or else the one that speaks its API."""

import asyncio
import json
import logging
from dataclasses import replace

from turnstep.schemas.config import Api
from turnstep.schemas.events import UserMessage
from turnstep.steps.models import chat
from turnstep.steps.models.aliased import Aliased
from turnstep.steps.models.api import ApiModel, parsed, tool_call
from turnstep.steps.models.model import Model, ModelError, ModelRequest, ModelResponse
from turnstep.steps.models.provider import Provider
from turnstep.steps.models.reading import understood
from turnstep.steps.models.responses import Responses
from turnstep.steps.models.screen import Screen, Thinkers
from turnstep.steps.models.small_model import SmallModel
from turnstep.steps.models.transport import Transport
from turnstep.steps.models.wrapper import Wrapper
from turnstep.steps.telemetry import signals
from turnstep.steps.telemetry.observers import model_call

logger = logging.getLogger(__name__)

APIS: dict[Api, type[ApiModel]] = {"chat": chat.Chat, "responses": Responses, "json": SmallModel}


def configured_model(provider: Provider, own: Model | None) -> Model:
    return _Supervised(own, provider) if own else Aliased(APIS[provider.api](Transport(provider)))


class _Supervised(Wrapper):
    """Gives a user's model what the transport gives ours: the rate limit, the time-out, a span and a safe response."""

    def __init__(self, model: Model, provider: Provider) -> None:
        super().__init__(model)
        self._provider, self._thinkers = provider, Thinkers(provider.thinks)

    async def respond(self, request: ModelRequest) -> ModelResponse:
        attached = any(each.attachments for each in request.history if isinstance(each, UserMessage))
        if attached and not self.model.takes_attachments:
            raise ModelError("rejected", f"{type(self.model).__name__} does not set takes_attachments")
        await self._provider.rate.wait()
        with model_call({signals.PROVIDER: self.api}, chat.body_of(request)) as record:
            try:
                async with asyncio.timeout(self._provider.timeout):
                    return record(await self._screened(request), {})
            except ModelError:
                raise
            except TimeoutError:
                message = f"no answer within {self._provider.timeout:g} s (TURNSTEP_MODEL_TIMEOUT_SECONDS)"
            except Exception as error:  # Its text may hold a key, so it stays out of history.
                logger.exception("%s failed", self.api)
                message = f"it raised {type(error).__name__}; the worker's log has the traceback"
            raise ModelError("unavailable", self._provider.reworded(message)) from None

    async def _screened(self, request: ModelRequest) -> ModelResponse:
        with Screen(request, self._thinkers) as screen:
            response = _storable(await self.model.respond(replace(request, on_text=request.on_text and screen.show)))
            self._thinkers.note(request.model_name, response.text)
            return screen.kept_for(understood(response, request))


def _storable(response: ModelResponse) -> ModelResponse:
    """As it would be had it come as JSON from a provider."""
    fields = parsed(json.dumps(response.model_dump()))
    fields["call"] = fields["call"] and tool_call(**fields["call"])
    return ModelResponse.model_validate(fields | {"more_calls": [tool_call(**each) for each in fields["more_calls"]]})
