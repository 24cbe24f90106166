"""Ask the model until it makes a valid selection."""

from turnstep.schemas.frozen import Record
from turnstep.schemas.selection import Usage
from turnstep.steps.models import APIS
from turnstep.steps.models.faults import Fault, ProviderError
from turnstep.steps.models.question import Answer, Correction, Send
from turnstep.steps.selection.errors import InvalidSelection, ModelRejected, ModelUnavailable
from turnstep.steps.selection.inquiry import Inquiry
from turnstep.steps.selection.judging import explanation, fault_in, is_cut_off

REPAIRS = 2


class Variant(Record):
    """A valid answer, as the cache keeps it. It holds only what the model saw and wrote."""

    answer: Answer
    repairs: int


async def ask(inquiry: Inquiry, send: Send) -> Variant:
    """A valid answer, whose usage counts the invalid ones before it."""
    usage, model, cap = Usage(), inquiry.model_name, inquiry.options.max_tokens
    for repairs in range(REPAIRS + 1):
        answer, inquiry = await _answer(inquiry, send)
        usage += answer.usage
        if is_cut_off(answer, cap):
            limit = (
                f"max_tokens ({cap}), which counts reasoning too; raise it" if cap else "its own limit; set max_tokens"
            )
            raise InvalidSelection(f"the answer of {model} was cut off by {limit}")
        if (fault := fault_in(answer, inquiry.offer)) is None:
            return Variant(answer=answer.model_copy(update={"usage": usage}), repairs=repairs)
        inquiry = inquiry.corrected(Correction(answer, explanation(fault, inquiry.offer)))
    raise InvalidSelection(f"the answer of {model} was still not valid after {REPAIRS} repairs: {fault}")


async def _answer(inquiry: Inquiry, send: Send) -> tuple[Answer, Inquiry]:
    """One answer, and the inquiry as it had to be changed to get it."""
    while True:
        try:
            return await APIS[inquiry.api].answer(inquiry.question(), send), inquiry
        except ProviderError as error:
            model = inquiry.model_name
            match error.fault:
                case Fault.GARBLED:
                    return Answer(garbled=f"the provider could not read it as a tool call ({error})"), inquiry
                case Fault.OVERFLOW if shorter := inquiry.halved():
                    inquiry = shorter
                case Fault.OVERFLOW:
                    message = f"the request overflows the context of {model}, with no more history to drop: {error}"
                    raise ModelRejected(message) from None
                case Fault.STALE_OPAQUE if plain := inquiry.without_opaque():
                    inquiry = plain
                case Fault.PASSING | Fault.SLOW:
                    raise ModelUnavailable(f"{model} is unavailable: {error}", error.retry_after) from None
                case _:
                    raise ModelRejected(f"the request to {model} was refused: {error}") from None
