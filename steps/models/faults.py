"""Which provider error means what, and the other ways to put a request for a model that refused the usual one."""

import re
import time
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.steps.models.api import text_of
from turnstep.steps.models.model import ErrorKind, ModelError


class Fault(Enum):
    PASSING = auto()
    """Try again."""
    SLOW = auto()
    """Try again, but another such wait is no quick try, so it is Temporal's."""
    REJECTED = auto()
    """No retry can help."""
    OUT_OF_QUOTA = auto()
    """No retry can help, but another provider can."""
    OVERFLOW = auto()
    """Send less history."""
    GARBLED = auto()
    """The provider could not read its own model's call. Repair it like any other."""
    STALE_OPAQUE = auto()
    """Send the history without the provider's opaque fields."""
    WANTS_MAX_COMPLETION_TOKENS = auto()
    WANTS_THOUGHT_SIGNATURES = auto()
    WANTS_REASONING_CONTENT = auto()
    REFUSES_TOOL_CHOICE = auto()
    REFUSES_ENCRYPTED_REASONING = auto()
    REFUSES_CACHE_KEY = auto()
    REFUSES_STREAM_OPTIONS = auto()
    REFUSES_STREAMING = auto()


_KINDS: dict[Fault, ErrorKind] = {
    Fault.PASSING: "unavailable",
    Fault.SLOW: "unavailable",
    Fault.OVERFLOW: "overflow",
    Fault.GARBLED: "garbled",
    Fault.STALE_OPAQUE: "stale_opaque",
}


class ProviderError(ModelError):
    """The message is the provider's, with the key redacted. `status` is 0 where no response came."""

    def __init__(self, fault: Fault, message: str, retry_after: float | None = None, status: int = 0) -> None:
        super().__init__(_KINDS.get(fault, "rejected"), message, retry_after=retry_after)
        self.fault, self.status = fault, status


@dataclass(frozen=True)
class Rule:
    statuses: Container[int]
    says: str
    """A pattern for the line `attachments=… code=… type=… param=… message`."""
    fault: Fault
    advice: str = ""

    @property
    def is_for_streams(self) -> bool:
        return self.fault in (Fault.REFUSES_STREAM_OPTIONS, Fault.REFUSES_STREAMING)


CACHE_KEY = "prompt_cache_key"
ANY = range(1000)
BAD_REQUEST = (400, 422)
_UNSUPPORTED = "(unsupported|not supported|n't support|not support)"

# The first row that matches decides. The specific rows come first, since servers disagree on statuses.
RULES = (
    Rule(ANY, "insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded", Fault.OUT_OF_QUOTA),
    Rule(ANY, "code=(1113|1309|blocked_api_access) |exceeded_current_quota", Fault.OUT_OF_QUOTA),  # GLM, Groq, Kimi
    Rule(ANY, "insufficient (balance|credits)|credit balance is too low", Fault.OUT_OF_QUOTA),
    Rule(ANY, "used all available credits|spending limit|n't have any credits", Fault.OUT_OF_QUOTA),  # xAI
    Rule((402,), "", Fault.OUT_OF_QUOTA),
    # No wait lets through a request that is larger than a whole minute's tokens.
    Rule((429,), "request too large|tokens must be reduced|reduce your message size", Fault.OVERFLOW),
    Rule((429, 498), "", Fault.PASSING),
    Rule(ANY, "context_length_exceeded|exceed_context_size_error", Fault.OVERFLOW),
    Rule(ANY, "maximum context length|exceeds? .{0,30}context (length|size|window)", Fault.OVERFLOW),
    Rule(ANY, "(prompt|input) is too long|input token count .{0,30}exceeds", Fault.OVERFLOW),
    Rule(ANY, "code=1261 |prompt exceeds max length|context.(window|length).exceeded", Fault.OVERFLOW),  # GLM
    Rule(ANY, "maximum prompt length|input_too_large", Fault.OVERFLOW),  # xAI
    Rule(ANY, "reduce the length of the (messages|input|prompt)|request.too.large", Fault.OVERFLOW),  # Groq
    Rule(ANY, "maximum model length|max_model_len|max_tokens must be at least 1, got -", Fault.OVERFLOW),  # vLLM
    Rule(ANY, "context length is only|longer than .{0,30}context length|exceeded model token limit", Fault.OVERFLOW),
    Rule(
        ANY, "input (length|tokens?) .{0,40}exceeds?|range of input length|exceeds? .{0,20}max_seq_len", Fault.OVERFLOW
    ),
    Rule((413,), "", Fault.OVERFLOW),
    Rule((400, 403), "rate.?limit|too many requests|code=(1302|1303|1305) ", Fault.PASSING),
    Rule(ANY, "tool_use_failed|(failed to parse|error parsing) tool call", Fault.GARBLED),
    Rule(BAD_REQUEST, CACHE_KEY, Fault.REFUSES_CACHE_KEY),
    Rule(BAD_REQUEST, "code=unsupported_parameter .*param=max_tokens ", Fault.WANTS_MAX_COMPLETION_TOKENS),
    Rule(
        BAD_REQUEST, f"max_tokens.{{0,40}}{_UNSUPPORTED}|use .?max_completion_tokens", Fault.WANTS_MAX_COMPLETION_TOKENS
    ),
    Rule(BAD_REQUEST, "missing .{0,10}thought.?signature", Fault.WANTS_THOUGHT_SIGNATURES),
    Rule(BAD_REQUEST, "missing .?reasoning_content|reasoning_content.{0,60}must be", Fault.WANTS_REASONING_CONTENT),
    Rule(BAD_REQUEST, "param=include |encrypted content is not supported", Fault.REFUSES_ENCRYPTED_REASONING),
    Rule(BAD_REQUEST, "encrypted.content|reasoning_content|thought.?signature", Fault.STALE_OPAQUE),
    Rule(BAD_REQUEST, r"provided without its required|\bphase\b", Fault.STALE_OPAQUE),
    Rule((*BAD_REQUEST, 500), "stream_options|include_usage", Fault.REFUSES_STREAM_OPTIONS),
    Rule((*BAD_REQUEST, 403, 404, 501), r"(\b|_)stream|responsestream", Fault.REFUSES_STREAMING),
    Rule(
        (200, 500),
        rf"\bstream.{{0,40}}{_UNSUPPORTED}|({_UNSUPPORTED}|cannot use).{{0,40}}\bstream|param=stream ",
        Fault.REFUSES_STREAMING,
    ),
    Rule(
        (*BAD_REQUEST, 404),
        "enable-auto-tool-choice|does not support tools|endpoints found that support tool use",
        Fault.REJECTED,
        "For a model without native tool calls, set TURNSTEP_API=json.",
    ),
    Rule((*BAD_REQUEST, 404, 500), "tool.?choice", Fault.REFUSES_TOOL_CHOICE),
    Rule(
        (*BAD_REQUEST, 404, 415, 500),
        r"^attachments=True .*\bfile(\b|_data|_id)",
        Fault.REJECTED,
        "OpenAI takes a file's address only with TURNSTEP_API=responses.",
    ),
    Rule((404, 500), "^attachments=True .*(image|multi.?modal|download|fetch|url=)", Fault.REJECTED),
    Rule(
        BAD_REQUEST,
        "param=reasoning_effort ",
        Fault.REJECTED,
        "Some models take tools only with TURNSTEP_API=responses, whatever the option reasoning_effort is.",
    ),
    Rule(BAD_REQUEST, "param=temperature ", Fault.REJECTED, "Leave the option temperature unset for this model."),
    Rule(ANY, "code=(content_filter|invalid_prompt) ", Fault.REJECTED),
    Rule((401, 403), "", Fault.REJECTED, "Check OPENAI_API_KEY."),
    Rule(range(300, 400), "", Fault.REJECTED, "It redirects, so set OPENAI_BASE_URL to where it leads."),
    Rule((404,), "", Fault.REJECTED, "Check the model's name, OPENAI_BASE_URL and TURNSTEP_API."),
    # Only the same request without a stream can tell whether the stream was the cause.
    Rule((*BAD_REQUEST, 405, 406, 415, 501), "", Fault.REFUSES_STREAMING),
    Rule((200, 408, 409, *range(500, 600)), "", Fault.PASSING),
    Rule(ANY, "", Fault.REJECTED),
)

