"""A stand-in for a Salesforce org on loopback, written from Salesforce's published guides."""

import json
import re
import secrets
import threading
import time
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from email.message import Message
from typing import Any, Literal, Self, get_args
from urllib.parse import parse_qsl

from pydantic_core import to_jsonable_python

from turnstep.schemas.agent import Action, Agent, actions_of
from turnstep.schemas.config import SalesforceSettings
from turnstep.schemas.frozen import Json
from turnstep.steps.salesforce.targets import NotInOrg, route_of
from turnstep.testing.answers import Answer, Raw
from turnstep.testing.loopback import Handler, Server
from turnstep.testing.org_actions import OrgAction

CLIENT_ID = "scripted-org-client"
CLIENT_SECRET = "scripted-org-secret"
DAILY_REQUESTS = 15000
Fault = Literal["failed_flow", "locked_row", "api_limit", "lost_answer", "maintenance"]

_ACTIONS = re.compile(r"/services/data/v(\d+)\.0/actions/(.+)")
_AUDIENCES = ["https://login.salesforce.com", "https://test.salesforce.com"]
_LOCKED = "UNABLE_TO_LOCK_ROW, unable to obtain exclusive access to this record or 1 records"


class ScriptedOrg:
    """A real HTTP server that signs clients in, and describes and runs invocable actions.

    It has every action of `agents` that an org could run, and each gives sample values until `action` says otherwise.
    With `public_key`, in PEM, it also takes a JWT that the private key has signed.

        with ScriptedOrg([agent]) as org:
            org.action("flow://GetOrder", {"status": "shipped"})
            plugin = TurnstepPlugin(agents=[agent], config=Config(salesforce=org.settings))
    """

    def __init__(self, agents: Iterable[Agent] = (), *, public_key: str | None = None) -> None:
        self.calls: list[tuple[str, Json]] = []
        """The target and the inputs of each action that has run without failing."""
        self.requests: list[str] = []
        """The method and the path of every request so far."""
        self.tokens: list[str] = []
        """One for each sign-in."""
        self._public_key = public_key
        self._actions: dict[str, OrgAction] = {}
        self._faults: deque[Fault] = deque()
        self._expired = 0
        self._lock = threading.Lock()
        for action in (action for agent in agents for action in actions_of(agent)):
            with suppress(NotInOrg):
                self._take(action)

    def __enter__(self) -> Self:
        self._server = Server(_Handler, self._answer)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def action(
        self,
        target: str,
        answer: Json | Answer | Callable[[Json], Json | Answer | None] | None = None,
        *,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        required: Iterable[str] | None = None,
    ) -> None:
        """Add an action, or change what is given of one.

        `answer` is the outputs, a `raw` response, or a function from the inputs to either. If that raises, the action
        fails with its text. Types are Agent Script's, or an object's name for a record: `list[Contact]`.
        """
        try:
            route = route_of(target)
        except NotInOrg as error:
            raise ValueError(f'no org could run "{target}": {error}') from None
        action = self._actions.setdefault(route.path, OrgAction(target, route, takes_any=True))
        action.answer = action.answer if answer is None else answer
        if inputs is not None:
            action.inputs, action.takes_any, action.required = dict(inputs), False, action.required & inputs.keys()
        action.outputs = action.outputs if outputs is None else dict(outputs)
        action.required = action.required if required is None else set(required)

    def fail_next(self, fault: Fault, times: int = 1) -> None:
        """Make the next calls of actions go wrong. With `lost_answer` the action runs, and then the line drops."""
        if fault not in get_args(Fault):
            raise ValueError(f'no fault "{fault}"; use one of {", ".join(get_args(Fault))}')
        self._faults.extend([fault] * times)

    def expire_tokens(self) -> None:
        """End every session so far."""
        self._expired = len(self.tokens)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def settings(self) -> SalesforceSettings:
        """For `Config(salesforce=…)`."""
        return SalesforceSettings(url=self.url, client_id=CLIENT_ID, client_secret=CLIENT_SECRET)

    @property
    def toml(self) -> str:
        """The table `[salesforce]`, for a `turnstep.toml`."""
        return f'[salesforce]\nurl = "{self.url}"\nclient_id = "{CLIENT_ID}"\nclient_secret = "{CLIENT_SECRET}"\n'

    def _take(self, declared: Action) -> None:
        """Several topics may declare one target, each with the inputs and outputs that it uses."""
        route = route_of(declared.target)
        required = {each.name for each in declared.inputs or [] if each.required}
        action = self._actions.setdefault(route.path, OrgAction(declared.target, route, required=required))
        action.required &= required
        action.takes_any |= declared.inputs is None
        for known, parameters in ((action.inputs, declared.inputs or []), (action.outputs, declared.outputs)):
            for each in parameters:
                known[each.name] = each.type if known.get(each.name, each.type) == each.type else "object"

    def _answer(self, method: str, path: str, headers: Message, body: bytes) -> Raw | None:
        self.requests.append(f"{method} {path}")
        if path == "/services/oauth2/token":
            return self._sign_in(method, headers, body)
        if headers["authorization"] not in [f"Bearer {token}" for token in self.tokens[self._expired :]]:
            return _refusal(401, "INVALID_SESSION_ID", "Session expired or invalid")
        if answer := self._serve(method, path, headers, body):
            usage = {"Sforce-Limit-Info": f"api-usage={len(self.requests)}/{DAILY_REQUESTS}"}
            return Raw(answer.status, answer.body, usage | answer.headers)
        return None

    def _sign_in(self, method: str, headers: Message, body: bytes) -> Raw:
        is_form = method == "POST" and headers.get_content_type() == "application/x-www-form-urlencoded"
        form = dict(parse_qsl(body.decode(errors="replace"))) if is_form else {}
        match form.get("grant_type"):
            case "client_credentials":
                basic = f"Basic {b64encode(f'{CLIENT_ID}:{CLIENT_SECRET}'.encode()).decode()}"
                given = form.get("client_id"), form.get("client_secret")
                if given != (CLIENT_ID, CLIENT_SECRET) and headers["authorization"] != basic:
                    return Raw(400, {"error": "invalid_client", "error_description": "invalid client credentials"})
            case "urn:ietf:params:oauth:grant-type:jwt-bearer":
                if not self._is_signed(form.get("assertion", "")):
                    return Raw(400, {"error": "invalid_grant", "error_description": "invalid assertion"})
            case _:
                return Raw(400, {"error": "unsupported_grant_type", "error_description": "grant type not supported"})
        self.tokens.append(token := f"00D000000000001!{secrets.token_urlsafe(48)}")
        issued = {"token_type": "Bearer", "issued_at": str(int(time.time() * 1000)), "scope": "api"}
        return Raw(200, {"access_token": token, "instance_url": self.url, **issued})

    def _is_signed(self, assertion: str) -> bool:
        if not self._public_key:
            return False
        import jwt

        with suppress(jwt.InvalidTokenError):
            claims = jwt.decode(assertion, self._public_key, ["RS256"], audience=_AUDIENCES, issuer=CLIENT_ID)
            return bool(claims.get("sub")) and 0 < claims.get("exp", 0) - time.time() <= 180
        return False

    def _serve(self, method: str, path: str, headers: Message, body: bytes) -> Raw | None:
        version, rest = found.groups() if (found := _ACTIONS.fullmatch(path)) else ("0", "")
        actions = {path: each for path, each in self._actions.items() if each.route.since <= int(version)}
        if method == "GET" and (listed := [each for each in actions.values() if each.route.folder == rest]):
            return Raw(200, {"actions": [{"name": each.route.name} for each in listed]})
        if not (action := actions.get(rest)):
            return _refusal(404, "NOT_FOUND", "The requested resource does not exist")
        if method == "GET":
            return Raw(200, action.description())
        if headers.get_content_type() != "application/json":
            return _refusal(415, "UNSUPPORTED_MEDIA_TYPE", "MediaType is not supported by this resource")
        with suppress(ValueError):
            match json.loads(body):
                case {"inputs": [_, *_] as batch, **others} if not others and all(type(x) is dict for x in batch):
                    return self._invoke(action, batch)
        return _refusal(400, "JSON_PARSER_ERROR", 'The body must be {"inputs": [{…}]}')

    def _invoke(self, action: OrgAction, batch: list[Json]) -> Raw | None:
        with self._lock:
            fault = self._faults.popleft() if self._faults else None
        if fault == "api_limit":
            return _refusal(403, "REQUEST_LIMIT_EXCEEDED", "TotalRequests Limit exceeded.")
        if fault == "maintenance":
            return Raw(503, "<html><body>We are down for maintenance.</body></html>", {"content-type": "text/html"})
        results = [self._run(action, inputs, fault) for inputs in batch]
        if fault == "lost_answer":
            return None
        whole = next((result for result in results if isinstance(result, Raw)), None)
        return whole or Raw(200 if all(result["isSuccess"] for result in results) else 400, results)

    def _run(self, action: OrgAction, inputs: Json, fault: Fault | None) -> Any:
        if faults := list(action.faults_in(inputs)):
            return _result(action, None, faults)
        if fault == "locked_row" and action.route.folder == "custom/apex":
            return _result(action, None, [("UNKNOWN_EXCEPTION", f"System.DmlException: Update failed: {_LOCKED}")])
        if fault == "locked_row":
            return _result(action, None, [("UNABLE_TO_LOCK_ROW", _LOCKED.partition(", ")[2])])
        if fault == "failed_flow":
            return _result(action, None, [("UNKNOWN_EXCEPTION", "An unhandled fault has occurred in this flow")])
        try:
            answer = action.answer(inputs) if callable(action.answer) else action.answer
            if isinstance(answer, Raw):
                return answer
            outputs = to_jsonable_python(action.samples() if action.answer is None else answer)
        except Exception as error:
            return _result(action, None, [("UNKNOWN_EXCEPTION", str(error) or type(error).__name__)])
        self.calls.append((action.target, inputs))
        return _result(action, outputs, [])


def _result(action: OrgAction, outputs: Json | None, faults: list[tuple[str, str]]) -> Json:
    if action.is_flow:
        outputs = {"Flow__InterviewStatus": "Error" if faults else "Finished", **(outputs or {})}
    errors = [{"statusCode": code, "message": message, "fields": []} for code, message in faults]
    return {
        "actionName": action.route.name,
        "isSuccess": not faults,
        "errors": errors or None,
        "outputValues": outputs or None,
    }


def _refusal(status: int, code: str, message: str) -> Raw:
    return Raw(status, [{"errorCode": code, "message": message}])


class _Handler(Handler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        if answer := self.server.answer(self.command, self.path, self.headers, body):
            self._send(answer)
        else:
            self.close_connection = True

    def do_GET(self) -> None:
        self.do_POST()
