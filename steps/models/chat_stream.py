"""The chunks of Chat Completions, put together."""

from collections import defaultdict
from io import StringIO
from typing import Any

from turnstep.schemas import limits
from turnstep.schemas.frozen import Json
from turnstep.steps.models.api import NESTING, parsed
from turnstep.steps.models.content import is_call, parts_in, text_in
from turnstep.steps.models.stream import Assembly

# These come in pieces. Any other field comes whole, perhaps again in every chunk.
_PROSE = ("text", "thinking", "summary", "refusal")
_GROWING = (*_PROSE, "content", "reasoning", "reasoning_content", "arguments")
_LISTS_OF_PARTS = ("content", "thinking", "reasoning_details")


class Chunks(Assembly):
    def __init__(self) -> None:
        self._head: Json = {}
        self._choices = defaultdict[int, _Choice](_Choice)
        self._has_call = False

    def add(self, event: Json) -> None:
        _merge(self._head, {key: event.get(key) for key in ("id", "model", "usage")})
        for each in event.get("choices") or ():
            choice = self._choices[int(each.get("index") or 0)]
            choice.add(each)
            self._has_call |= choice.has_call
        first = self._choices.get(0)
        self.text = "" if self._has_call or not first else first.content or first.refusal

    def body(self) -> Json | None:
        choices = [choice.whole() for _, choice in sorted(self._choices.items())]
        finished = [bool(choice.get("finish_reason") or choice.get("error")) for choice in choices]
        # A gateway that gives a call a choice of its own may give only one of them a reason.
        return {**_joined(self._head), "choices": choices} if any(finished) and (self.ended or all(finished)) else None


class _Choice:
    def __init__(self) -> None:
        self.content, self.refusal, self.has_call = "", "", False
        self._fields: Json = {}
        self._message: Json = {}
        self._calls: list[Json] = []
        self._latest: dict[tuple[Any, ...], Json] = {}

    def add(self, choice: Json) -> None:
        # A server that only pretends to stream may send a whole message. Beside deltas, it repeats them.
        delta = dict(choice.get("delta") or (not (self._message or self._calls) and choice.get("message")) or {})
        calls = delta.pop("tool_calls", None) or choice.get("tool_calls")
        for fragment in parts_in(parsed(calls) if isinstance(calls, str) else calls):
            self._add_to_call(fragment)
        _merge(self._fields, {key: choice.get(key) for key in ("finish_reason", "error")})
        _merge(self._message, delta)
        self.has_call |= bool(calls or delta.get("function_call")) or any(map(is_call, parts_in(delta.get("content"))))
        if len(self.content) + len(self.refusal) < limits.FOLLOWED_CHARACTERS:
            self.content += text_in(delta.get("content")) or ""
            self.refusal += delta.get("refusal") or ""

    def whole(self) -> Json:
        calls = sorted(self._calls, key=lambda call: call["index"])
        return dict(_joined({**self._fields, "message": self._message | ({"tool_calls": calls} if calls else {})}))

    def _add_to_call(self, fragment: Json) -> None:
        """Some servers give no index, or the same to all. Some give no id, or a new one to each fragment."""
        index, id_ = fragment.get("index"), fragment.get("id")
        keys = [(index, id_)] * bool(id_) + [(index,)] + [()] * (index is None)
        call = next((self._latest[key] for key in keys if key in self._latest), None)
        if call is None or _begins_another(fragment, call):
            self._calls.append(call := {})
        _merge(call, {**fragment, "index": call.get("index", len(self._calls) if index is None else int(index))})
        self._latest |= dict.fromkeys([*keys, ()], call)


def _begins_another(fragment: Json, call: Json) -> bool:
    new, old = fragment.get("function") or fragment, call.get("function") or call
    if not (new.get("name") and old.get("name")):
        return False
    if fragment.get("id") and call.get("id") and fragment["id"] != call["id"]:
        return True
    if new["name"] != old["name"]:  # or else this is the rest of the name
        return fragment.get("index") is None or bool(_joined(old.get("arguments")))
    if not (arguments := new.get("arguments")) or (isinstance(arguments, str) and not arguments.startswith("{")):
        return False
    earlier = _joined(old.get("arguments"))
    return isinstance(parsed(earlier) if isinstance(earlier, str) else earlier, dict)


def _merge(whole: Json, delta: Json, depth: int = NESTING) -> None:
    for key, new in delta.items():
        old = whole.get(key)
        if key in _LISTS_OF_PARTS and new and (isinstance(new, list | dict) or isinstance(old, list)):
            whole[key] = _with_parts(_as_parts(old), _as_parts(new), depth)
        elif key in _GROWING and isinstance(new, str) and (new or old is None):
            whole[key] = old if isinstance(old, StringIO) else StringIO(newline="")
            whole[key].write(new)
        elif key == "name" and old and new and new != old:
            whole[key] += new
        elif isinstance(new, dict) and key not in _GROWING and depth:
            whole[key] = old if isinstance(old, dict) else {}
            _merge(whole[key], new, depth - 1)
        elif new or old is None:
            whole[key] = new


def _as_parts(content: Any) -> list[Json]:
    """Mistral streams its thinking as parts, and then its reply as text."""
    if isinstance(content, str | StringIO):
        return [{"type": "text", "text": content}]
    return content if isinstance(content, list) else parts_in(content)


def _with_parts(parts: list[Json], more: list[Json], depth: int) -> list[Json]:
    for part in parts_in(more):
        if not (parts and _goes_on(part, parts[-1])):
            parts.append({})
        _merge(parts[-1], part, max(depth - 1, 0))
    return parts


def _goes_on(part: Json, last: Json) -> bool:
    """Encrypted reasoning and calls come whole, and a signature ends the reasoning that it signs."""
    same = all(part.get(key) == last.get(key) for key in ("type", "index", "thought"))
    same_id = not (part.get("id") and last.get("id")) or part["id"] == last["id"]
    return same and same_id and any(key in last for key in _PROSE) and not last.get("signature")


def _joined(value: Any) -> Any:
    match value:
        case StringIO():
            return value.getvalue()
        case dict():
            return {key: _joined(each) for key, each in value.items()}
        case list():
            return [_joined(each) for each in value]
    return value