MESSAGE_CHARACTERS = 1000


def diagnose(
    status: int, headers: Mapping[str, str], body: Any, *, attachments: bool = False, streamed: bool = False
) -> ProviderError:
    """What a response that holds no answer means. `body` is its JSON, or else its text."""
    error = _error_in(body)
    message = error.get("message") or error.get("detail") or body
    message = (message if isinstance(message, str) else text_of(message)).strip()
    match error:
        case {"metadata": {"raw": str() | dict() as upstream}}:  # OpenRouter's own message says nothing.
            message += f": {upstream if isinstance(upstream, str) else text_of(upstream)}"
    code = error.get("code")
    # A gateway reports its upstream's status inside a success.
    meant = code if 200 <= status < 300 and isinstance(code, int) and 400 <= code < 600 else status
    fields = {"attachments": attachments, "code": code, "type": error.get("type"), "param": error.get("param")}
    line = "".join(f"{name}={str(value)[:100]} " for name, value in fields.items()) + message[:MESSAGE_CHARACTERS]
    meant = 200 if 200 <= meant < 300 else meant
    rules = (rule for rule in RULES if streamed or not rule.is_for_streams)
    rule = next(rule for rule in rules if meant in rule.statuses and re.search(rule.says, line, re.I | re.S))
    match rule.fault, headers.get("x-should-retry"):
        case Fault.PASSING, "false":
            fault = Fault.REJECTED
        case Fault.REJECTED | Fault.REFUSES_STREAMING, "true" if not rule.says:
            fault = Fault.PASSING
        case _:
            fault = rule.fault
    label = " ".join(str(part) for part in ("HTTP", status, code or error.get("type")) if part)
    label += " with no answer" if status == 200 else ""
    told = f"{message.removesuffix('.')}. {rule.advice}" if message and rule.advice else message or rule.advice
    wait = _retry_after(headers)
    return ProviderError(fault, f"{label}: {told}".strip(), _wait_in(line) if wait is None else wait, meant)


def _error_in(body: Any) -> Mapping[str, Any]:
    match body:
        case [first, *_]:  # Gemini
            return _error_in(first)
        case {"error": dict(error)} | {"choices": [{"error": dict(error)}, *_]}:
            return error
        case {"error": str(message)}:
            return {**body, "message": body.get("message") or message}
        case dict():  # Mistral
            return body
    return {}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) / per_second) >= 0:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _wait_in(message: str) -> float | None:
    """As in "Please try again in 1m2.5s", for a gateway that does not pass the header on."""
    if not (
        asked := re.search(r"(?:try again|retry) in ((?:\d{1,6}(?:\.\d{1,12})?(?:ms|[hms])){1,3})\b", message, re.I)
    ):
        return None
    seconds = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
    return sum(float(count) * seconds[unit] for count, unit in re.findall(r"([\d.]+)([a-z]+)", asked[1].lower()))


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
    Fault.REFUSES_CACHE_KEY: _without(CACHE_KEY),
}


def usual_quirks(model_name: str) -> frozenset[Fault]:
    """Those that are known without a refusal."""
    return frozenset({Fault.WANTS_THOUGHT_SIGNATURES} if "gemini" in model_name.lower() else ())
