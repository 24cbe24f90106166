"""The mistakes under `[models]` that show without a worker's environment."""

import os
from collections.abc import Iterator

from turnstep.app.check.findings import Finding
from turnstep.schemas.config import Config, embeds
from turnstep.steps.config.references import VARIABLE, ConfigError, Place
from turnstep.steps.embeddings.sources import missing_extra


def faults(config: Config) -> Iterator[ConfigError]:
    if not config.models:
        return
    # These are slow to import, and most configurations name no model.
    from turnstep.steps.actions.kinds.http import check_headers, check_url
    from turnstep.steps.models.provider import unknown_fallbacks

    yield from unknown_fallbacks(config, os.environ.get("TURNSTEP_MODEL", "").strip() or None)
    for name, table in config.models.items():
        place = Place(config.file, "models") / name
        try:
            if table.base_url and not VARIABLE.search(table.base_url):
                check_url(table.base_url.strip(), place / "base_url")
            check_headers({key: VARIABLE.sub("x", value) for key, value in table.headers.items()}, place / "headers")
        except ConfigError as error:
            yield error


def missing_extras(config: Config) -> Iterator[Finding]:
    local = os.environ.get("TURNSTEP_EMBEDDING_MODEL", "").strip() not in config.models
    for name, agent in config.agent.items():
        if embeds(agent) and (advice := missing_extra(local=local)):
            yield Finding(None, "missing-extra", f"[agent.{name}] would leave every choice to the model, as {advice}")
