"""Rules that go by what texts mean, with the extra `embeddings`. The model runs in this process."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from turnstep.agentscript.diagnostics import quote
from turnstep.app.check import collisions
from turnstep.app.check.collisions import ShownTool
from turnstep.app.check.findings import Finding
from turnstep.app.check.wording import terms, words_beyond
from turnstep.schemas.limits import ACTIONS_OFFERED
from turnstep.steps.embeddings.sources import DEFAULT_MODEL, TEXT_CHARACTERS, NoEmbeddings, missing_extra, texts_for

if TYPE_CHECKING:
    from turnstep.app.check.likeness import Likeness

CODES = frozenset({"same-meaning", "misplaced-example"})
ALIKE, REST_ALIKE, SHARED_WORDS = 0.45, 0.3, 0.2
"""Shared words make any two texts alike, "Locks a card" and "Unlocks a card" more than most. So two mean the same
only if they share few, and the rest of their words are alike too."""
LONG_WORDS, LONG_ALIKE = 15, 0.65
"""Long texts about one business are alike whatever they say."""
CLOSER_BY = 0.2


class Meaning:
    """The model is loaded only once there is something to compare."""

    def __init__(self, *, required: bool) -> None:
        """If `required`, the model is downloaded, and `NoEmbeddings` is raised when it cannot be had."""
        self._required = required
        if required:
            _ = self._likeness

    def check(self, shown: Sequence[ShownTool], where: str) -> Iterator[Finding]:
        """The rules by words, and then these."""
        yield from collisions.check(shown, where)
        # No more than this are ever offered at once, and the bound keeps the check linear.
        for start in range(0, len(shown), ACTIONS_OFFERED):
            tools = [tool for tool in shown[start : start + ACTIONS_OFFERED] if tool.description or tool.examples]
            if len(tools) > 1 and (likeness := self._likeness):
                yield from _same(tools, where, likeness)
                yield from _misplaced(tools, where, likeness)

    @cached_property
    def _likeness(self) -> Likeness | None:
        if advice := missing_extra():
            if self._required:
                raise NoEmbeddings(advice)
            return None
        name = os.environ.get("TURNSTEP_EMBEDDING_MODEL", "").strip()
        try:
            from turnstep.app.check.likeness import Likeness

            # A name in `[models]` needs a server and a secret, which a check does without.
            return Likeness(name if "/" in name or (name and Path(name).is_dir()) else DEFAULT_MODEL, self._required)
        except (NoEmbeddings, ImportError) as error:  # Another package may have brought an older `tokenizers`.
            if self._required:
                raise NoEmbeddings(str(error)) from None
            print("Meanings are not compared, as no embedding model is here. --meaning fetches it.", file=sys.stderr)
            return None


def _same(tools: Sequence[ShownTool], where: str, likeness: Likeness) -> Iterator[Finding]:
    """One finding for each tool that means the same as an earlier one."""
    tools = [tool for tool in tools if tool.description]
    scores = likeness.between([tool.description for tool in tools])
    for at, tool in enumerate(tools):
        for other, score in zip(tools[:at], scores[at], strict=False):
            long = min(len(one.description.split()) for one in (tool, other)) > LONG_WORDS
            least = LONG_ALIKE if long else ALIKE
            if score >= least and collisions.are_rivals(tool, other) and _in_other_words(tool, other, likeness):
                message = f"{where}, {collisions.both(other, tool)} seem to mean the same; say when each one applies"
                yield Finding(tool.at, "same-meaning", message)
                break


def _in_other_words(first: ShownTool, second: ShownTool, likeness: Likeness) -> bool:
    ours, theirs = first.description[:TEXT_CHARACTERS], second.description[:TEXT_CHARACTERS]
    rest = [words_beyond(ours, theirs), words_beyond(theirs, ours)]
    few_shared = collisions.overlap(terms(ours), terms(theirs)) <= SHARED_WORDS
    return few_shared and all(rest) and likeness.between(rest)[0][1] >= REST_ALIKE


def _misplaced(tools: Sequence[ShownTool], where: str, likeness: Likeness) -> Iterator[Finding]:
    if not any(tool.examples for tool in tools):
        return
    texts = [texts_for(tool.name, tool.description, tool.examples) for tool in tools]
    for at, tool in enumerate(tools):
        rivals = [index for index, other in enumerate(tools) if index != at and collisions.are_rivals(tool, other)]
        for example, scores in likeness.of_examples(texts, at) if rivals else ():
            if scores[best := max(rivals, key=scores.__getitem__)] >= scores[at] + CLOSER_BY:
                message = (
                    f"{where}, the example {quote(example, 120)} of {quote(tool.name)} lies closer to "
                    f"{quote(tools[best].name)}; move it, reword it, or add others like it"
                )
                yield Finding(tool.at, "misplaced-example", message)
