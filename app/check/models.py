"""The mistakes under `[models]` that show without a worker's environment."""

import os
from collections.abc import Iterator

from turnstep.app.check.findings import Finding
from turnstep.schemas.config import Config
from turnstep.schemas.names import suggestion
from turnstep.steps.config.references import VARIABLE, ConfigError, Place
from turnstep.steps.embeddings.sources import missing_extra


def faults(config: Config) -> Iterator[ConfigError]:
    yield from unknown_fallbacks(config)
    for name, table in config.models.items():
        # The HTTP client is slow to import, and most configurations name no model.
        from turnstep.steps.actions.kinds.http import check_headers, check_url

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
        if agent.uses_embeddings and (advice := missing_extra(local=local)):
            yield Finding(None, "missing-extra", f"[agent.{name}] would leave every choice to the model, as {advice}")


def unknown_fallbacks(config: Config) -> Iterator[ConfigError]:
    known = {*config.models, os.environ.get("TURNSTEP_MODEL", "").strip() or None}
    for name, table in config.models.items():
        for other in table.fallback:
            if other not in known:
                way_out = suggestion(other, config.models) or f"; give it a table [models.{other}]"
                yield (Place(config.file, "models") / name / "fallback").error(f'no model "{other}"{way_out}')
