"""A Chat Completions message's `content`. Some servers give it in parts, with thinking and calls among them."""

from typing import Any

from turnstep.schemas.frozen import Json

_CALL_PARTS = ("tool_use", "tool_call", "function_call", "function")


def parts_in(content: Any) -> list[Json]:
    return [part for part in (content if isinstance(content, list) else [content]) if isinstance(part, dict)]


def text_in(content: str | Json | list[Json] | None) -> str | None:
    if isinstance(content, list | dict):
        return "".join(part.get("text") or part.get("refusal") or "" for part in parts_in(content) if is_spoken(part))
    return content


def is_spoken(part: Json) -> bool:
    return part.get("type") in ("text", "output_text", "refusal") and not part.get("thought")


def is_call(part: Json) -> bool:
    return part.get("type") in _CALL_PARTS or "functionCall" in part
