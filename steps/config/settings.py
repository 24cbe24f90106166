"""What a worker reads from its environment."""

import logging
import os
import re
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StringConstraints, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from turnstep.schemas import limits
from turnstep.schemas.config import Api
from turnstep.schemas.frozen import Duration
from turnstep.steps.config.references import ConfigError

logger = logging.getLogger(__name__)

# The SDK sets memory aside for its cache, and aborts the process if there is too little.
Slots = Annotated[int, AfterValidator(lambda slots: min(slots, 10_000_000))]
HttpUrl = Annotated[str, StringConstraints(pattern=r"^\s*https?://")]
RedisUrl = Annotated[str, StringConstraints(pattern=r"^\s*(rediss?|unix)://")]
# A secret that was made from a file often ends in a newline, which no header may hold.
Key = Annotated[SecretStr, AfterValidator(lambda key: SecretStr(key.get_secret_value().strip()))]


class Settings(BaseSettings):
    """Each field is the variable `TURNSTEP_<FIELD>`, but for the two that the `openai` package names."""

    model_config = SettingsConfigDict(
        env_prefix="TURNSTEP_",
        env_ignore_empty=True,
        frozen=True,
        hide_input_in_errors=True,
        populate_by_name=True,
        str_strip_whitespace=True,
    )

    base_url: HttpUrl | None = Field(default=None, validation_alias="OPENAI_BASE_URL")
    api_key: Key | None = Field(default=None, validation_alias="OPENAI_API_KEY")
    api: Api = Field(default_factory=lambda given: "chat" if given.get("base_url") else "responses")
    model: str | None = None
    """The default `model_name`."""
    model_timeout_seconds: Duration = Field(default=120, gt=0)
    """How long one call of the model may take."""
    model_calls_per_second: float | None = Field(default=None, gt=0)
    """For one process, repairs and retries included."""
    min_fit: float | None = Field(default=None, ge=0, le=1)
    """In the JSON API: how sure the model must be that its first call suits the opening message."""
    prompt_cache_key: bool | None = None
    """Whether requests name their conversation to the provider's prompt cache. Unset, it depends on the provider."""
    whole_prompts: bool = False
    """Inside a conversation, keep in each selection's `prompt` what its input shows too."""
    embedding_model: str | None = None
    """A name in `[models]`, a folder, or a Hugging Face repository. If it is set, a worker loads it as it starts."""

    task_queue: str = "turnstep"
    selection_task_queue: str | None = None
    """Where new conversations send their selections, so that those can scale apart from actions."""
    search_attributes: bool = False
    """Index new conversations by agent, topic and status. The namespace must have the attributes registered."""
    ui_url: HttpUrl | None = None
    """The Temporal UI, for links to conversations."""
    config: Path | None = None
    """Unset, it is `turnstep.toml` in the working folder, if that exists."""
    codec: str | None = None
    """`module:attribute`: a `PayloadCodec`, or what makes one when called."""

    role: Literal["all", "conversations", "selections"] = "all"
    """Which task queues the worker serves, when selections have their own."""
    health_host: str = "0.0.0.0"
    health_port: int | None = Field(default=None, ge=0, le=65535)
    drain_seconds: Duration = Field(default=120, ge=0)
    """How long running model calls and actions get to finish after SIGTERM."""
    heartbeat_seconds: Duration = Field(default=4, ge=1)
    """How long a selection or an action may go without a heartbeat, before its worker counts as lost."""
    max_activities: Slots = Field(default=100, ge=1)
    """Selections and actions at once, for each task queue. Local activities have as many slots again."""
    max_workflow_tasks: Slots | None = Field(default=None, ge=2)
    """Unset, it is 10, or 100 if an agent is lean."""
    max_cached_workflows: Slots = Field(default=1000, ge=2)
    deployment_name: str = Field(default="turnstep", pattern=r"^[^.]+$")
    build_id: str | None = None
    """Setting it turns worker versioning on."""
    versioning: Literal["auto_upgrade", "pinned"] = "auto_upgrade"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    log_format: Literal["json", "text"] = "json"

    cache_url: RedisUrl | None = Field(default=None, repr=False)
    cache_bytes: int = Field(default=64 * limits.MIB, ge=1)
    """The size of the cache in memory. A shared cache is bounded by its server's `maxmemory`."""
    cache_seconds: Duration = Field(default=3600, gt=0)
    """How long a request's answers are kept, from the first of them."""
    cache_timeout_seconds: Duration = Field(default=0.2, gt=0)
    """How long a selection waits for a shared cache."""
    drafts: bool | None = None
    """Whether replies can be read as they are written. Unset, a worker streams only while it has a reader."""


_PREFIX = "TURNSTEP_"
_READ_ELSEWHERE = ["LOCAL_MODEL", "LOCAL_PORT", "LOCAL_THREADS", "SERVE_TOKEN"]
# Kubernetes sets these in every pod, for each Service whose name begins with "turnstep".
_SERVICE_LINK = re.compile(r".*_(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)=.*|.*_PORT=\w+://.*")


def read_settings() -> Settings:
    """A bad value or a misspelt name is a `ConfigError` of one line, which quotes no value."""
    _check_names()
    try:
        return Settings()
    except ValidationError as error:
        # A default that depends on a bad value is reported too, though no one set it.
        faults = [fault for fault in error.errors() if fault["type"] != "default_factory_not_called"]
        raise ConfigError("; ".join(f"{_variable(fault['loc'][0])}: {fault['msg']}" for fault in faults)) from None


def _variable(field: str | int) -> str:
    name = str(field).upper()
    return name if name.startswith("OPENAI_") else _PREFIX + name


def _check_names() -> None:
    known = [*map(str.upper, Settings.model_fields), *_READ_ELSEWHERE]
    for variable, value in os.environ.items():
        name = variable.removeprefix(_PREFIX)
        if name == variable or name.upper() in known or not value or _SERVICE_LINK.fullmatch(f"{variable}={value}"):
            continue
        if nearest := get_close_matches(name, known, n=1, cutoff=0.8):
            raise ConfigError(f"{variable} is not a setting; did you mean {_PREFIX}{nearest[0]}?")
        _warn_once(variable, *get_close_matches(name, known, n=1))


@cache
def _warn_once(variable: str, nearest: str | None = None) -> None:
    """A name that is far from all of ours may be the user's own, or a later release's."""
    hint = f"; the nearest is {_PREFIX}{nearest}" if nearest else ""
    logger.warning("%s is not a setting, so it is ignored%s", variable, hint)
