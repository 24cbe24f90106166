"""From the name in TURNSTEP_LOCAL_MODEL to a model that Ollama can run."""

import asyncio
import hashlib
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2

from turnstep.app.local import smollm3
from turnstep.app.local.background import in_background
from turnstep.app.local.errors import LocalStackError
from turnstep.app.local.folder import cache_folder, lock, try_lock
from turnstep.app.local.ollama import Ollama, prune_models

QUANTIZATION = "q8_0"
MODEL_FILES = ("*.safetensors", "*.json", "tokenizer.model")
REFUSED = (401, 403, 404)


@dataclass(frozen=True)
class Repository:
    """Safetensors weights on Hugging Face."""

    name: str


@dataclass(frozen=True)
class OnDisk:
    """A folder of safetensors weights, or a GGUF file."""

    path: Path

    def files(self) -> list[Path]:
        if self.path.is_file():
            return [self.path]
        return sorted(file for pattern in MODEL_FILES for file in self.path.glob(pattern))


@dataclass(frozen=True)
class OllamaName:
    name: str


Source = Repository | OnDisk | OllamaName


def source_of(name: str) -> Source:
    path = Path(name).expanduser()
    if (name.endswith(".gguf") and path.is_file()) or any(path.glob("*.safetensors")):
        return OnDisk(path.resolve())
    if name.startswith((".", "/", "~")) or name.endswith(".gguf"):
        raise LocalStackError(f'TURNSTEP_LOCAL_MODEL: "{name}" is neither a .gguf file nor a folder of .safetensors')
    return Repository(name) if name.count("/") == 1 and ":" not in name else OllamaName(name)


def served_name(source: Source) -> str:
    """What Ollama calls the model. Other weights get another name, so a stale import is never used."""
    match source:
        case OllamaName(name):
            return name
        case Repository(name):
            label, identity = name.rpartition("/")[2], name
        case OnDisk(path):
            label = path.name
            identity = str([(file, file.stat().st_size, file.stat().st_mtime_ns) for file in source.files()])
    tag = hashlib.sha256(f"{identity} {QUANTIZATION}".encode()).hexdigest()[:8]
    return f"{re.sub(r'[^a-z0-9.]+', '-', label.lower()).strip('-.')[:60] or 'model'}:{tag}"


async def provide(ollama: Ollama, source: Source) -> str:
    """Fetch and import the model unless that has been done, and return the name to ask for."""
    model = served_name(source)
    try:
        if not await ollama.has(model):
            with (cache_folder("ollama") / "import.lock").open("ab") as importing:
                if not try_lock(importing):
                    print("Waiting for another turnstep command, which is fetching a model", file=sys.stderr)
                    await lock(importing)
                if not await ollama.has(model):
                    await _fetch(ollama, source, model)
    except (httpx2.HTTPError, LocalStackError) as error:
        raise LocalStackError(
            f"could not prepare the local model {model}: {str(error) or type(error).__name__}\n"
            "Run the command again to carry on, or name another model in TURNSTEP_LOCAL_MODEL."
        ) from error
    return model


async def _fetch(ollama: Ollama, source: Source, model: str) -> None:
    match source:
        case OllamaName(name):
            print(f"Pulling {name} with Ollama", file=sys.stderr)
            await ollama.pull(name)
        case Repository(name):
            folder = cache_folder("downloads", model.replace(":", "-"))
            weights = await asyncio.wrap_future(in_background(lambda: _download(name, folder)))
            await _fetch(ollama, OnDisk(weights), model)
            shutil.rmtree(folder)
        case OnDisk(path) if path.is_dir() and smollm3.is_at(path):
            converted = cache_folder("downloads") / "converted.gguf"
            try:
                await asyncio.wrap_future(in_background(lambda: _convert(path, converted)))
                await _fetch(ollama, OnDisk(converted), model)
            finally:
                converted.unlink(missing_ok=True)
        case OnDisk(path):
            print("Importing the model into Ollama. This happens once, and can take a few minutes.", file=sys.stderr)
            if path.is_dir():
                await ollama.create(model, source.files(), quantize=QUANTIZATION)
            elif smollm3.is_at(path):
                await ollama.create(model, [path], template=smollm3.TEMPLATE)
            else:
                await ollama.create(model, [path])
            prune_models()


def _convert(folder: Path, target: Path) -> None:
    try:
        from turnstep.app.local.conversion import convert
    except ImportError:
        raise LocalStackError.without_extra("converting it") from None
    print("Converting the model to GGUF. This happens once, and takes about a minute.", file=sys.stderr)
    try:
        convert(folder, target)
    except (ValueError, LookupError) as error:
        raise LocalStackError(f"{folder} could not be converted: {error!r}") from error


def _download(repository: str, folder: Path) -> Path:
    """The weights: a ready GGUF file if we know of one and the hub gives it, or else the folder of safetensors."""
    try:
        from huggingface_hub import HfApi
        from huggingface_hub.errors import HfHubHTTPError
    except ImportError:
        raise LocalStackError.without_extra("downloading it") from None
    hub = HfApi()

    def download(repository: str, wanted: Sequence[str]) -> None:
        """Files that an interrupted run finished are kept."""
        listed = hub.model_info(repository)
        names = [file.rfilename for file in listed.siblings or [] if "/" not in file.rfilename]
        names = [name for name in names if any(map(Path(name).match, wanted))]
        if not any(name.endswith((".safetensors", ".gguf")) for name in names):
            raise _NoWeights(f"it has no {wanted[0]}; name a GGUF repository as hf.co/{repository}")
        plan = [hub.hf_hub_download(repository, name, local_dir=folder, dry_run=True) for name in names]
        gigabytes = sum(file.file_size or 0 for file in plan if file.will_download) / 1e9
        print(f"Downloading {repository} from Hugging Face ({gigabytes:.1f} GB)", file=sys.stderr)
        for partial in folder.rglob("*.incomplete"):
            partial.unlink()
        for file in plan:
            hub.hf_hub_download(repository, file.filename, revision=file.commit_hash, local_dir=folder)

    try:
        if repository == smollm3.REPOSITORY:
            try:
                download(smollm3.GGUF_REPOSITORY, [smollm3.GGUF_FILE])
                return folder / smollm3.GGUF_FILE
            except (HfHubHTTPError, _NoWeights) as error:
                # A passing fault is no reason to download twice as much.
                if isinstance(error, HfHubHTTPError) and error.response.status_code not in REFUSED:
                    raise
                print(f"Hugging Face did not give {smollm3.GGUF_REPOSITORY}; taking the original", file=sys.stderr)
        download(repository, MODEL_FILES)
    except (OSError, ValueError) as error:
        raise LocalStackError(f"Hugging Face did not give {repository}: {error}") from error
    return folder


class _NoWeights(LocalStackError):
    pass
