"""The connection to an org that all of a worker's actions share, with its one session."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnstep.schemas.config import SalesforceSettings
from turnstep.steps.actions.declare import ActionFailed, NotRetried, Unanswered
from turnstep.steps.actions.kinds.http_status import Response
from turnstep.steps.config.references import VARIABLE, Place, Variables
from turnstep.steps.salesforce.answers import refusal
from turnstep.steps.salesforce.descriptions import Description, read_description
from turnstep.steps.salesforce.sign_in import UNREACHABLE, Alias, OAuth, Session, check_address
from turnstep.steps.salesforce.targets import Route

if TYPE_CHECKING:
    from turnstep.steps.actions.kinds.http_client import Client

API_VERSION = 66
SIGN_IN_SECONDS = 60
MANIFEST = "sfdx-project.json"
# After one of these, a call would fare no better than the request for its description did.
_TAKES_NO_CALLS = (401, 408, 429, 502, 503, 504)


class Undescribed(ActionFailed):
    """The org gives no description of an action, though it may well run it."""


class Org:
    """Building it needs no secret. `prepare` reads them, and the first request signs in."""

    def __init__(self, settings: SalesforceSettings, place: Place, folder: Path, variables: Variables) -> None:
        self.settings, self.place, self._folder = settings, place, folder
        self.variables = Variables(within=variables)
        self._credentials: OAuth | Alias | None = None
        self._client: Client | None = None
        self._session: Session | None = None
        self._signing_in: asyncio.Task[Session] | None = None
        self._descriptions: dict[Route, Description] = {}
        if settings.url and not VARIABLE.search(settings.url):
            check_address(settings.url, place / "url")

    def prepare(self) -> OAuth | Alias:
        """Raises `ConfigError`."""
        if self._credentials is None:
            self.version = int(float(self.settings.api_version or _project_version(self._folder) or API_VERSION))
            way = Alias if self.settings.alias else OAuth
            self._credentials = way(self.settings, self.place, self._folder, self.variables)
        return self._credentials

    async def sign_in(self) -> None:
        await self._session_after(None, SIGN_IN_SECONDS)

    async def invoke(self, route: Route, inputs: Any, action_id: str, seconds: float) -> Response:
        """`seconds` bounds each wait for a session, so that a slow one is never taken for a lost answer."""
        return await self._request("POST", route.path, route.since, {"inputs": [inputs]}, action_id, seconds)

    async def describe(self, route: Route, seconds: float) -> Description | None:
        """None if the org has no such action. Raises `ActionFailed`."""
        if route not in self._descriptions:
            if (body := await self._read(route.path, route, seconds)) is None:
                return None
            self._descriptions[route] = read_description(body)
        return self._descriptions[route]

    def forget(self, route: Route) -> None:
        """An action that refuses its inputs may have been deployed anew."""
        self._descriptions.pop(route, None)

    async def names_beside(self, route: Route, seconds: float) -> list[str]:
        """Those of the org's actions of the same sort."""
        match await self._read(route.folder, route, seconds):
            case {"actions": list(actions)}:
                return [str(action.get("name")) for action in actions if isinstance(action, dict)]
        return []

    async def close(self) -> None:
        client, signing_in, self._client, self._signing_in = self._client, self._signing_in, None, None
        if signing_in:
            signing_in.cancel()
            await asyncio.wait([signing_in])
        if client:
            await client.close()

    async def _read(self, path: str, route: Route, seconds: float) -> dict[str, Any] | None:
        try:
            async with asyncio.timeout(seconds):
                response = await self._request("GET", path, route.since, None, route.name, SIGN_IN_SECONDS)
        except (TimeoutError, Unanswered):
            raise ActionFailed("retry_later", f"The Salesforce org did not describe {route.name} in time.") from None
        match response.status, response.json:
            case 200, dict(body):
                return body
            case 404, _:
                return None
        error = refusal(response, route.name, repeatable=True)
        if isinstance(error, NotRetried) or response.status in _TAKES_NO_CALLS:
            raise error
        raise Undescribed(error.failure.kind, error.failure.message)

    async def _request(self, method: str, path: str, since: int, body: Any, name: str, seconds: float) -> Response:
        """A 401 comes before the action runs, so even a write may follow it."""

        async def send(session: Session) -> Response:
            url = f"{session.url}/services/data/v{max(self.version, since)}.0/actions/{path}"
            return await self._connections().send(method, url, {"authorization": f"Bearer {session.token}"}, name, body)

        session = await self._session_after(None, seconds)
        if (response := await send(session)).status == 401:
            return await send(await self._session_after(session, seconds))
        return response

    async def _session_after(self, expired: Session | None, seconds: float) -> Session:
        """All calls that find a token expired wait for one sign-in, and share its failure too."""
        if self._session is expired:
            self._session = None
        if self._session:
            return self._session
        if self._signing_in is None or self._signing_in.done():
            self._signing_in = asyncio.create_task(self._sign_in(self.prepare().sign_in))
            self._signing_in.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            return await asyncio.wait_for(asyncio.shield(self._signing_in), seconds)
        except TimeoutError:
            raise ActionFailed("retry_later", UNREACHABLE) from None

    async def _sign_in(self, sign_in: Callable[["Client"], Awaitable[Session]]) -> Session:
        self._session = await asyncio.wait_for(sign_in(self._connections()), SIGN_IN_SECONDS)
        return self._session

    def _connections(self) -> "Client":
        from turnstep.steps.actions.kinds.http_client import Client

        self._client = self._client or Client(self.settings.timeout)
        return self._client


def project_root(folder: Path) -> Path | None:
    """The nearest folder, from this one up, that holds a Salesforce project's manifest. Links are kept."""
    start = Path(os.path.abspath(folder))  # noqa: PTH100
    # Unlike Path's, this test answers False for a name that is too long or cannot be read.
    return next((each for each in (start, *start.parents) if os.path.isfile(each / MANIFEST)), None)  # noqa: PTH113


def _project_version(folder: Path) -> str | None:
    """A project's file that cannot be read is reported by whatever looks for its agents."""
    with suppress(OSError, ValueError):
        match (root := project_root(folder)) and json.loads((root / MANIFEST).read_bytes()):
            case {"sourceApiVersion": str(version)} if re.fullmatch(r"\d{2,3}\.0", version):
                return version
    return None
