"""An action's inputs and outputs, as the org describes them."""

from dataclasses import dataclass
from typing import Any

from turnstep.schemas.frozen import Json


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str | None
    """In capitals, such as `STRING` or `SOBJECT`. An Apex class has none."""
    is_list: bool | None
    """None if the org does not say, as it need not of an input."""
    required: bool
    of: str | None
    """The object of a record, or the Apex class."""


@dataclass(frozen=True)
class Description:
    inputs: dict[str, Parameter]
    """By name in lower case, as are the outputs."""
    outputs: dict[str, Parameter]


def read_description(body: Json) -> Description:
    return Description(_parameters(body.get("inputs")), _parameters(body.get("outputs")))


def _parameters(listed: Any) -> dict[str, Parameter]:
    named = [each for each in listed if isinstance(each, dict) and "name" in each] if isinstance(listed, list) else []
    return {
        str(each["name"]).lower(): Parameter(
            name=str(each["name"]),
            type=str(each["type"]).upper() if each.get("type") else None,
            is_list=most > 1 if isinstance(most := each.get("maxOccurs"), int) else None,
            required=each.get("required") is True,
            # Salesforce's guides have both spellings.
            of=each.get("sobjectType") or each.get("sObjectType") or each.get("apexClass"),
        )
        for each in named
    }
