import subprocess
import sys

import pytest

from turnstep.app.local.errors import LocalStackError
from turnstep.app.local.programs import program


def test_a_program_on_the_path_is_used_as_it_is(cache, tmp_path, monkeypatch):
    (tmp_path / "ollama").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert program("ollama") == tmp_path / "ollama"
    assert not cache.exists()


async def test_an_interrupted_install_is_done_again_and_then_kept(cache, tmp_path, monkeypatch, capsys):
    half_installed = cache / "programs" / "valkey-server" / "bin" / "valkey-server"
    half_installed.parent.mkdir(parents=True)
    half_installed.write_text("cut short")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert b"Valkey" in subprocess.check_output([program("valkey-server"), "--version"])  # noqa: ASYNC221
    assert "MB" in capsys.readouterr().err

    monkeypatch.setitem(sys.modules, "rattler", None)
    assert program("valkey-server") == half_installed


def test_a_missing_extra_is_named(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(LocalStackError, match=r"temporal is not on PATH.*turnstep\[local\]"):
        program("temporal")
