"""An action of the scripted org: how it is described, and which inputs it refuses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.schemas.value_types import SCALARS, item_type, sample_of, why_not_type
from turnstep.steps.salesforce.targets import Route

MOST_ITEMS = 2000
_TYPES = {"number": "DOUBLE", "timestamp": "DATETIME", "object": None}
_ID = re.compile(r"[A-Za-z0-9]{15}([A-Za-z0-9]{3})?")


@dataclass
class OrgAction:
    """Types are Agent Script's, and any other name is that of a record's object."""

    target: str
    route: Route
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    takes_any: bool = False
    answer: Any = None

    @property
    def is_flow(self) -> bool:
        return self.route.folder == "custom/flow"

    def description(self) -> Json:
        status = {"Flow__InterviewStatus": "string"} if self.is_flow else {}
        return {
            "name": self.route.name,
            "inputs": [_described(*each) | {"required": each[0] in self.required} for each in self.inputs.items()],
            "outputs": [_described(*each) for each in (self.outputs | status).items()],
        }

    def samples(self) -> Json:
        return {name: sample_of(name, type_name) for name, type_name in self.outputs.items()}

    def faults_in(self, inputs: Json) -> Iterator[tuple[str, str]]:
        """Each with its status code."""
        for name in sorted(self.required):
            if inputs.get(name) is None:
                yield "REQUIRED_FIELD_MISSING", f"Missing required input parameter: {name}"
        for name, value in inputs.items():
            if name not in self.inputs:
                if not self.takes_any:
                    yield "INVALID_INPUT", f"{self.route.name} has no input parameter {name}"
            elif value is not None and (wanted := self._wanted(value, self.inputs[name])):
                yield "INVALID_ARGUMENT_TYPE", f"The input parameter {name} takes {wanted}"

    def _wanted(self, value: Any, type_name: str) -> str | None:
        if item := item_type(type_name):
            if not isinstance(value, list):
                return "a list"
            return next(filter(None, (self._wanted(each, item) for each in value)), None)
        if type_name in SCALARS:
            is_fraction = type_name in ("integer", "long") and isinstance(value, float)
            is_blank = value == "" and type_name not in ("string", "id", "object")
            return f"the type {type_name}" if is_fraction or is_blank or why_not_type("", value, type_name) else None
        match value:
            case {"Id": str(record_id)} if self.route.is_template and _ID.fullmatch(record_id):
                return None
            case _ if self.route.is_template:
                return f"the Id of a record of {type_name}"
            case {"attributes": {"type": str(given)}} if given == type_name:
                return None
            case dict() if self.is_flow and "attributes" not in value:
                return None
        return f"a record whose attributes.type is {type_name}"


def _described(name: str, type_name: str) -> Json:
    inner = item_type(type_name) or type_name
    is_record = inner not in SCALARS and not item_type(inner)
    kind = "SOBJECT" if is_record else _TYPES.get(inner, inner.upper() if inner in SCALARS else None)
    return {
        "name": name,
        "type": kind,
        "maxOccurs": MOST_ITEMS if item_type(type_name) else 1,
        "sobjectType": inner if is_record else None,
        "apexClass": None if kind else "Object",
    }
