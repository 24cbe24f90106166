"""Start what the environment does not give: a Temporal server, a model, or both."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator

from turnstep.app.local import smollm3
from turnstep.app.local.errors import LocalStackError

DEFAULT_MODEL = smollm3.REPOSITORY
MIN_FIT = {"HuggingFaceTB/SmolLM2-1.7B-Instruct": "0.77"}  # A threshold holds only for the model it was measured on.
PLACEHOLDER_KEY = "local"  # In the place of the user's real key, which the local server must not see.
DEFAULT_PORT = 7233
UI_PORT_OFFSET = 1000
MODEL_PORT_OFFSET = 2000


@contextlib.asynccontextmanager
async def local_stack(temporal: bool = True, model: bool = True) -> AsyncIterator[dict[str, str]]:
    """The variables that lead to what was started, for the caller to export.

    Commands that run at once share the servers, which stop when the last of them ends, however it ends.
    """
    temporal = temporal and not has_temporal_address()
    model = model and not os.environ.get("TURNSTEP_MODEL")
    model_name = os.environ.get("TURNSTEP_LOCAL_MODEL", "").strip() or DEFAULT_MODEL
    if temporal:
        print("Using a local Temporal server. To use your own, set TEMPORAL_ADDRESS.", file=sys.stderr)
    if model:
        print(
            f"Using the local model {model_name}. To use a provider's, set TURNSTEP_MODEL "
            "with OPENAI_API_KEY or OPENAI_BASE_URL.",
            file=sys.stderr,
        )
    if (temporal or model) and sys.platform == "win32":
        raise LocalStackError("the local stack needs Linux or macOS; use WSL, or the settings above")

    environment: dict[str, str] = {}
    async with contextlib.AsyncExitStack() as started:
        try:
            if model:
                environment |= await _start_model(started, model_name)
            if temporal:
                environment |= await _start_temporal(started)
        except OSError as error:
            raise LocalStackError(
                f"the local stack could not start: {error}. XDG_CACHE_HOME chooses where it keeps its files."
            ) from error
        yield environment


def uses_local_model() -> bool:
    """Whether the model is one that this command will start, or that `turnstep dev` has."""
    return not os.environ.get("TURNSTEP_MODEL") or os.environ.get("OPENAI_API_KEY") == PLACEHOLDER_KEY


def has_temporal_address() -> bool:
    if os.environ.get("TEMPORAL_ADDRESS"):
        return True
    from temporalio.envconfig import ClientConfigProfile

    try:
        profile = ClientConfigProfile.load()
    except RuntimeError as error:
        raise LocalStackError(f"Temporal's settings could not be read: {error}") from error
    if not profile.address and (profile.api_key or (profile.tls and not profile.tls.disabled)):
        raise LocalStackError(
            "Temporal's settings have an API key or TLS, but no address. Set TEMPORAL_ADDRESS, "
            "or unset them to use a local server."
        )
    return bool(profile.address)


async def _start_temporal(started: contextlib.AsyncExitStack) -> dict[str, str]:
    from turnstep.app.local.temporal import NAMESPACE, local_temporal

    address, ui_url = await started.enter_async_context(local_temporal(_port(), _port() + UI_PORT_OFFSET))
    return {
        "TEMPORAL_ADDRESS": address,
        "TEMPORAL_NAMESPACE": NAMESPACE,
        "TURNSTEP_UI_URL": ui_url,
        "TURNSTEP_SEARCH_ATTRIBUTES": "true",
    }


async def _start_model(started: contextlib.AsyncExitStack, name: str) -> dict[str, str]:
    from turnstep.app.local.models import provide, source_of
    from turnstep.app.local.ollama import local_ollama

    source, threads = source_of(name), _number("TURNSTEP_LOCAL_THREADS", highest=1024)
    ollama = await started.enter_async_context(local_ollama(_port() + MODEL_PORT_OFFSET))
    model = await provide(ollama, source)
    min_fit = os.environ.get("TURNSTEP_MIN_FIT") or MIN_FIT.get(name, "0")
    return {
        "OPENAI_BASE_URL": f"{ollama.url}/v1",
        "OPENAI_API_KEY": PLACEHOLDER_KEY,
        "TURNSTEP_MODEL": await ollama.with_threads(model, threads) if threads else model,
        "TURNSTEP_API": os.environ.get("TURNSTEP_API") or "json",
        "TURNSTEP_MIN_FIT": min_fit,
        "TURNSTEP_MODEL_TIMEOUT_SECONDS": os.environ.get("TURNSTEP_MODEL_TIMEOUT_SECONDS") or "600",
    }


def _port() -> int:
    return _number("TURNSTEP_LOCAL_PORT", highest=65535 - MODEL_PORT_OFFSET) or DEFAULT_PORT


def _number(variable: str, highest: int) -> int | None:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    if not (text.isdecimal() and 1 <= int(text) <= highest):
        raise LocalStackError(f'{variable} is "{text}"; give a number from 1 to {highest}')
    return int(text)
