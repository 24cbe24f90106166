"""What a worker reads from its environment."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, StringConstraints
from pydantic_settings import BaseSettings, SettingsConfigDict

from turnstep.schemas import limits

Api = Literal["responses", "chat", "json"]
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
    model_timeout_seconds: float = Field(default=120, gt=0)
    """How long one call of the model may take."""

    task_queue: str = "turnstep"
    selection_task_queue: str | None = None
    """Where new conversations send their selections, so that those can scale apart from actions."""
    search_attributes: bool = False
    """Index new conversations by agent, topic and status. The namespace must have the attributes registered."""
    ui_url: HttpUrl | None = None
    """The Temporal UI, for links to conversations."""
    config: Path | None = None
    """Unset, it is `turnstep.toml` in the working folder, if that exists."""
    health_port: int | None = Field(default=None, ge=0, le=65535)

    cache_url: RedisUrl | None = Field(default=None, repr=False)
    cache_bytes: int = Field(default=64 * limits.MIB, ge=1)
    """The size of the cache in memory. A shared cache is bounded by its server's `maxmemory`."""
    cache_seconds: float = Field(default=3600, gt=0)
    """How long a request's answers are kept, from the first of them."""
    cache_timeout_seconds: float = Field(default=0.2, gt=0)
    """How long a selection waits for a shared cache."""
