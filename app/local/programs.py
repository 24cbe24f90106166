"""The programs of the local stack: from PATH, or else installed from conda-forge into the cache folder."""

import asyncio
import shutil
import sys
from pathlib import Path
from typing import Literal

from turnstep.app.local.background import in_background
from turnstep.app.local.errors import LocalStackError
from turnstep.app.local.folder import cache_folder, lock

Name = Literal["temporal", "ollama", "valkey-server"]

PACKAGES: dict[Name, str] = {
    "temporal": "temporalio-cli",
    # Later releases have not been tried with the import of a safetensors folder.
    "ollama": 'ollama[version="0.24.*", build="cpu*"]',
    "valkey-server": "valkey-server",
}


def program(name: Name) -> Path:
    """The program's path. It blocks while it installs, and may be called inside a running event loop."""
    if found := shutil.which(name):
        return Path(found)
    prefix = cache_folder("programs") / name
    if not (prefix / ".complete").exists():
        in_background(lambda: asyncio.run(_install_once(name, prefix))).result()
    return prefix / "bin" / name


async def _install_once(name: Name, prefix: Path) -> None:
    with prefix.with_suffix(".lock").open("ab") as installing:
        await lock(installing)
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            await _install(name, prefix)
            (prefix / ".complete").touch()


async def _install(name: Name, prefix: Path) -> None:
    try:
        from rattler import Gateway, VirtualPackage, install, solve
    except ImportError:
        raise LocalStackError.without_extra(f"{name} is not on PATH, and installing it") from None
    downloads = cache_folder("programs", "downloads")
    try:
        records = await solve(
            ["conda-forge"],
            [PACKAGES[name]],
            gateway=Gateway(cache_dir=downloads / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Installing {name} from conda-forge ({megabytes:.0f} MB) into {prefix}", file=sys.stderr)
        await install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no base class
        raise LocalStackError(
            f"could not install {name} from conda-forge: {error}. Try again, or put {name} on PATH yourself."
        ) from error
