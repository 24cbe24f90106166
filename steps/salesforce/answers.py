"""What an org's answer means for a call.

The org has no idempotency key. So a failure leaves a write free to be made again only if the answer shows that the
action did not run, or was rolled back.
"""

from collections.abc import Collection
from typing import Any

from turnstep.schemas import limits
from turnstep.schemas.calls import unknown_outcome
from turnstep.schemas.frozen import Json
from turnstep.steps.actions.declare import ActionFailed, NotRetried, UnusableResult
from turnstep.steps.actions.kinds.http_status import Response

STATUS = "Flow__InterviewStatus"
# What the user can put right. A flow or Apex wraps these in an error of its own, so its text is searched too.
_OF_INPUTS = (
    "DUPLICATE_VALUE",
    "DUPLICATES_DETECTED",
    "ENTITY_IS_DELETED",
    "FIELD_CUSTOM_VALIDATION_EXCEPTION",
    "INVALID_ARGUMENT_TYPE",
    "INVALID_CROSS_REFERENCE_KEY",
    "INVALID_EMAIL_ADDRESS",
    "INVALID_ID_FIELD",
    "INVALID_INPUT",
    "INVALID_OR_NULL_FOR_RESTRICTED_PICKLIST",
    "JSON_PARSER_ERROR",
    "MALFORMED_ID",
    "NUMBER_OUTSIDE_VALID_RANGE",
    "REQUIRED_FIELD_MISSING",
    "STRING_TOO_LONG",
)


class RowLocked(ActionFailed):
    """Another transaction held a record, and this one was rolled back."""


def outputs_of(response: Response, action_id: str, declared: Collection[str], *, repeatable: bool) -> Json:
    """Raises `ActionFailed` or `UnusableResult`."""
    if response.status == 200 and len(response.body) > limits.RESPONSE_BYTES:
        raise UnusableResult(f"the response is over the limit of {limits.RESPONSE_BYTES} bytes")
    match response.status, response.json:
        case 200, [{"isSuccess": True} as result] if isinstance(values := result.get("outputValues") or {}, dict):
            asked = {name.lower() for name in declared}
            _check_interview(values.get(STATUS), action_id, STATUS.lower() in asked, repeatable)
            return {
                name: value
                for name, value in values.items()
                if not name.startswith("Flow__Interview") or name.lower() in asked
            }
    raise refusal(response, action_id, repeatable=repeatable)


def refusal(response: Response, action_id: str, *, repeatable: bool) -> ActionFailed:
    status, body = response.status, response.json
    failed = isinstance(body, list) and any(isinstance(each, dict) and each.get("isSuccess") is False for each in body)
    errors = _errors(body)
    said = "; ".join(": ".join(filter(None, error)) for error in errors)
    if "UNABLE_TO_LOCK_ROW" in said or "unable to obtain exclusive access to this record" in said:
        return RowLocked("retry_later", f"{action_id} changed nothing, since a record that it needs is locked.")
    if any(code == "REQUEST_LIMIT_EXCEEDED" for code, _ in errors):
        # The allowance is for 24 hours, so another attempt now would only count against it.
        return NotRetried("retry_later", f"{action_id} did not run: the Salesforce org is at its API limit ({said}).")
    if failed or (status == 400 and errors):
        kind: Any = "ask_user" if any(code in said for code in _OF_INPUTS) else "escalate"
        return ActionFailed(kind, f"{action_id} failed in Salesforce: {said or 'it gave no reason'}")
    detail = f"HTTP {status}, {said}" if said else f"HTTP {status}"
    if status == 401:
        message = f"Salesforce refused a new token too ({detail}). Check the app's OAuth scopes and its user."
        return ActionFailed("escalate", f"{action_id} did not run: {message}")
    if status == 404:
        message = "the Salesforce org has no such action, or its user may not see it. Run `turnstep check --org`."
        return ActionFailed("escalate", f"{action_id} did not run: {message}")
    if 300 <= status < 400:
        message = f"the Salesforce org points to another address ({detail}), and no token is sent there."
        return ActionFailed("escalate", f"{action_id} did not run: {message}")
    if 400 <= status < 500 and status not in (408, 429):
        return ActionFailed("escalate", f"{action_id} was refused by Salesforce ({detail}).")
    if status in (408, 429, 503) or repeatable:
        detail += ", with no action's result" if status < 300 else ""
        message = f"{action_id} is unavailable: so is the Salesforce org ({detail})."
        return ActionFailed("retry_later", message, retry_after=response.wait)
    error = lost(action_id)
    error.__cause__ = ValueError(detail)  # for the operator's log
    return error


def lost(action_id: str) -> ActionFailed:
    return ActionFailed("escalate", unknown_outcome(action_id).message, outcome_unknown=True)


def _check_interview(status: object, action_id: str, is_read: bool, repeatable: bool) -> None:
    """A script that declares the status among its outputs can tell a paused flow from a finished one."""
    if status == "Error":
        raise ActionFailed("escalate", f"{action_id} failed in Salesforce: its flow ended in an error.")
    if status not in (None, "Finished") and not is_read:
        message = f"{action_id} has begun in Salesforce, but its flow has not finished (its status is {status})."
        message += "" if repeatable else " It must not be repeated."
        raise ActionFailed("escalate", message, outcome_unknown=not repeatable)


def _errors(body: Any) -> list[tuple[str, str]]:
    """Each code with its message, whether the API refused the request or the action failed."""
    match body:
        case list():
            return [error for each in body if isinstance(each, dict) for error in _errors(each)]
        case {"errors": list(errors)}:
            return _errors([each for each in errors if isinstance(each, dict) and "errors" not in each])
        case {"statusCode": code} | {"errorCode": code}:
            return [(str(code or ""), str(body.get("message") or ""))]
    return []
