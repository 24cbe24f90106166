"""The vectors of actions' texts, each worked out once."""

import asyncio
import hashlib
from collections.abc import Sequence
from itertools import chain

import numpy as np
from cachetools import LRUCache

from turnstep.schemas import limits
from turnstep.steps.embeddings.scorer import UNRELATED, Matrix, Scorer, unit
from turnstep.steps.embeddings.sources import NoEmbeddings, Source

KEPT_BYTES = 64 * limits.MIB
BATCH = 32
"""The most that Hugging Face's embedding server takes by default."""

Texts = Sequence[Sequence[str]]
"""Those of each action."""


class Vectors:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._kept: LRUCache[bytes, Matrix] = LRUCache(KEPT_BYTES, getsizeof=lambda vector: vector.nbytes + 300)
        self._batches = asyncio.Lock()

    async def fresh(self, texts: Sequence[str]) -> Matrix:
        """For what users say, which is not kept."""
        rows = await self.source.embed(texts)
        if len(rows) != len(texts) or len(set(map(len, rows))) != 1 or not rows[0] or not np.isfinite(rows).all():
            raise NoEmbeddings(f"the embedding model did not give {len(texts)} finite vectors of one length")
        return unit(np.array(rows, dtype=np.float32))

    async def kept(self, texts: Sequence[str]) -> Matrix:
        found: dict[str, Matrix] = {}
        distinct = list(dict.fromkeys(texts))
        for start in range(0, len(distinct), BATCH):
            keys = {text: _key(text) for text in distinct[start : start + BATCH]}
            # One batch at a time leaves a core for messages, and lets two sets share the texts that they both have.
            async with self._batches:
                found |= {text: self._kept[key] for text, key in keys.items() if key in self._kept}
                if missing := [text for text in keys if text not in found]:
                    for text, vector in zip(missing, await self.fresh(missing), strict=True):
                        found[text] = self._kept[keys[text]] = vector.copy()
        return np.stack([found[text] for text in texts])

    async def ahead(self, actions: Texts) -> Matrix:
        """Read all that a scorer for any of these will need."""
        await self.kept([*UNRELATED, *chain.from_iterable(actions)])
        return np.empty((0, 0), dtype=np.float32)

    async def scorer(self, actions: Texts) -> Scorer:
        return await asyncio.to_thread(Scorer, await self._by_action(actions), await self.kept(UNRELATED))

    async def centres(self, actions: Texts) -> Matrix:
        groups = await self._by_action(actions)
        return await asyncio.to_thread(lambda: unit(np.stack([group.mean(axis=0) for group in groups])))

    async def _by_action(self, actions: Texts) -> list[Matrix]:
        ends = np.cumsum([len(texts) for texts in actions])
        return np.split(await self.kept(list(chain.from_iterable(actions))), ends[:-1])


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()
