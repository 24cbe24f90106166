"""The arithmetic of `meaning.py`. It needs the extra `embeddings`."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from turnstep.steps.embeddings.local import LocalModel
from turnstep.steps.embeddings.scorer import UNRELATED, Matrix, unit
from turnstep.steps.embeddings.sources import TEXT_CHARACTERS


class Likeness:
    """Cosines, on a scale where unrelated texts get 0 whatever the model."""

    def __init__(self, name: str, download: bool) -> None:
        model = LocalModel(name, download=download)
        self._vector = lru_cache(20_000)(lambda text: unit(np.array(model.vector(text), dtype=np.float32)))
        unrelated = self._vectors(UNRELATED)
        self._floor = min(float(np.median(unrelated @ unrelated.T)), 0.999)

    def between(self, texts: Sequence[str]) -> list[list[float]]:
        vectors = self._vectors(texts) if texts else np.empty((0, 0), dtype=np.float32)
        return [self._scaled(vectors @ vector) for vector in vectors]

    def of_examples(self, tools: Sequence[Sequence[str]], index: int) -> Iterator[tuple[str, list[float]]]:
        """Each example of one tool, with its likeness to every tool. It is left out of its own."""
        sums = np.stack([self._vectors(texts).sum(axis=0) for texts in tools])
        for example in tools[index][1:]:
            others = sums.copy()
            others[index] -= (vector := self._vectors([example])[0])
            yield example, self._scaled(unit(others) @ vector)

    def _vectors(self, texts: Sequence[str]) -> Matrix:
        return np.stack([self._vector(text[:TEXT_CHARACTERS]) for text in texts])

    def _scaled(self, cosines: Matrix) -> list[float]:
        return list(((cosines - self._floor) / (1 - self._floor)).tolist())
