"""What came of playing a spec."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from turnstep.app.specs.cases import Case
from turnstep.schemas.conversation import TurnResult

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
    def setback(self) -> Trial | None:
        """The first trial that went wrong, if one did."""
        return next((trial for trial in self.trials if trial.faults), None)


@dataclass(frozen=True)
class Run:
    """Every case, on one version of the agent."""

    source: str
    results: list[CaseResult]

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
            for result in self.results
            for trial in result.trials
            for exchange, turn in zip(result.case.exchanges, trial.turns, strict=False)
            if exchange.topic
        )
