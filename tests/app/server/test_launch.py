import asyncio
import os
import re
import sys
from pathlib import Path

import httpx2
import pytest

from turnstep.app.running import CommandError
from turnstep.app.server.launch import launch


async def test_an_address_beyond_loopback_is_refused_without_a_token(monkeypatch):
    monkeypatch.setenv("TURNSTEP_SERVE_TOKEN", " ")
    with pytest.raises(CommandError, match="set TURNSTEP_SERVE_TOKEN"):
        await launch(None, None, False, "not-loopback.invalid", 0, 1)


async def test_a_replica_needs_only_temporal_and_its_token(site, temporal, queue, path, tmp_path):
    settings = {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue, "TURNSTEP_SERVE_TOKEN": "s3cret"}
    command = [Path(sys.executable).with_name("turnstep"), "serve", "--agent", "bank", "--port", "0"]
    server = await asyncio.create_subprocess_exec(
        *command, cwd=tmp_path, env=os.environ | settings, stderr=asyncio.subprocess.PIPE
    )
    try:
        url = re.search(r"Chat at (\S+)", (await server.stderr.readuntil(b"Ctrl-C")).decode())[1]
        async with httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
            assert (await http.put(path)).status_code == 401
            http.headers["Authorization"] = "Bearer s3cret"
            assert (await http.post(f"{path}/messages", json={"text": "hi"})).json()["replies"] == ["re hi"]
    finally:
        server.terminate()
        await server.wait()
    assert (await site.http.get(path)).json()["turns"] == 1
