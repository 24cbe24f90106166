"""The contents of `turnstep.toml`."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from turnstep.schemas.bindings import Binding
from turnstep.schemas.frozen import Frozen
from turnstep.schemas.settings import AgentSettings

References = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class CheckSettings(Frozen):
    """The table `[check]`."""

    disable: list[str] = []


class Config(Frozen):
    """What a worker runs."""

    file: Path | None = None
    """Where this was read from. It is not a key of the file."""
    agents: References = []
    """`.agent` files and `module:attribute` references."""
    modules: dict[str, References] = {}
    """By module id: Python modules, for all their `@action` functions, or single `module:function`s."""
    bindings: dict[str, Binding] = {}
    agent: dict[str, AgentSettings] = {}
    check: CheckSettings = Field(default_factory=CheckSettings)

    @property
    def folder(self) -> Path:
        """What paths and imports are relative to."""
        return self.file.absolute().parent if self.file else Path.cwd()
