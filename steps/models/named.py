"""The models that a worker can ask, by name: those of `[models]`, and any other at the default provider."""

import hashlib
from dataclasses import dataclass, replace

from turnstep.schemas.config import Config, ModelSettings
from turnstep.schemas.selection import Usage
from turnstep.steps.config.references import Place
from turnstep.steps.config.settings import Settings
from turnstep.steps.models.configured import configured_model
from turnstep.steps.models.model import Model
from turnstep.steps.models.provider import Provider, unknown_fallbacks
from turnstep.steps.models.watched import Watched


@dataclass(frozen=True)
class NamedModel:
    name: str
    model: Model
    model_name: str
    """What its provider calls it."""
    origin: str
    """Opaque fields are marked with this, and go back to no model with another."""
    table: ModelSettings | None = None

    def priced(self, usage: Usage) -> Usage:
        if not (table := self.table) or table.input_price is None or table.output_price is None:
            return usage
        saved = 0 if table.cached_input_price is None else table.input_price - table.cached_input_price
        cost = usage.input_tokens * table.input_price + usage.output_tokens * table.output_price
        return usage.model_copy(update={"cost": round((cost - usage.cached_tokens * saved) / 1e6, 12)})


class Models:
    def __init__(self, settings: Settings, config: Config, own: Model | None) -> None:
        self.default_name = settings.model or (own.api if own else None)
        for fault in unknown_fallbacks(config, self.default_name):
            raise fault
        place, tables = Place(config.file, "models"), dict(config.models)
        for other in (other for table in config.models.values() for other in table.fallback):
            tables.setdefault(other, ModelSettings())
        self._orders = {name: _order(name, tables) for name in tables}
        hurried = {name for order in self._orders.values() for name in order[:-1]}
        default = Provider.default(settings)
        self._default = configured_model(default, own)
        providers = {
            name: default.named(table, place / name, hurried=name in hurried) for name, table in tables.items()
        }
        self._named = {name: _named(name, table, providers[name], own, place / name) for name, table in tables.items()}
        self._watched = {name: Watched(name, self._named[name].model, providers[name].rate) for name in hurried}

    def named(self, name: str) -> NamedModel:
        return self._named.get(name) or NamedModel(name, self._default, name, name)

    def in_order(self, name: str) -> list[NamedModel]:
        """A model and its fall-backs. The last is asked however it has fared, since nothing comes after it."""
        *earlier, last = self._orders.get(name, [name])
        return [*(replace(self._named[each], model=self._watched[each]) for each in earlier), self.named(last)]

    def forget_outages(self, name: str) -> None:
        """When none could answer, the next attempt asks them all."""
        for each in self._orders.get(name, [])[:-1]:
            self._watched[each].recover()

    async def aclose(self) -> None:
        for model in (*self._watched.values(), *(each.model for each in self._named.values()), self._default):
            await model.aclose()


def has_provider(settings: Settings, config: Config) -> bool:
    """Whether anything says where the default model is."""
    table = config.models.get(settings.model or "")
    return bool(settings.api_key or settings.base_url or (table and table.base_url))


def _named(name: str, table: ModelSettings, provider: Provider, own: Model | None, place: Place) -> NamedModel:
    model_name = provider.secrets.fill(table.model, place / "model") if table.model else name
    model = configured_model(provider, None if table.base_url else own)
    # A name can be pointed at another provider while a conversation is open.
    digest = hashlib.sha256(f"{provider.url} {model_name}".encode()).hexdigest()[:8]
    return NamedModel(name, model, model_name, f"{name}#{digest}", table)


def _order(name: str, tables: dict[str, ModelSettings]) -> list[str]:
    """A model's own fall-backs come before theirs. None comes twice, so two may name each other."""
    order = [name]
    for each in order:
        order += [other for other in dict.fromkeys(tables[each].fallback) if other not in order]
    return order
