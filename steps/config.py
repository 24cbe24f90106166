"""Reading `turnstep.toml`, and what it refers to: Python objects and environment variables."""

import importlib
import os
import re
import sys
import tomllib
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from turnstep.schemas.bindings import Binding, OutputField
from turnstep.schemas.config import CheckSettings, Config
from turnstep.schemas.names import suggestion
from turnstep.schemas.settings import AgentSettings

DEFAULT_FILE = Path("turnstep.toml")
VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
KINDS: dict[str, type[BaseModel]] = {
    model.model_fields["kind"].default: model for model in get_args(get_args(Binding)[0])
}


class ConfigError(Exception):
    """A configuration cannot be used. The message names the file, the key and the cause."""


@dataclass(frozen=True)
class Place:
    """A key of a configuration, for error messages. Without a file, it was given in Python."""

    file: Path | None
    key: str = ""

    def __truediv__(self, part: str | int) -> "Place":
        name = str(part) if re.fullmatch(r"[\w-]+", str(part)) else f'"{part}"'
        return replace(self, key=f"{self.key}.{name}" if self.key else name)

    def error(self, cause: object) -> ConfigError:
        return ConfigError(": ".join(str(part) for part in (self.file, self.key, cause) if part))


def load_config(path: Path | None = None) -> Config:
    """Read `path`; or `turnstep.toml` in the working folder, if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    path = path or DEFAULT_FILE
    place = Place(path)
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise place.error(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise place.error("is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise place.error(f"is not valid TOML: {error}") from None
    if "file" in tables:
        raise (place / "file").error("unknown key")
    try:
        return Config.model_validate({**tables, "file": path.absolute()})
    except ValidationError as error:
        raise ConfigError("\n".join(str(_explain(place, fault)) for fault in error.errors())) from None


def _explain(place: Place, fault: ErrorDetails) -> ConfigError:
    keys = list(fault["loc"])
    # Pydantic puts a binding's kind in the path, where the file has no such key.
    kind = KINDS[str(keys.pop(2))] if keys[0] == "bindings" and len(keys) > 2 else None
    place = reduce(Place.__truediv__, keys, place)
    match fault["type"]:
        case "extra_forbidden":
            tables: list[type[BaseModel]] = (
                [AgentSettings, OutputField, kind] if kind else [AgentSettings, CheckSettings, Config]
            )
            known = {key for table in tables for key in table.model_fields} - {"file", keys[-1]}
            return place.error(f"unknown key{suggestion(str(keys[-1]), known)}")
        case "union_tag_invalid":
            return (place / "kind").error(f'unknown kind "{fault["ctx"]["tag"]}"; use one of {", ".join(KINDS)}')
        case "union_tag_not_found":
            hint = 'a name with a dot needs quotes, as in [bindings."a.b"]'
            return (place / "kind").error(f"missing; use one of {', '.join(KINDS)} ({hint})")
        case "missing":
            return place.error("missing")
        case _:
            return place.error(fault["msg"].removeprefix("Value error, "))


def import_reference(reference: str, folder: Path, place: Place | None = None) -> Any:
    """Import `module` or `module:attribute`, looking in `folder` first. A file's path may stand for the module."""
    place = place or Place(None)
    module, _, attributes = reference.partition(":")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        found = importlib.import_module(".".join(Path(module.removesuffix(".py")).parts))
    except Exception as error:
        raise place.error(f'cannot import "{reference}": {type(error).__name__}: {error}') from error
    for name in filter(None, attributes.split(".")):
        if not hasattr(found, name):
            raise place.error(f'cannot import "{reference}": there is no "{name}"{suggestion(name, dir(found))}')
        found = getattr(found, name)
    return found


class Variables:
    """Fills `${NAME}` and `${NAME:-default}` from the environment, and can take the values out of a text again."""

    # Shorter values, such as a port or a version, are no secrets and turn up in texts by chance.
    SHORTEST_SECRET = 6

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def fill(self, text: str, place: Place) -> str:
        def value_of(reference: re.Match[str]) -> str:
            name, default = reference.groups()
            # A secret mounted from a file often ends in a newline, which no header or URL can hold.
            if value := os.environ.get(name, "").strip():
                self._names[value] = name
                return value
            if default is None:
                raise place.error(f"the environment variable {name} is not set")
            return str(default)

        return VARIABLE.sub(value_of, text)

    def fill_table(self, table: dict[str, str], place: Place) -> dict[str, str]:
        return {key: self.fill(text, place / key) for key, text in table.items()}

    def redact(self, text: str) -> str:
        for value in sorted(self._names, key=len, reverse=True):
            if len(value) >= self.SHORTEST_SECRET:
                text = text.replace(value, f"${{{self._names[value]}}}")
        return text
