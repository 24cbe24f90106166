"""Run a server for as long as any command uses it: `python supervisor.py USERS_LOCK RUNNING_FD COMMAND...`.

Each command holds a shared lock on USERS_LOCK, so the supervisor gets it exclusively once the last one has gone,
even if that one was killed. It and the server inherit RUNNING_FD, a lock that tells others that they are alive.
This file runs as a script and imports only the standard library.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

GRACE_SECONDS = 5


def supervise(users_lock: Path, running: int, command: list[str]) -> None:
    finished = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: finished.set())
    # Never closed: newcomers wait on this lock until the process, and so the old server, is gone.
    users = os.open(users_lock, os.O_RDWR)
    server = subprocess.Popen(command, pass_fds=[running], process_group=0)

    def until_unused() -> None:
        fcntl.flock(users, fcntl.LOCK_EX)
        finished.set()

    threading.Thread(target=until_unused, daemon=True).start()
    while server.poll() is None and not finished.wait(0.2):
        pass
    server.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        server.wait(GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(server.pid, signal.SIGKILL)  # Ollama's model runner is in this group too.
    server.wait()
    os.close(running)


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
