"""The trial of the embedding model, if anything uses one."""

import time
from collections.abc import Iterator
from contextlib import aclosing

from turnstep.app.doctor.findings import Finding, Part, Trial
from turnstep.schemas.config import Config, embeds
from turnstep.steps.config.settings import Settings
from turnstep.steps.embeddings.service import ActionTexts, Embeddings
from turnstep.steps.embeddings.sources import NoEmbeddings

_ACTIONS = ActionTexts([["Track a parcel"], ["Change a password"]])
_DOWNLOAD_SECONDS = 3600  # `--timeout` ends it sooner.


def embedding_parts(settings: Settings, config: Config) -> Iterator[Part]:
    if settings.embedding_model or any(map(embeds, config.agent.values())):
        way_out = "Check TURNSTEP_EMBEDDING_MODEL, or raise --timeout for its download."
        yield Part("embeddings", _embeddings(settings, config), way_out)


async def _embeddings(settings: Settings, config: Config) -> Trial:
    async with aclosing(Embeddings(settings, config)) as embeddings:
        try:
            await embeddings.prepare(_ACTIONS, _DOWNLOAD_SECONDS)
            began = time.monotonic()
            (right, wrong), _ = await embeddings.scores(_ACTIONS, "Where is my package?")
        except NoEmbeddings as error:
            yield Finding("wrong", f"{error}. Until then, selections go on without embeddings.")
            return
    if right > wrong:
        yield Finding("ok", f"{embeddings.name} tells two actions apart ({time.monotonic() - began:.3f} s)")
    else:
        yield Finding("wrong", f"{embeddings.name} cannot tell two plain actions apart; is it a model for sentences?")
