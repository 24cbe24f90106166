"""Our refusals in the Agent API's terms. An access token may be in a browser, so they say what a visitor's would."""

import json
import time
import uuid

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from turnstep.app.server.problems import Kind, Refused, problem_of
from turnstep.app.server.visitors import views
from turnstep.schemas.frozen import Json
from turnstep.workflows import ConversationError

_BAD_REQUEST = (400, "BadRequestException")
_NOT_FOUND = (404, "NotFoundException")
ERRORS: dict[Kind, tuple[int, str]] = {
    "malformed": _BAD_REQUEST,
    "invalid": _BAD_REQUEST,
    "conflict": _BAD_REQUEST,
    "unauthorized": (401, "UnauthorizedException"),
    "forbidden": (403, "ForbiddenException"),
    "not_found": _NOT_FOUND,
    "ended": _NOT_FOUND,
    "method_not_allowed": (405, "MethodNotAllowedException"),
    "too_large": (413, "PayloadTooLargeException"),
    "internal": (500, "InternalServerErrorException"),
    "timeout": (500, "TimeoutException"),
    "unavailable": (503, "ServiceUnavailableException"),
}
_WORDS: dict[Kind, str] = {
    "not_found": "there is no such session",
    "ended": "the session has ended; start another",
    "timeout": "no answer in time; the request may still take effect, so repeat it unchanged",
}


def told(error: Exception) -> Refused:
    """The conversation's own refusals are about what the client sent: its agent, its variables or its answer."""
    match error:
        case Refused(public=True):
            return error
        case HTTPException(status_code=404):
            return Refused("not_found", "the Agent API has no such route")
        case HTTPException(status_code=405):
            return Refused("method_not_allowed", "this route takes another method")
        case ConversationError(kind="invalid" | "conflict") | Refused(kind="conflict"):
            return Refused(problem_of(error).kind, str(error))
    refusal = views.refusal(error)
    return Refused(refusal.kind, _WORDS.get(refusal.kind, str(refusal)))


def body_of(refusal: Refused, path: str) -> Json:
    status, name = ERRORS[refusal.kind]
    return {
        "status": status,
        "path": path,
        "requestId": str(uuid.uuid4()),
        "error": name,
        "message": str(refusal),
        "timestamp": int(time.time() * 1000),
        "expected": status < 500,
    }


def response_to(refusal: Refused, path: str) -> Response:
    body = body_of(refusal, path)
    advice = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}.get(body["status"])
    return Response(json.dumps(body), body["status"], advice, "application/json")


async def handle(request: Request, error: Exception) -> Response:
    return response_to(told(error), request.scope["path"])
