"""A worker in a process of its own, as a deployment runs it, serving a small shop."""

import asyncio
import json
import os
import random
import socket
from contextlib import asynccontextmanager, suppress

import httpx2

from tests import forks
from tests.polling import until

SCRIPT = """
config:
    developer_name: "shop"

start_agent orders:
    description: "Orders"
    actions:
        look_up:
            description: "Find an order"
            target: "flow://look_up"
            inputs:
                order_id: string
    reasoning:
        instructions: ->
            | Help with orders.
        actions:
            look_up: @actions.look_up
                with order_id=...
"""

ACTIONS = '''
import asyncio
import logging
from pathlib import Path

from turnstep.steps import action


@action
async def look_up(order_id: str) -> str:
    """Find an order."""
    logging.getLogger("shop").info("Looking")
    with Path(__file__).with_name("ledger").open("a") as ledger:
        print(order_id, file=ledger)
    while Path(__file__).with_name("hold").exists():
        await asyncio.sleep(0.02)
    return "shipped"
'''

CONFIG = 'agents = ["shop.agent"]\n[modules]\nshop = "shop_actions"\n[agent.shop]\ncache_variants = 0\n'


def write_shop(folder, settings=""):
    """The action notes each call in the file `ledger`, and waits while the file `hold` exists."""
    (folder / "shop.agent").write_text(SCRIPT)
    (folder / "shop_actions.py").write_text(ACTIONS)
    (folder / "turnstep.toml").write_text(CONFIG + settings)


def free_port():
    """It is below the range that the system hands out, or a server could be given it for another of its listeners."""
    for port in random.sample(range(20000, 30000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


class WorkerProcess:
    def __init__(self, process):
        self.process = process
        self.lines = []
        self.reading = asyncio.create_task(self._read())

    async def _read(self):
        async for line in self.process.stdout:
            self.lines.append(line.decode())

    @property
    def log(self):
        return [json.loads(line) for line in self.lines]

    async def logged(self, start):
        """The first entry whose message starts so."""

        def found():
            entry = next((entry for entry in self.log if entry["message"].startswith(start)), None)
            assert entry or not self.reading.done(), f"it exited with {self.lines}"
            return entry

        return await until(found)

    async def probe(self, path):
        port = (await self.logged("Answering probes"))["message"].split()[-1]
        async with httpx2.AsyncClient(trust_env=False, timeout=30) as http:
            response = await http.get(f"http://127.0.0.1:{port}{path}")
        return response.status_code, response.text.strip()

    async def exit_status(self):
        await self.reading
        return await self.process.wait()


@asynccontextmanager
async def worker_process(folder, environment, command=("-m", "turnstep.worker"), python=None):
    """It is forked, unless a `python` is named to start afresh."""
    probes = {"TURNSTEP_HEALTH_HOST": "127.0.0.1", "TURNSTEP_HEALTH_PORT": "0"}
    options = {"cwd": folder, "env": {**os.environ, **probes, **environment}}
    if python:
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT, "limit": 2**24}
        process = await asyncio.create_subprocess_exec(python, *command, **options, **pipes)
    else:
        process = await forks.start(*command, **options)
    worker = WorkerProcess(process)
    try:
        yield worker
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await worker.exit_status()
