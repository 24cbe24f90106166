"""Ask the model, and tell it what was wrong until it makes a valid selection."""

from dataclasses import replace
from functools import partial

from turnstep.schemas.events import UserMessage
from turnstep.schemas.selection import Usage
from turnstep.steps.json_schema.patterns import briefly, without_blocking
from turnstep.steps.json_schema.schema import InvalidParameters
from turnstep.steps.models.faults import ProviderError
from turnstep.steps.models.model import Correction, Model, ModelError, ModelResponse, OnText, ToolCall
from turnstep.steps.selection.decoding import decoded
from turnstep.steps.selection.errors import InvalidSelection, ModelRejected, ModelUnavailable
from turnstep.steps.selection.offer import Offer
from turnstep.steps.selection.prepare import Prepared

REPAIRS = 2
QUOTED_CHARACTERS = 200


async def ask(
    model: Model, prepared: Prepared, offer: Offer, on_text: OnText | None = None
) -> tuple[ModelResponse, int]:
    """A valid response, whose usage counts the invalid ones before it, and how many those were."""
    usage, name, cap = Usage(), prepared.model_name, prepared.options.max_tokens
    prepared = replace(prepared, on_text=on_text) if on_text else prepared
    for repairs in range(REPAIRS + 1):
        response, prepared = await _respond(model, prepared, offer)
        usage += response.usage
        if _is_cut_off(response, cap):
            limit = (
                f"max_tokens ({cap}), which counts reasoning too; raise it" if cap else "its own limit; set max_tokens"
            )
            raise InvalidSelection(f"the answer of {name} was cut off by {limit}")
        fault = await fault_in(response, offer)
        if fault and repairs == REPAIRS and not await fault_in(mended := decoded(response, offer), offer):
            response, fault = mended, None
        if fault is None:
            prompt = response.prompt or model.prompt(prepared.for_model(offer, model.api))
            return response.model_copy(update={"usage": usage, "prompt": prompt}), repairs
        explanation = f"Your last answer was not used, and nothing ran: {fault}. Answer again."
        if offer.may_reply and offer.tools:
            explanation += " If you lack a value, ask the user for it rather than guess."
        prepared = replace(prepared, corrections=(*prepared.corrections, Correction(response, explanation)))
    raise InvalidSelection(f"the answer of {name} was still not valid after {REPAIRS} repairs: {fault}")


async def _respond(model: Model, prepared: Prepared, offer: Offer) -> tuple[ModelResponse, Prepared]:
    """One response, and the request as it had to be changed to get it."""
    name = prepared.model_name
    while True:
        request = prepared.for_model(offer, model.api)
        if request.on_text:
            request.on_text("")  # whatever an earlier answer began to say
        try:
            with briefly():  # The help for small models checks a call too, and does so on the event loop.
                return await model.respond(request), prepared
        except ModelError as error:
            match error.kind:
                case "garbled":
                    return ModelResponse(garbled=f"the provider could not read it as a tool call ({error})"), prepared
                case "overflow" if (shorter := prepared.halved()) != prepared:
                    prepared = shorter
                case "overflow":
                    message = f"the request overflows the context of {name}, with no more history to drop: {error}"
                    raise ModelRejected(message) from None
                case "stale_opaque" if (plain := prepared.without_opaque()).for_model(offer, model.api) != request:
                    prepared = plain
                # An earlier attachment stays in the history, so it would have every later turn refused.
                case _ if _may_be_attachments(error) and (told := prepared.without_earlier_attachments()) != prepared:
                    prepared = told
                case "unavailable":
                    raise ModelUnavailable(f"{name} is unavailable: {error}", error.retry_after) from None
                case _:
                    raise ModelRejected(
                        f"the request to {name} was refused{_doubt(prepared, error)}: {error}"
                    ) from None


def _may_be_attachments(error: ModelError) -> bool:
    """Servers have no common words for it, and some give a bare 500 for an address that they cannot fetch."""
    status = error.status if isinstance(error, ProviderError) else None
    return status == 500 or (error.kind == "rejected" and status not in (0, 401, 402, 429))


def _doubt(prepared: Prepared, error: ModelError) -> str:
    types = {one.media_type for each in prepared.history if isinstance(each, UserMessage) for one in each.attachments}
    if not types or not _may_be_attachments(error):
        return ""
    return f"; it has attachments ({', '.join(sorted(types))}), which this model or API may be unable to take or fetch"


async def fault_in(response: ModelResponse, offer: Offer) -> str | None:
    """What is wrong with a response, in words fit for the model. They never hold a bound value."""
    if response.garbled:
        return response.garbled
    if response.call:
        return await without_blocking(partial(fault_in_call, response.call, offer))
    if not response.text.strip():
        return "it was empty"
    return None if offer.may_reply else f"a reply is not allowed here; call one of: {', '.join(offer.tools)}"


def fault_in_call(call: ToolCall, offer: Offer) -> str | None:
    name = call.name[:QUOTED_CHARACTERS]
    if name not in offer.tools:
        if name in offer.withheld:
            return f"{name} is not available now: {offer.withheld[name]}"
        ways = [f"call one of: {', '.join(offer.tools)}"] * bool(offer.tools) + ["reply"] * offer.may_reply
        return f'there is no tool "{name}"; {", or ".join(ways)}'
    if isinstance(call.arguments, str):
        return f"the arguments of {name} are not a valid JSON object: {call.arguments[:QUOTED_CHARACTERS]}"
    if bound := [key for key in call.arguments if key in offer.bound]:
        return f"{' and '.join(bound)} cannot be set by you; call {name} without"
    try:
        offer.tools[name].shown._schema.check(call.arguments)
    except InvalidParameters as error:
        return f"the parameters of {name} are not valid: {error}"
    return None


def _is_cut_off(response: ModelResponse, max_tokens: int | None) -> bool:
    """Whether the token cap left nothing to use. A reply that it only shortened is still a reply."""
    if response.cut_off:
        return bool(response.call or response.garbled or not response.text.strip())
    # vLLM labels a call that it cut off like any other.
    unparsed = response.call is not None and isinstance(response.call.arguments, str)
    return unparsed and max_tokens is not None and response.usage.output_tokens >= max_tokens
