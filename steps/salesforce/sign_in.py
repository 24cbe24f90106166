"""The three ways to an access token: client credentials, a JWT key, and an alias of the `sf` command."""

import asyncio
import json
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from turnstep.schemas.config import SalesforceSettings
from turnstep.schemas.frozen import Json
from turnstep.steps.actions.declare import ActionFailed, Unanswered
from turnstep.steps.config.references import Place, Variables

if TYPE_CHECKING:
    from turnstep.steps.actions.kinds.http_client import Client

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
ASSERTION_SECONDS = 180
UNREACHABLE = "The Salesforce org could not be reached to sign in."
_PORT = r"(:([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?"
# Plain HTTP would show the token to the network, so it is only for a stand-in on this machine.
_ORIGIN = re.compile(rf"(https://[a-z\d-]+(\.[a-z\d-]+)*|http://(localhost|127\.0\.0\.1|\[::1\])){_PORT}/?", re.I)
_SANDBOX = re.compile(r"test\.salesforce\.com|.*\.(sandbox|scratch)\.my\.salesforce\.com")


@dataclass(frozen=True, eq=False)
class Session:
    url: str
    token: str = field(repr=False)


def check_address(url: str, place: Place) -> None:
    if not _ORIGIN.fullmatch(url):
        raise place.error("must be the org's address and no more, such as https://example.my.salesforce.com")
    if url.lower().rstrip("/").endswith((".lightning.force.com", ".salesforce-setup.com")):
        raise place.error("is the address of the org's pages; give its My Domain, which ends in .my.salesforce.com")


def _refused(cause: str) -> ActionFailed:
    return ActionFailed("escalate", f"Signing in to Salesforce failed: {cause}.")


def _session(url: object, token: object, variables: Variables) -> Session:
    if not (isinstance(token, str) and re.fullmatch(r"[!-~]+", token)):
        raise _refused("the answer has no access token")
    variables.add(token)
    if not (isinstance(url, str) and _ORIGIN.fullmatch(url)):
        raise _refused("the answer does not give the org's address as https:// and a host")
    return Session(url.rstrip("/"), token)


class OAuth:
    """Client credentials, or a JWT that the key signs. Raises `ConfigError` when built."""

    def __init__(self, settings: SalesforceSettings, place: Place, folder: Path, variables: Variables) -> None:
        self._place, self._variables = place, variables
        given = settings.model_dump(exclude_none=True, exclude={"timeout", "api_version"})
        # What `variables` fills is redacted from results, where a user's name or a path may well belong.
        plain = {key: given.pop(key) for key in given.keys() & {"username", "audience", "private_key_file"}}
        self._given = variables.fill_table(given, place) | Variables().fill_table(plain, place)
        check_address(self._given["url"], place / "url")
        self._url = self._given["url"].rstrip("/")
        self._key = None if settings.client_secret else self._read_key(folder)
        variables.add(self._given.get("client_secret", ""))

    async def sign_in(self, client: "Client") -> Session:
        form = {"grant_type": JWT_BEARER, "assertion": self._assertion()} if self._key else self._credentials()
        try:
            response = await client.send("POST", f"{self._url}/services/oauth2/token", {}, "The org", form=form)
        except (ActionFailed, Unanswered) as error:
            raise ActionFailed("retry_later", UNREACHABLE) from error
        match response.status, response.json:
            case 200, dict(answer):
                return _session(answer.get("instance_url", self._url), answer.get("access_token"), self._variables)
            case status, {"error": str(code)} as answer if status < 500 and status != 429:
                said = ": ".join(map(str, filter(None, [code, answer.get("error_description")])))
                raise _refused(f"{self._variables.redact(said)}. Check [salesforce] in the configuration")
            case status, _ if status in (200, 408, 429) or status >= 500:
                message = f"The Salesforce org is unavailable, so signing in failed (HTTP {status})."
                raise ActionFailed("retry_later", message, retry_after=response.wait)
        raise _refused(f"HTTP {response.status}. Check that `url` in [salesforce] is the org's My Domain")

    def _credentials(self) -> dict[str, str]:
        return {"grant_type": "client_credentials"} | {key: self._given[key] for key in ("client_id", "client_secret")}

    def _assertion(self) -> str:
        import jwt

        is_sandbox = _SANDBOX.fullmatch(urlsplit(self._url).hostname or "")
        claims = {
            "iss": self._given["client_id"],
            "sub": self._given["username"],
            "aud": self._given.get("audience") or f"https://{'test' if is_sandbox else 'login'}.salesforce.com",
            "exp": int(time.time()) + ASSERTION_SECONDS,
        }
        assertion = jwt.encode(claims, self._key, "RS256")  # type: ignore[arg-type]
        self._variables.add(assertion.rpartition(".")[2])
        return assertion

    def _read_key(self, folder: Path) -> Any:
        place = self._place / (name := "private_key" if "private_key" in self._given else "private_key_file")
        try:
            import jwt  # noqa: F401
            from cryptography.exceptions import UnsupportedAlgorithm
            from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
            from cryptography.hazmat.primitives.serialization import load_pem_private_key
        except ImportError:
            raise place.error("signing in with a key needs an extra; install turnstep[salesforce]") from None
        try:
            given = self._given[name]
            pem = given.encode() if name == "private_key" else (folder / Path(given).expanduser()).read_bytes()
        except OSError as error:
            raise place.error(f"cannot be read: {error.strerror}") from None
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            if isinstance(key := load_pem_private_key(pem.removeprefix(b"\xef\xbb\xbf"), None), RSAPrivateKey):
                return key
        raise place.error("must be an RSA private key in PEM, with no passphrase")


class Alias:
    """An org that the `sf` command has signed in to. Raises `ConfigError` when built."""

    def __init__(self, settings: SalesforceSettings, place: Place, folder: Path, variables: Variables) -> None:
        self._alias = Variables().fill(settings.alias or "", place / "alias")
        self._folder, self._variables = folder, variables
        if not re.fullmatch(r"\w[\w @.+'-]*", self._alias):
            raise (place / "alias").error("must be an alias or a username, as `sf org list` shows it")
        if not (program := shutil.which("sf")):
            raise (place / "alias").error("needs the `sf` command, which is not on the PATH; install Salesforce CLI")
        self._program = program

    async def sign_in(self, client: "Client") -> Session:
        shown = await self._sf("org", "display")
        # Only the older releases of `sf` show the token here, and they lack the second command.
        if str(token := shown.get("accessToken") or "[REDACTED]").startswith("[REDACTED]"):
            token = (await self._sf("org", "auth", "show-access-token")).get("accessToken", "")
        return _session(shown.get("instanceUrl"), token, self._variables)

    async def _sf(self, *command: str) -> Json:
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        arguments = (self._program, *command, "-o", self._alias, "--json")
        try:
            process = await asyncio.create_subprocess_exec(
                *arguments, cwd=self._folder, stdin=nothing, stdout=pipe, stderr=nothing
            )
        except OSError as error:
            raise _refused(f"`sf` cannot be started: {error.strerror}") from None
        try:
            printed, _ = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        said = "it printed no JSON"
        with suppress(ValueError):
            match json.loads(printed):
                case {"result": dict(result)} if not process.returncode:
                    return result
                case {"message": str(message)}:
                    said = message.removesuffix(".")
        raise _refused(f"`sf {' '.join(command)}`: {said}. Sign in with `sf org login web --alias {self._alias}`")
