"""Every error that the API gives: its kind, its status and its JSON."""

import json
from collections.abc import Mapping
from typing import Literal

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from temporalio.client import WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode

from turnstep.workflows import ConversationError

Kind = Literal[
    "malformed",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "conflict",
    "ended",
    "too_large",
    "invalid",
    "rate_limited",
    "internal",
    "no_worker",
    "unavailable",
    "timeout",
]
STATUS: dict[Kind, int] = {
    "malformed": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "ended": 410,
    "too_large": 413,
    "invalid": 422,
    "rate_limited": 429,
    "internal": 500,
    "no_worker": 503,
    "unavailable": 503,
    "timeout": 504,
}
BODY_BYTES = 1024 * 1024
TOO_LARGE = f"the body is over the limit of {BODY_BYTES} bytes"
FAULTS_SHOWN = 5


class Problem(BaseModel):
    """Why a request failed."""

    kind: Kind
    message: str


class Refused(Exception):
    """A request that the server itself turns down. Only a `public` message is shown to a visitor."""

    def __init__(self, kind: Kind, message: str, *, public: bool = False, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.public, self.retry_after = kind, public, retry_after


EXPECTED = (Refused, ConversationError, RPCError, WorkflowQueryFailedError, RequestValidationError, HTTPException)


def problem_of(error: Exception) -> Problem:
    kind: Kind
    match error:
        case Refused() | ConversationError():
            kind, message = error.kind, str(error)
        case RPCError(status=RPCStatusCode.INVALID_ARGUMENT):
            kind, message = "invalid", f"Temporal refused this: {error.message}"
        case RPCError():
            kind, message = "unavailable", f"Temporal answered {error.status.name}; try again"
        case WorkflowQueryFailedError():
            kind, message = "unavailable", "the workers cannot read this conversation; see their logs"
        case RequestValidationError():
            kind, message = _invalid(error)
        case HTTPException(status_code=413):
            kind, message = "too_large", TOO_LARGE
        case HTTPException(status_code=404):
            kind, message = "not_found", "there is no such route; /openapi.json lists them"
        case HTTPException(status_code=405):
            kind, message = "method_not_allowed", "this route takes another method; /openapi.json says which"
        case HTTPException(status_code=400):
            kind, message = "malformed", "the body is not JSON in UTF-8"
        case _:
            kind, message = "internal", "the server failed; its log has the cause"
    return Problem(kind=kind, message=message)


def response_to(error: Exception, headers: Mapping[str, str] | None = None) -> Response:
    problem = problem_of(error)
    status = STATUS[problem.kind]
    advice = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}.get(status, {})
    if isinstance(error, Refused) and error.retry_after:
        advice = {"Retry-After": str(error.retry_after)}
    # A message can quote a lone surrogate from the request, which only an escape can carry.
    return Response(json.dumps(problem.model_dump()), status, {**advice, **(headers or {})}, "application/json")


async def handle(_: Request, error: Exception) -> Response:
    return response_to(error, error.headers if isinstance(error, HTTPException) else None)


def _invalid(error: RequestValidationError) -> tuple[Kind, str]:
    faults = error.errors()
    if faults[0]["type"] == "json_invalid":
        return "malformed", f"the body is not JSON: {faults[0]['ctx']['error']} at character {faults[0]['loc'][-1]}"
    if isinstance(error.body, bytes):
        return "malformed", "send the body as JSON, with Content-Type: application/json"
    places = [(".".join(map(str, fault["loc"]))[:200], fault["msg"]) for fault in faults[:FAULTS_SHOWN]]
    return "invalid", "; ".join(f"{place}: {cause.removeprefix('Value error, ')}" for place, cause in places)
