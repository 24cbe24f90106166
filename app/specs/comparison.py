"""Two versions on the same cases, and whether their difference could be chance."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from turnstep.app.specs.results import CaseResult, Run

SIGNIFICANCE = 0.05
FEWEST_TELLING = 6  # five cases that all move one way give p = 2/32, which is still above the line


@dataclass(frozen=True)
class Comparison:
    ours: Run
    theirs: Run

    @property
    def changed(self) -> list[tuple[CaseResult, CaseResult]]:
        """A case that was skipped on either version says nothing of their difference."""
        pairs = zip(self.ours.results, self.theirs.results, strict=True)
        return [
            (ours, theirs)
            for ours, theirs in pairs
            if ours.evaluated and theirs.evaluated and ours.passes != theirs.passes
        ]

    @property
    def differences(self) -> list[int]:
        return [ours.passes - theirs.passes for ours, theirs in self.changed]

    @property
    def p_value(self) -> float:
        return sign_flip_p(self.differences)

    @property
    def could_be_chance(self) -> bool:
        return self.p_value >= SIGNIFICANCE


def sign_flip_p(differences: Iterable[int]) -> float:
    """The exact two-sided p-value of a paired permutation test, given each case's difference in passes.

    If the versions are alike, each difference was as likely to have the other sign. A case's repeats flip together,
    since they are not independent: one case that changes in 50 repeats is still one piece of evidence. With a single
    repeat this is McNemar's exact test.
    """
    ways, observed = Counter({0: 1}), 0
    for difference in differences:
        observed += difference
        ways = Counter({total + difference: n for total, n in ways.items()}) + Counter(
            {total - difference: n for total, n in ways.items()}
        )
    return sum(n for total, n in ways.items() if abs(total) >= abs(observed)) / ways.total()
