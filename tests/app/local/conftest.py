import os
import random
import socket
import sys
from pathlib import Path

import pytest

from turnstep.app.local.programs import program


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder and ports of its own, apart from any stack that the developer has running."""
    monkeypatch.setenv("PATH", f"{program('temporal').parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    monkeypatch.setenv("TURNSTEP_LOCAL_PORT", str(random.SystemRandom().randrange(20000, 30000)))
    return tmp_path / "cache" / "turnstep"


@pytest.fixture
def listens():
    def listens(address):
        host, port = address.removeprefix("http://").removesuffix("/v1").split(":")
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    return listens


@pytest.fixture
def turnstep_dev():
    return [sys.executable, "-c", "from turnstep.app.cli import main; main()", "dev"]


@pytest.fixture
def ollama(request, monkeypatch):
    """The real program. It is found before `cache` hides the folder that it was installed in."""
    folder: Path = program("ollama").parent
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return request.getfixturevalue("cache")
