"""The user's cache folder, and the locks that let several commands share it."""

import asyncio
import fcntl
import os
from pathlib import Path
from typing import BinaryIO

POLL_SECONDS = 0.05


def cache_folder(*parts: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = root.joinpath("turnstep", *parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def try_lock(file: BinaryIO, mode: int = fcntl.LOCK_EX) -> bool:
    """The lock lasts until the file is closed, which the kernel does however a process ends."""
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def lock(file: BinaryIO, mode: int = fcntl.LOCK_EX) -> None:
    while not try_lock(file, mode):  # noqa: ASYNC110 - a blocking flock could not be cancelled
        await asyncio.sleep(POLL_SECONDS)
