"""What the scripted model answers: the right thing, or one time in five a fault."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from turnstep.schemas.frozen import Json
from turnstep.testing import Answer, call, cut, delayed, raw, say

FAULT_RATE = 0.2
NONSENSE = (
    raw(200, "<html>Welcome to the gateway</html>"),
    raw(200, '{"choices": [{"mess'),
    raw(200, {"choices": []}),
    say(""),
    call("launch_rocket"),
    call("pay", order=7),
    call("pay", order="another", account="someone else's"),
)


class Question(NamedTuple):
    """The message that a request is about, such as `pay order-3-14`, and its action's result once there is one."""

    message: str
    result: str | None
    offered: bool

    @classmethod
    def of(cls, request: Json) -> "Question":
        messages = request["messages"]
        # A repair is a user's message too, and a refused call has a result too.
        start = max(i for i, each in enumerate(messages) if each["role"] == "user" and _is_order(each["content"]))
        action, order = messages[start]["content"].split()
        turn = messages[start : start + 3]
        calls = turn[1].get("tool_calls") if len(turn) == 3 else None
        acted = calls and calls[0]["function"]["name"] == action and f'"{order}"' in calls[0]["function"]["arguments"]
        offered = any(tool["function"]["name"] == action for tool in request.get("tools", []))
        return cls(f"{action} {order}", turn[2]["content"] if acted else None, offered)

    def answer(self) -> Answer:
        action, order = self.message.split()
        if self.result is None and self.offered:
            return call(action, order=order)
        return say(f"{self.message}: {self.result or 'not on offer'}")


def _is_order(text: str) -> bool:
    return text.partition(" ")[2].startswith("order-")


class FaultyModel:
    """Each draw is seeded by the question and how often it was asked, so no race between workers changes it."""

    def __init__(self, seed: int, hangs: Sequence[float]) -> None:
        self._seed, self._hangs = seed, hangs
        self._asked: Counter[Question] = Counter()
        self.given: Counter[str] = Counter()

    def __call__(self, request: Json) -> Answer:
        question = Question.of(request)
        self._asked[question] += 1
        draw = random.Random(f"{self._seed} {question} {self._asked[question]}")
        kind, answer = "right", delayed(draw.uniform(0.05, 0.5), question.answer())
        if draw.random() < FAULT_RATE:
            kind, answer = draw.choice(list(self._faults(draw).items()))
        self.given[kind] += 1
        return answer

    def _faults(self, draw: random.Random) -> dict[str, Answer]:
        limited = {"error": {"code": "rate_limit_exceeded", "message": "Slow down."}}
        return {
            "429": raw(429, limited, {"Retry-After": draw.choice(["1", "3"])}),
            "500": raw(500, {"error": {"message": "The server had an error."}}),
            "hang": delayed(draw.choice(self._hangs), cut()),
            "cut": cut(),
            "nonsense": draw.choice(NONSENSE),
        }
