"""From what a caller sent to the options, instructions and history that it means."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from turnstep.schemas import limits, window
from turnstep.schemas.events import Event, UserMessage
from turnstep.schemas.names import suggestion
from turnstep.schemas.selection import CustomAction, Options, SelectionRequest
from turnstep.steps import templates
from turnstep.steps.selection.errors import InvalidRequest

M = TypeVar("M", bound=BaseModel)

FAULTS_REPORTED = 5
_KEYS = {*SelectionRequest.model_fields, *Options.model_fields, *CustomAction.model_fields}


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


def options_of(request: SelectionRequest) -> Options:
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


def instructions_of(request: SelectionRequest) -> str:
    try:
        return templates.render(request.content_template, request.inputs)
    except templates.InvalidTemplate as error:
        raise InvalidRequest(f"content_template: {error}") from None


def window_of(request: SelectionRequest, options: Options) -> list[Event]:
    # Only the newest message is measured: an older one that is too long would otherwise fail every later turn.
    match request.history[window.turn_start(request.history) :]:
        case [UserMessage(text=text), *_] if len(text) > limits.MESSAGE_CHARACTERS:
            raise InvalidRequest(
                f"history: the user message has {len(text):,} characters, "
                f"past the limit of {limits.MESSAGE_CHARACTERS:,} for a user message"
            )
    return window.within_bytes(window.newest(request.history, options.max_history_events))
