"""Reading `turnstep.toml`."""

import re
import tomllib
from functools import reduce
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from turnstep.schemas.bindings import Binding, FailureRule, OutputField
from turnstep.schemas.config import AgentSettings, CheckSettings, Config, ModelSettings, SalesforceSettings
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion
from turnstep.steps.actions.runner import runner_type
from turnstep.steps.config.examples import add_examples
from turnstep.steps.config.references import ConfigError, Place

M = TypeVar("M", bound=BaseModel)

DEFAULT_FILE = Path("turnstep.toml")
# What comes along when text is pasted from a page or a document, and is hard to see.
_PASTED = {
    "[\xa0\u202f]": "replace the no-break space there with a plain one",
    "[\u2018\u2019\u201c\u201d]": "replace the curly quotes there with straight ones",
    "```": "remove the code fence",
}


def load_config(path: Path | None = None) -> Config:
    """Read `path`; or `turnstep.toml` in the working folder, if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    path = path or DEFAULT_FILE
    place = Place(path)
    try:
        tables = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise place.error(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise place.error("is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise place.error(f"is not valid TOML: {error}{_hint(error, text)}") from None
    if "file" in tables:
        raise (place / "file").error("unknown key")
    faults: list[ConfigError] = []
    if isinstance(bindings := tables.get("bindings"), dict):
        tables["bindings"] = {}
        for name, table in bindings.items():
            try:
                tables["bindings"][name] = _binding(table, place / "bindings" / name)
            except ConfigError as error:
                faults.append(error)
    try:
        add_examples(tables, path.parent, place)
    except ConfigError as error:
        faults.append(error)
    try:
        inner = (CheckSettings, ModelSettings, SalesforceSettings)
        config = _checked(Config, {**tables, "file": path.absolute()}, place, *inner)
    except ConfigError as error:
        faults.append(error)
    if faults:
        raise ConfigError("\n".join(map(str, faults)))
    return config


def _hint(error: tomllib.TOMLDecodeError, text: str) -> str:
    """Before Python 3.14, the error has its place only in its message."""
    if not (at := re.search(r"\(at line (\d+), column (\d+)\)$", str(error))):
        return ""
    rest = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :]
    return next((f"; {way_out}" for pasted, way_out in _PASTED.items() if re.match(pasted, rest)), "")


def _binding(table: object, place: Place) -> Binding:
    if not isinstance(table, dict):
        raise place.error("must be a table")
    model = runner_type(table.get("kind"), place / "kind").binding_type
    return _checked(model, table, place, OutputField, FailureRule)


def _checked(model: type[M], table: Json, place: Place, *inner: type[BaseModel]) -> M:
    """Every fault of a table, a line each. An unknown key may be a slip for one of the tables inside it, too."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            cause = "missing" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                models: list[type[BaseModel]] = [model, *inner, AgentSettings]
                key, known = str(fault["loc"][-1]), {name for each in models for name in each.model_fields}
                cause = f"unknown key{suggestion(key, known - {'file', key})}"
            lines.append(str(reduce(Place.__truediv__, fault["loc"], place).error(cause)))
        raise ConfigError("\n".join(lines)) from None
