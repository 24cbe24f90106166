"""A script's values as an org takes them, and the org's as a script does."""

import re
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.schemas.value_types import item_type
from turnstep.steps.salesforce.descriptions import Description, Parameter

_ID = re.compile(r"(?=.*[0-9])[A-Za-z0-9]{15}([A-Za-z0-9]{3})?")
# The org writes +0000, which is not RFC 3339, so no action could take such an output as its input.
_BARE_OFFSET = re.compile(r"([+-]\d\d)(\d\d)$")


def may_hold_records(inputs: Json) -> bool:
    """A script calls a record an `object`, so only the org's description says which inputs are records, and of what."""
    items = (item for value in inputs.values() for item in (value if isinstance(value, list) else [value]))
    return any(isinstance(item, dict) or (isinstance(item, str) and _ID.fullmatch(item)) for item in items)


def inputs_for_org(inputs: Json, description: Description | None, *, template: bool) -> Json:
    """An input with no value is left out, so that the action's own default holds."""
    described = description.inputs if description else {}
    return {
        name: _for_org(value, described.get(name.lower()), template)
        for name, value in inputs.items()
        if value is not None
    }


def outputs_for_script(outputs: Json, declared: dict[str, str]) -> Json:
    """Names in an org have no letter case, so an output takes the spelling that the script gives it."""
    if not declared:
        return outputs
    by_lower_case = {name.lower(): value for name, value in outputs.items()}
    return outputs | {
        name: _for_script(outputs.get(name, by_lower_case[name.lower()]), type_name)
        for name, type_name in declared.items()
        if name.lower() in by_lower_case
    }


def _for_org(value: Any, described: Parameter | None, template: bool) -> Any:
    record = described if described and described.type == "SOBJECT" else None
    match value:
        case list():
            return [_for_org(item, described, template) for item in value]
        case float() if value.is_integer() and abs(value) < 2**53:  # A script's 3.0 may be for an Integer.
            return int(value)
        case str() if record and _ID.fullmatch(value):
            return _for_org({"Id": value}, record, template)
        case dict() if record and template:  # It looks the record up for itself.
            return next(({"Id": held} for name, held in value.items() if name.lower() == "id"), value)
        case dict() if record and record.of and "attributes" not in value:
            return {"attributes": {"type": record.of}, **value}
    return value


def _for_script(value: Any, type_name: str) -> Any:
    if isinstance(value, list) and (item := item_type(type_name)):
        return [_for_script(each, item) for each in value]
    if isinstance(value, str) and type_name in ("datetime", "timestamp") and "T" in value:
        return _BARE_OFFSET.sub(r"\1:\2", value)
    return value
