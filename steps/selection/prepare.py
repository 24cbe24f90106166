"""From what a caller sent to the request that a model gets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from turnstep.schemas import limits
from turnstep.schemas.events import AgentMessage, Event, UserMessage
from turnstep.schemas.frozen import size_of
from turnstep.schemas.names import suggestion
from turnstep.schemas.selection import CustomAction, ModelOptions, Options, SelectionRequest
from turnstep.schemas.window import window
from turnstep.steps import templates
from turnstep.steps.models.api import text_of
from turnstep.steps.models.attachments import named_in_text
from turnstep.steps.models.model import Correction, Model, ModelRequest, OnText, ToolResult
from turnstep.steps.selection.errors import InvalidRequest
from turnstep.steps.selection.offer import Offer

M = TypeVar("M", bound=BaseModel)

FAULTS_REPORTED = 5
_KEYS = {*SelectionRequest.model_fields, *Options.model_fields, *CustomAction.model_fields}
# What is left of a payload for the prompt, beside a long answer.
PROMPT_BYTES = limits.PAYLOAD_BYTES - 128 * limits.KIB


@dataclass(frozen=True)
class Prepared:
    """A request, with its templates rendered and its history cut to the window."""

    model_name: str
    options: Options
    instructions: str
    history: list[Event]
    corrections: tuple[Correction, ...] = ()
    origin: str = ""
    """Only opaque fields with this mark are sent."""
    on_text: OnText | None = None

    def for_model(self, offer: Offer, api: str) -> ModelRequest:
        """A selection has one offer, so this is made once."""
        if api not in self._requests:
            self._requests[api] = self._request(offer, api)
        return self._requests[api]

    @cached_property
    def _requests(self) -> dict[str, ModelRequest]:
        return {}

    def _request(self, offer: Offer, api: str) -> ModelRequest:
        rules = [f"{action_id} is not available now: {reason}." for action_id, reason in offer.withheld.items()]
        return ModelRequest(
            model_name=self.model_name,
            options=ModelOptions(**{name: getattr(self.options, name) for name in ModelOptions.model_fields}),
            system="\n\n".join(filter(None, (self.instructions, "\n".join(rules)))),
            history=[self._message(event, offer, api) for event in self.history],
            tools=[tool.shown for tool in offer.tools.values()],
            may_reply=offer.may_reply,
            corrections=self.corrections,
            on_text=self.on_text if offer.may_reply else None,
        )

    def halved(self) -> Self:
        return replace(self, history=window(self.history, halve=True))

    def without_opaque(self) -> Self:
        history = [
            each if isinstance(each, UserMessage) else each.model_copy(update={"opaque": None}) for each in self.history
        ]
        plain = [replace(each, response=each.response.model_copy(update={"opaque": {}})) for each in self.corrections]
        return replace(self, history=history, corrections=tuple(plain))

    def without_earlier_attachments(self) -> Self:
        """Only the newest user message keeps its own."""
        history = list(self.history)
        for at, message in [(at, each) for at, each in enumerate(history) if isinstance(each, UserMessage)][:-1]:
            history[at] = named_in_text(message)
        return replace(self, history=history)

    def _message(self, event: Event, offer: Offer, api: str) -> UserMessage | AgentMessage | ToolResult:
        if isinstance(event, UserMessage):
            return event
        opaque = (
            event.opaque if event.opaque and (event.opaque.model_name, event.opaque.api) == (self.origin, api) else None
        )
        if isinstance(event, AgentMessage):
            return event if opaque is event.opaque else AgentMessage(text=event.text)
        arguments = {key: value for key, value in event.parameters.items() if key not in offer.bound}
        result = {"failure": event.failure.kind, "message": event.failure.message} if event.failure else event.result
        return ToolResult(
            offer.wire_name(event.module_id, event.action_id),
            arguments,
            result if isinstance(result, str) and result else text_of(result),
            opaque.fields if opaque else {},
        )


def prepare(request: SelectionRequest, default_model: str | None) -> Prepared:
    options = _options(request)
    if not (model_name := options.model_name or default_model):
        raise InvalidRequest("no model is named; set the option model_name, or TURNSTEP_MODEL on the worker")
    # Only the newest message is measured: an older one that is too long would otherwise fail every later turn.
    newest = next((event.text for event in reversed(request.history) if isinstance(event, UserMessage)), "")
    if len(newest) > limits.MESSAGE_CHARACTERS:
        raise InvalidRequest(
            f"history: the user message has {len(newest):,} characters, "
            f"past the limit of {limits.MESSAGE_CHARACTERS:,} for a user message"
        )
    try:
        instructions = templates.render(request.content_template, request.inputs)
    except templates.InvalidTemplate as error:
        raise InvalidRequest(f"content_template: {error}") from None
    history = window(request.history, options.max_history_events, max_tokens=options.max_history_tokens)
    return Prepared(model_name, options, instructions, history)


def fit_prompt(prepared: Prepared, offer: Offer, model: Model) -> tuple[Prepared, str]:
    """The first request's text, with no more history than lets that text be returned."""
    while True:
        prompt = model.prompt(prepared.for_model(offer, model.api))
        if (size := size_of(prompt)) <= PROMPT_BYTES or not prepared.options.include_prompt:
            return prepared, prompt
        if (shorter := prepared.halved()) == prepared:
            raise InvalidRequest(
                f"the prompt takes {size:,} bytes, past the payload limit of {PROMPT_BYTES:,} for returning it; "
                "shorten the template or the actions, or set include_prompt to false"
            )
        prepared = shorter


def validated(model: type[M], value: Any, place: str) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:FAULTS_REPORTED]:
            message = fault["msg"]
            if fault["type"] == "extra_forbidden":
                key = str(fault["loc"][-1])
                message = f"unknown key{suggestion(key, _KEYS - {key})}"
            faults.append(f"{'.'.join(map(str, (place, *fault['loc'])))[:300]}: {message}")
        raise InvalidRequest("\n".join(faults)) from None


def _options(request: SelectionRequest) -> Options:
    """The options, with the options template's values over them."""
    if not request.options_template:
        return request.options
    overrides = {}
    for name, template in request.options_template.items():
        try:
            overrides[name] = templates.evaluate(template, request.inputs)
        except templates.InvalidTemplate as error:
            raise InvalidRequest(f"options_template.{name}: {error}") from None
    return validated(Options, dict(request.options) | overrides, "options_template")
