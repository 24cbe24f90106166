"""Whether an answer is a valid selection, and if not, what the model is told."""

from turnstep.schemas.events import Opaque
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import SEND_MESSAGE, USER_INTERACTOR, Selection
from turnstep.steps.json_schema.schema import InvalidParameters
from turnstep.steps.models.question import Answer, ToolCall
from turnstep.steps.selection.errors import InvalidRequest
from turnstep.steps.selection.inquiry import Inquiry
from turnstep.steps.selection.offer import Offer

QUOTED_CHARACTERS = 200


def fault_in(answer: Answer, offer: Offer) -> str | None:
    """What is wrong with an answer, in words fit for the model. They never hold a bound value."""
    if answer.garbled:
        return answer.garbled
    if answer.call:
        return _fault_in_call(answer.call, offer)
    if not answer.text.strip():
        return "it was empty"
    return None if offer.may_reply else f"a reply is not allowed here; call one of: {', '.join(offer.choices)}"


def explanation(fault: str, offer: Offer) -> str:
    way_out = (
        " If you lack a value, ask the user for it rather than guess." if offer.may_reply and offer.choices else ""
    )
    return f"Your last answer was not used, and nothing ran: {fault}. Answer again.{way_out}"


def is_cut_off(answer: Answer, max_tokens: int | None) -> bool:
    """Whether the token cap left nothing to use. A reply that it only shortened is still a reply."""
    if answer.cut_off:
        return bool(answer.call or answer.garbled or not answer.text.strip())
    # vLLM labels a call that it cut off like any other.
    unparsed = answer.call is not None and isinstance(answer.call.arguments, str)
    return unparsed and max_tokens is not None and answer.usage.output_tokens >= max_tokens


def selection_from(answer: Answer, inquiry: Inquiry) -> Selection:
    """The selection that a valid answer makes, with this caller's own bound values."""
    offer = inquiry.offer
    opaque = Opaque(model_name=inquiry.model_name, api=inquiry.api, fields=answer.opaque) if answer.opaque else None
    picked: Json
    match answer.call:
        case ToolCall(name=name, arguments=dict(arguments)):
            action, schema = offer.choices[name].action, offer.choices[name].schema
            bound = {key: value for key, value in offer.bound.items() if key in schema.names}
            try:
                parameters = schema.check(arguments | bound)
            except InvalidParameters as error:
                raise InvalidRequest(f"bound_parameters do not fit {action.action_id}: {error}") from None
            picked = {
                "module_id": action.module_id,
                "action_id": action.action_id,
                "smart_chain_binding_name": action.smart_chain_binding_name,
                "parameters": parameters,
                "bound": [key for key in bound if key in parameters],
            }
        case _:
            text = answer.text
            picked = {
                "module_id": USER_INTERACTOR,
                "action_id": SEND_MESSAGE,
                "parameters": {"text": text},
                "text": text,
            }
    return Selection(
        **picked,
        withheld=offer.withheld,
        shortlist=offer.shortlist,
        opaque=opaque,
        model_name=inquiry.model_name,
        finish_reason=answer.finish_reason,
    )


def _fault_in_call(call: ToolCall, offer: Offer) -> str | None:
    name = call.name[:QUOTED_CHARACTERS]
    if name not in offer.choices:
        if name in offer.withheld:
            return f"{name} is not available now: {offer.withheld[name]}"
        ways = [f"call one of: {', '.join(offer.choices)}"] * bool(offer.choices) + ["reply"] * offer.may_reply
        return f'there is no tool "{name}"; {", or ".join(ways)}'
    if isinstance(call.arguments, str):
        return f"the arguments of {name} are not a valid JSON object: {call.arguments[:QUOTED_CHARACTERS]}"
    if bound := [key for key in call.arguments if key in offer.bound]:
        return f"{' and '.join(bound)} cannot be set by you; call {name} without"
    try:
        offer.choices[name].tool.schema.check(call.arguments)
    except InvalidParameters as error:
        return f"the parameters of {name} are not valid: {error}"
    return None
