"""Other ways to say the same thing, for a model that refused the usual one."""

from collections.abc import Callable

from turnstep.schemas.frozen import Json
from turnstep.steps.models.faults import Fault


def _rename_max_tokens(body: Json) -> Json:
    return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}


def _without(key: str) -> Callable[[Json], Json]:
    return lambda body: {name: value for name, value in body.items() if name != key}


def _in_calls(change: Callable[[Json], Json]) -> Callable[[Json], Json]:
    """Apply `change` to each Chat Completions message that holds a call."""

    def changed(body: Json) -> Json:
        if "messages" not in body:
            return body
        return {**body, "messages": [change(each) if "tool_calls" in each else each for each in body["messages"]]}

    return changed


def _signed(message: Json) -> Json:
    placeholder = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    return {**message, "tool_calls": [{"extra_content": placeholder, **call} for call in message["tool_calls"]]}


# None of these loses a setting of the caller's: without `tool_choice`, repair still forces a pick.
QUIRKS: dict[Fault, Callable[[Json], Json]] = {
    Fault.WANTS_MAX_COMPLETION_TOKENS: _rename_max_tokens,
    Fault.WANTS_THOUGHT_SIGNATURES: _in_calls(_signed),
    Fault.WANTS_REASONING_CONTENT: _in_calls(lambda message: {"reasoning_content": "", **message}),
    Fault.REFUSES_TOOL_CHOICE: _without("tool_choice"),
    Fault.REFUSES_ENCRYPTED_REASONING: _without("include"),
}


def usual_quirks(model_name: str) -> frozenset[Fault]:
    """Those that are known without a refusal."""
    return frozenset({Fault.WANTS_THOUGHT_SIGNATURES} if "gemini" in model_name.lower() else ())
