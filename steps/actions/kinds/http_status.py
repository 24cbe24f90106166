"""What an HTTP response other than a success means for a call, and how a binding's `failures` change that."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from turnstep.schemas.bindings import FailureRule, FailureRules
from turnstep.steps.actions.declare import ActionFailed, Unanswered
from turnstep.steps.config.references import Place

STATUS = re.compile(r"[2-5][0-9][0-9]|[3-5]xx")
# A gateway gave up on a service that may have done the work. The last two are Cloudflare's.
LOST_ANSWERS = (502, 504, 520, 524)


@dataclass(frozen=True)
class Response:
    status: int
    retry_after: str
    body: bytes
    """Cut off soon after it passes the limit."""

    @property
    def json(self) -> Any:
        """None for a body that is not JSON."""
        with suppress(ValueError, RecursionError):
            return json.loads(self.body)
        return None

    @property
    def message(self) -> str | None:
        match self.json:
            case {"message": str(message)} | {"error": {"message": str(message)}} | {"detail": str(message)}:
                return message
        return None

    @property
    def is_json_rpc(self) -> bool:
        return b'"jsonrpc"' in self.body and self.message is not None

    @property
    def wait(self) -> float | None:
        """`Retry-After` is a number of seconds or a date."""
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", self.retry_after):
            return float(self.retry_after)
        with suppress(ValueError, OverflowError):
            date = parsedate_to_datetime(self.retry_after)
            return max(0, (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
        return None


def check_failures(rules: FailureRules, place: Place, *, repeatable: bool) -> None:
    for status, rule in rules.items():
        if not STATUS.fullmatch(status):
            raise (place / status).error("is not a status from 200 to 599, nor one of 3xx, 4xx and 5xx")
        in_doubt = status.startswith("2") or status in map(str, LOST_ANSWERS)
        if in_doubt and not repeatable and rule.outcome_unknown is None:
            raise (place / status).error(
                "a write that gets this status may have taken effect; "
                f'if yours cannot have, write {{ kind = "{rule.kind}", outcome_unknown = false }}'
            )


def rule_for(status: int, rules: FailureRules) -> FailureRule | None:
    return rules.get(str(status)) or rules.get(f"{status // 100}xx")


def refusal(response: Response, action_id: str, *, repeatable: bool, rule: FailureRule | None = None) -> Exception:
    status = response.status
    if status in LOST_ANSWERS and not repeatable and not (rule and rule.settles_doubt):
        return Unanswered(f"a gateway answered with HTTP {status}", response.wait)
    if rule:
        failure = rule.failure(response.message or f"{action_id} failed (HTTP {status}).")
        return ActionFailed(
            failure.kind, failure.message, retry_after=response.wait, outcome_unknown=failure.outcome_unknown
        )
    if status in (400, 404, 409, 422):
        return ActionFailed("ask_user", response.message or f"{action_id} refused these inputs (HTTP {status}).")
    if status in (408, 429) or status >= 500:
        return ActionFailed("retry_later", f"{action_id} is unavailable (HTTP {status}).", retry_after=response.wait)
    return ActionFailed("escalate", f"{action_id} was refused (HTTP {status}).")
