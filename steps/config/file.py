"""Reading `turnstep.toml`."""

import tomllib
from functools import reduce
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from turnstep.schemas.bindings import Binding, OutputField
from turnstep.schemas.config import AgentSettings, CheckSettings, Config
from turnstep.schemas.names import suggestion
from turnstep.steps.config.references import ConfigError, Place

DEFAULT_FILE = Path("turnstep.toml")


KINDS: dict[str, type[BaseModel]] = {
    model.model_fields["kind"].default: model for model in get_args(get_args(Binding)[0])
}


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
