"""What came of playing a spec: each turn held against what was expected of it, and the sums."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from turnstep.app.specs.cases import Case, Exchange
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.frozen import Json

Verdict = Literal["passed", "failed", "error", "not evaluated"]


@dataclass(frozen=True)
class Check:
    """One expectation, held against one turn."""

    name: str
    verdict: Verdict
    detail: str = ""
    turn: int | None = None
    model_judged: bool = False

    def __str__(self) -> str:
        turn = f"turn {self.turn}: " if self.turn and self.turn > 1 else ""
        return f"{turn}{self.name}{' (model-judged)' * self.model_judged}: {self.detail or self.verdict}"


@dataclass(frozen=True)
class Trial:
    """One playing of a case. It stops at the first turn that goes wrong."""

    conversation_id: str
    turns: list[TurnResult]
    checks: list[Check]
    seconds: float

    @property
    def faults(self) -> list[Check]:
        return [check for check in self.checks if check.verdict in ("failed", "error")]

    @property
    def skipped(self) -> list[Check]:
        """Each has the reason as its detail."""
        return [check for check in self.checks if check.verdict == "not evaluated"]

    @property
    def verdict(self) -> Verdict:
        """A case that expects nothing passes if its turns finish. One that expects only the unscored does not."""
        found = {check.verdict for check in self.checks}
        order: list[Verdict] = ["error", "failed", "passed", "not evaluated"]
        return next((verdict for verdict in order if verdict in found), "passed")


@dataclass(frozen=True)
class CaseResult:
    case: Case
    trials: list[Trial] = field(default_factory=list)

    @property
    def passes(self) -> int:
        return sum(trial.verdict == "passed" for trial in self.trials)

    @property
    def evaluated(self) -> int:
        return sum(trial.verdict != "not evaluated" for trial in self.trials)

    @property
    def first_bad_trial(self) -> Trial | None:
        """The first trial that went wrong, if one did."""
        return next((trial for trial in self.trials if trial.faults), None)


@dataclass(frozen=True)
class Run:
    """Every case, on one version of the agent."""

    source: str
    results: list[CaseResult]
    examples: frozenset[str] = frozenset()
    """The words of each example that the agent has."""

    @property
    def unseen(self) -> "Run":
        """Without the cases that have an example for a message, which the router and the model know the answer to."""
        kept = [result for result in self.results if not any(map(self.is_example, result.case.exchanges))]
        return Run(self.source, kept, self.examples)

    def is_example(self, exchange: Exchange) -> bool:
        return words_in(exchange.utterance) in self.examples

    @property
    def played(self) -> Iterator[tuple[Exchange, TurnResult]]:
        for result in self.results:
            for trial in result.trials:
                yield from zip(result.case.exchanges, trial.turns, strict=False)

    @property
    def trials(self) -> list[Trial]:
        return [trial for result in self.results for trial in result.trials]

    @property
    def tally(self) -> Counter[Verdict]:
        return Counter(trial.verdict for trial in self.trials)

    @property
    def evaluated(self) -> int:
        return len(self.trials) - self.tally["not evaluated"]

    @property
    def pass_rate(self) -> float | None:
        """A trial that ended in an error counts against it."""
        return self.tally["passed"] / self.evaluated if self.evaluated else None

    @property
    def confusion(self) -> Counter[tuple[str, str]]:
        """Turns by the topic that they should have ended in, and the one that they did."""
        return Counter(
            (exchange.topic, "(error)" if turn.error else turn.topic or "(none)")
            for exchange, turn in self.played
            if exchange.topic
        )


def words_in(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def calls_of(turn: TurnResult) -> list[tuple[str, Json]]:
    """The tools that the model chose. One that waits for the user's yes was chosen too, though it has not run."""
    waiting = [turn.confirmation] if turn.confirmation else []
    return [*((use.name, use.parameters) for use in turn.actions), *((ask.name, ask.parameters) for ask in waiting)]
