"""How well a message fits each of a set of actions, learnt from the actions' own texts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
"""One vector a row."""

SHRINKAGE = 0.5
"""The less it is, the more the examples are trusted to show what does not matter."""

UNRELATED = (
    "The museum opens at nine on weekdays.",
    "How deep is the lake in spring?",
    "My neighbour keeps three goats.",
    "Can you explain how tides work?",
    "I would like to learn the cello.",
    "Tell me about the Bronze Age.",
    "Why do leaves turn red?",
    "The paint on the fence is still wet.",
    "Who wrote that long poem about the sea?",
    "Please draw a triangle.",
    "I need a word that rhymes with silver.",
    "What is the tallest kind of grass?",
    "We watched the chess final last night.",
    "Is granite harder than marble?",
    "Show me a picture of a comet.",
    "Her brother collects old maps.",
    "When do swallows fly south?",
    "I think the novel ends too soon.",
    "Could you sort these beads by colour?",
    "Where does cork come from?",
    "The choir sang in the rain.",
    "Help me fold a paper crane.",
    "How many moons does Neptune have?",
    "I want to carve a wooden spoon.",
)
"""Models differ in what they give texts that have nothing in common: near 0 for one, and 0.7 for another. These
find out, so that their scores share a scale."""


class Scorer:
    """A score is 0 for an unrelated sentence, and 1 at the centre of an action's texts.

    Examples of one action differ in ways that do not matter: a question or an order, this city or that. Those
    directions are shrunk before anything is compared (within-class covariance normalization).
    """

    def __init__(self, actions: Sequence[Matrix], unrelated: Matrix) -> None:
        centres = np.stack([texts.mean(axis=0) for texts in actions])
        deviations = np.concatenate([texts - centre for texts, centre in zip(actions, centres, strict=True)])
        _, spreads, self._directions = np.linalg.svd(deviations, full_matrices=False)
        usual_spread = max(float(unrelated.var(axis=0).sum()), 1e-6)
        self._cuts = 1 - 1 / np.sqrt(1 + spreads**2 / (SHRINKAGE * usual_spread))
        self._centres = self._shrunk(centres)
        self._floor = min(float((self._shrunk(unrelated) @ self._centres.T).mean()), 0.999)
        self.cohesion = _cohesion(actions, min(float((unrelated @ unit(centres).T).mean()), 0.999))
        """How well a typical text is foretold by the others of its action, from 0 to 1."""
        self.nbytes: int = self._directions.nbytes + self._centres.nbytes

    def scores(self, messages: Matrix) -> Matrix:
        """A row for each message, and a column for each action."""
        cosines = self._shrunk(messages) @ self._centres.T
        return np.asarray((cosines - self._floor) / (1 - self._floor), dtype=np.float32)

    def _shrunk(self, vectors: Matrix) -> Matrix:
        return unit(vectors - (vectors @ self._directions.T * self._cuts) @ self._directions)


def _cohesion(actions: Sequence[Matrix], floor: float) -> float:
    left_out = [(texts * unit(texts.sum(axis=0) - texts)).sum(axis=1) for texts in actions if len(texts) > 1]
    return (float(np.median(np.concatenate(left_out))) - floor) / (1 - floor) if left_out else 0


def unit(vectors: Matrix) -> Matrix:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
