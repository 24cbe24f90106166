"""One server for all the commands that run at once. The first starts it, and it stops when the last has gone."""

import asyncio
import contextlib
import fcntl
import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from turnstep.app.local import supervisor
from turnstep.app.local.errors import LocalStackError
from turnstep.app.local.folder import POLL_SECONDS, cache_folder, lock, try_lock

HOST = "127.0.0.1"
START_SECONDS = 120


@dataclass(frozen=True)
class Launch:
    command: Sequence[str | Path]
    environment: Mapping[str, str]


@dataclass(frozen=True)
class SharedServer:
    """Three file locks do the sharing: `door` to come or go, `users` while using, `running` while it lives."""

    name: str
    preferred_ports: Sequence[int]
    launch: Callable[[list[int]], Launch]
    is_ready: Callable[[list[int]], Awaitable[bool]]

    @contextlib.asynccontextmanager
    async def use(self) -> AsyncIterator[list[int]]:
        """The ports of the running server, in the order of the preferred ones."""
        with self._open("users") as users:
            try:
                with self._open("door") as door:
                    await lock(door)
                    await lock(users, fcntl.LOCK_SH)
                    if not self._is_running():
                        self._start()
                    ports: list[int] = json.loads(self._path("ports.json").read_bytes())
                await self._wait_until_ready(ports)
                yield ports
            finally:
                await self._leave(users)

    def _start(self) -> None:
        ports = free_ports(self.preferred_ports)
        self._path("ports.json").write_text(json.dumps(ports))
        launch = self.launch(ports)
        with self._open("running") as running, self._path("server.log").open("wb") as log:
            fcntl.flock(running, fcntl.LOCK_EX)
            arguments = [self._path("users.lock"), str(running.fileno()), *launch.command]
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", supervisor.__file__, *arguments],
                cwd=cache_folder(self.name),
                env=launch.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[running.fileno()],
                process_group=0,  # Ctrl-C in one terminal must not take the server from another.
            )
        threading.Thread(target=process.wait, daemon=True).start()

    async def _wait_until_ready(self, ports: list[int]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not await self.is_ready(ports):
            if not self._is_running():
                raise self._failure("stopped while starting")
            if time.monotonic() > deadline:
                raise self._failure(f"did not answer within {START_SECONDS} s")
            await asyncio.sleep(POLL_SECONDS)

    async def _leave(self, users: BinaryIO) -> None:
        """The supervisor stops the server unasked. The last user waits for that, so that nothing outlives it."""
        with self._open("door") as door:
            await lock(door)
            last = try_lock(users)
            users.close()
            deadline = time.monotonic() + 2 * supervisor.GRACE_SECONDS
            while last and self._is_running() and time.monotonic() < deadline:  # noqa: ASYNC110 - another process
                await asyncio.sleep(POLL_SECONDS)

    def _is_running(self) -> bool:
        with self._open("running") as running:
            return not try_lock(running, fcntl.LOCK_SH)

    def _failure(self, what: str) -> LocalStackError:
        log = self._path("server.log")
        ending = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
        return LocalStackError(f"the local {self.name} server {what}. Its log, {log}, ends:\n{ending}")

    def _path(self, name: str) -> Path:
        return cache_folder(self.name) / name

    def _open(self, name: str) -> BinaryIO:
        return self._path(f"{name}.lock").open("ab")


def free_ports(preferred: Sequence[int]) -> list[int]:
    """Each preferred port, or any free one in the place of one that is taken."""
    with contextlib.ExitStack() as held:
        ports = []
        for port in preferred:
            try:
                listener = socket.create_server((HOST, port))
            except OSError:
                listener = socket.create_server((HOST, 0))
            ports.append(held.enter_context(listener).getsockname()[1])
        return ports
