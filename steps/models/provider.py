"""One server of models, as the environment or a table `[models.NAME]` describes it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from urllib.parse import unquote, urlsplit

from turnstep.schemas.config import Api, Config, ModelSettings
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion
from turnstep.steps.actions.kinds.http import check_headers, check_url
from turnstep.steps.config.references import ConfigError, Place, Variables
from turnstep.steps.config.settings import Settings
from turnstep.steps.models.rate_limit import RateLimit

OPENAI_URL = "https://api.openai.com/v1"
_TAKE_CACHE_KEYS = (".api.openai.com", ".openai.azure.com")
_KEYS = {"TURNSTEP_API": "api", "TURNSTEP_MODEL_TIMEOUT_SECONDS": "timeout_seconds"}
_KEYS_OF_AN_ADDRESS = {"OPENAI_API_KEY": "api_key", "OPENAI_BASE_URL": "base_url"}


@dataclass(frozen=True)
class Provider:
    url: str = field(repr=False)
    key: str = field(repr=False)
    api: Api
    timeout: float
    rate: RateLimit
    secrets: Variables
    min_fit: float | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    extra_body: Json = field(default_factory=dict)
    table: str | None = None
    """Such as `models.small`."""
    has_own_address: bool = False
    """Nothing that the environment holds for the default provider may go to it."""
    hurried: bool = False
    """Another model waits behind it, so a quick failure is better than a late success."""
    thinks: bool = False
    prompt_cache_key: bool | None = None

    @classmethod
    def default(cls, settings: Settings) -> Self:
        url, key = settings.base_url or OPENAI_URL, settings.api_key.get_secret_value() if settings.api_key else ""
        rate, secrets = RateLimit(settings.model_calls_per_second), _with_credentials(Variables(), url, key, {})
        provider = cls(url, key, settings.api, settings.model_timeout_seconds, rate, secrets, settings.min_fit)
        return replace(provider, prompt_cache_key=settings.prompt_cache_key)

    def named(self, table: ModelSettings, place: Place, *, hurried: bool) -> Self:
        """A table's provider, where this is the default one."""
        secrets = Variables()
        headers = secrets.fill_table(table.headers, place / "headers")
        check_headers(headers, place / "headers")
        provider = self
        if table.base_url:
            url = secrets.fill(table.base_url, place / "base_url").strip()
            key = secrets.fill(table.api_key or "", place / "api_key").strip()
            check_url(url, place / "base_url")
            check_headers({"api_key": key}, place)
            api: Api = "responses" if url.rstrip("/") == OPENAI_URL else "chat"
            provider = replace(
                self, url=url, key=key, api=api, rate=RateLimit(None), min_fit=None, prompt_cache_key=None
            )
        return replace(
            provider,
            api=table.api or provider.api,
            timeout=table.timeout_seconds or provider.timeout,
            rate=RateLimit(table.calls_per_second) if table.calls_per_second else provider.rate,
            secrets=_with_credentials(secrets, provider.url, provider.key, headers),
            headers=headers,
            extra_body=table.extra_body,
            table=place.key,
            has_own_address=bool(table.base_url),
            hurried=hurried,
            thinks=table.thinks,
            prompt_cache_key=provider.prompt_cache_key if table.prompt_cache_key is None else table.prompt_cache_key,
        )

    @cached_property
    def takes_cache_key(self) -> bool:
        """Many servers that copy Chat Completions refuse a field that they do not know."""
        is_known = f".{urlsplit(self.url).hostname}".endswith(_TAKE_CACHE_KEYS)
        return is_known or self.api == "responses" if self.prompt_cache_key is None else self.prompt_cache_key

    def amended(self, body: Json) -> Json:
        """A request with `extra_body`. What the request says itself wins, also one level down."""
        if not (extra := self.extra_body):
            return body
        both = {key: extra[key] | body[key] for key in extra if type(extra[key]) is type(body.get(key)) is dict}
        return body | {key: value for key, value in extra.items() if key not in body} | both

    def reworded(self, message: str) -> str:
        """Advice names the environment's variables. A named model has keys in their place."""
        for variable, key in (_KEYS | (_KEYS_OF_AN_ADDRESS if self.has_own_address else {})).items():
            message = message.replace(variable, f"{self.table}.{key}") if self.table else message
        return message


def unknown_fallbacks(config: Config, default_model: str | None) -> Iterator[ConfigError]:
    for name, table in config.models.items():
        for other in table.fallback:
            if other not in config.models and other != default_model:
                way_out = suggestion(other, config.models) or f"; give it a table [models.{other}]"
                yield (Place(config.file, "models") / name / "fallback").error(f'no model "{other}"{way_out}')


def _with_credentials(secrets: Variables, url: str, key: str, headers: dict[str, str]) -> Variables:
    for secret in (key, unquote(urlsplit(url).password or "")):
        secrets.add(secret, shortest=1)
    secrets.add_address(url)
    secrets.add_credentials(named=headers)
    return secrets
