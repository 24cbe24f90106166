"""The events of the Responses API. The last holds the whole response, so the others are only for showing."""

from turnstep.schemas import limits
from turnstep.schemas.frozen import Json
from turnstep.steps.models.stream import Assembly


class Events(Assembly):
    def __init__(self) -> None:
        self._response: Json | None = None
        self._done: list[Json] = []
        self._texts: dict[int, str] = {}
        self._unspoken: set[int] = set()
        self._has_call = False

    def add(self, event: Json) -> None:
        at = event.get("output_index") or 0
        match event["type"].removeprefix("response."):
            case "output_item.added":
                self._note(at, event["item"])
            case "output_item.done":
                self._note(at, event["item"])
                self._done.append(event["item"])
            case "output_text.delta" | "refusal.delta" if at not in self._unspoken:
                if len(self.text) < limits.FOLLOWED_CHARACTERS and not self._has_call:
                    self._texts[at] = self._texts.get(at, "") + event["delta"]
            case "completed" | "incomplete" | "failed" as status:
                self._response, self.ended = {"status": status, **event["response"]}, True
        self.text = "" if self._has_call else "\n\n".join(self._texts.values())

    def body(self) -> Json | None:
        # Some gateways leave the items out of the last event.
        return self._response and self._response | {"output": self._response.get("output") or self._done}

    def _note(self, at: int, item: Json) -> None:
        self._has_call |= item["type"] == "function_call"
        if is_spoken(item):
            self._unspoken.discard(at)
        else:
            self._unspoken.add(at)
            self._texts.pop(at, None)


def is_spoken(item: Json) -> bool:
    """A model may think aloud in "commentary" messages before its final one."""
    return bool(item["type"] == "message" and item.get("phase") != "commentary")
