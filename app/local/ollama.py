"""An Ollama server of our own, apart from any that the user runs, and the part of its API that stores models."""

import asyncio
import contextlib
import hashlib
import json
import os
import shutil
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import httpx2
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn

from turnstep.app.local.background import in_background
from turnstep.app.local.errors import LocalStackError
from turnstep.app.local.folder import cache_folder
from turnstep.app.local.programs import program
from turnstep.app.local.shared_server import HOST, Launch, SharedServer

# The user's own OLLAMA_* variables win over these.
TUNING = {
    # Ollama's default of 4,096 drops old messages without a word. It lowers this to what the model was trained on.
    "OLLAMA_CONTEXT_LENGTH": "32768",
    # Unloading a model also forgets the prompts that it has read.
    "OLLAMA_KEEP_ALIVE": "1h",
    # An imported SmolLM2 is split into the wrong tokens by the older engine, which also reads prompts more slowly.
    "OLLAMA_NEW_ENGINE": "1",
}


@dataclass(frozen=True)
class Ollama:
    url: str
    http: httpx2.AsyncClient

    async def has(self, model: str) -> bool:
        return (await self.http.post("/api/show", json={"model": model})).is_success

    async def pull(self, model: str) -> None:
        await self._follow("/api/pull", {"model": model})

    async def create(self, model: str, files: list[Path], **fields: str) -> None:
        digests = {file.name: await self._upload(file) for file in files}
        await self._follow("/api/create", {"model": model, "files": digests, **fields})

    async def with_threads(self, model: str, threads: int) -> str:
        """The same weights under another name: the OpenAI-style API has no field for the number of threads."""
        name = f"{model}{'-' if ':' in model else ':'}threads{threads}"
        await self._follow("/api/create", {"model": name, "from": model, "parameters": {"num_thread": threads}})
        return name

    async def _upload(self, path: Path) -> str:
        async def chunks() -> AsyncIterator[bytes]:
            with path.open("rb") as file:
                while chunk := await asyncio.to_thread(file.read, 1 << 23):
                    yield chunk

        sha256 = hashlib.sha256()
        async for chunk in chunks():
            sha256.update(chunk)
        digest = f"sha256:{sha256.hexdigest()}"
        if not (await self.http.head(f"/api/blobs/{digest}")).is_success:
            (await self.http.post(f"/api/blobs/{digest}", content=chunks())).raise_for_status()
        return digest

    async def _follow(self, path: str, request: dict[str, object]) -> None:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
            task = bar.add_task("", total=None)
            async with self.http.stream("POST", path, json=request) as response:
                async for line in response.aiter_lines():
                    news = json.loads(line)
                    if "error" in news:
                        raise LocalStackError(f"Ollama says: {news['error']}")
                    bar.update(
                        task, description=news["status"], total=news.get("total"), completed=news.get("completed")
                    )


def prune_models() -> None:
    """Delete what imports leave behind, finished or not: several times the model's size."""
    models = cache_folder("ollama", "models")
    manifests = "".join(file.read_text() for file in models.glob("manifests/**/*") if file.is_file())
    for blob in models.glob("blobs/*"):
        if blob.name.replace("-", ":") not in manifests:
            blob.unlink()
    for scratch in models.glob("ollama-safetensors*"):
        shutil.rmtree(scratch)


@contextlib.asynccontextmanager
async def local_ollama(port: int) -> AsyncIterator[Ollama]:
    ollama = await asyncio.wrap_future(in_background(lambda: program("ollama")))

    def launch(ports: list[int]) -> Launch:
        fixed = {
            "HOME": str(cache_folder("ollama")),
            "OLLAMA_HOST": f"{HOST}:{ports[0]}",
            "OLLAMA_MODELS": str(cache_folder("ollama", "models")),
            "OLLAMA_NO_CLOUD": "1",
        }
        return Launch([ollama, "serve"], {**TUNING, **os.environ, **fixed})

    # trust_env is off so that a proxy in the environment is not asked for a loopback address.
    async with httpx2.AsyncClient(timeout=None, trust_env=False) as http:

        async def is_ready(ports: list[int]) -> bool:
            try:
                return (await http.get(f"http://{HOST}:{ports[0]}/api/version", timeout=5)).is_success
            except httpx2.TransportError:
                return False

        async with SharedServer("ollama", [port], launch, is_ready).use() as ports:
            http.base_url = url = f"http://{HOST}:{ports[0]}"
            yield Ollama(url, http)
