"""A real Valkey, alone or as a cluster, and a codec whose work can be seen in it."""

import asyncio
import socket
import subprocess
import time
from contextlib import ExitStack, asynccontextmanager, suppress

import redis
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from turnstep.app.local.programs import program


class Valkey:
    def __init__(self, folder, *options):
        self.folder, self.url, self.options = folder, f"unix://{folder}/socket", options
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        command = [program("valkey-server"), "--port", "0", "--unixsocket", "socket", "--save", "", *self.options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            with suppress(redis.ConnectionError):
                return self.client.ping()
            time.sleep(0.01)
        raise AssertionError("valkey-server did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.client.close()


@asynccontextmanager
async def cluster_of_three(folder):
    with ExitStack() as sockets:
        ports = [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(6)]
    nodes = []
    with ExitStack() as running:
        for number, (port, bus) in enumerate(zip(ports[:3], ports[3:], strict=True)):
            (folder / str(number)).mkdir()
            options = f"--port {port} --bind 127.0.0.1 --cluster-enabled yes --cluster-port {bus}".split()
            nodes.append(node := Valkey(folder / str(number), *options))
            node.url = f"redis://127.0.0.1:{port}"
            node.start()
            running.callback(node.stop)
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", number * 5462, min(number * 5462 + 5461, 16383))
            for other in range(number):
                node.client.execute_command("CLUSTER MEET", "127.0.0.1", ports[other], ports[3 + other])
        while any(node.client.execute_command("CLUSTER INFO")["cluster_state"] != "ok" for node in nodes):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        yield nodes


class Reversing(PayloadCodec):
    def __init__(self, key):
        self.key = key

    async def encode(self, payloads):
        assert self.key, "no key"
        return [Payload(metadata={"key": self.key}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        assert all(each.metadata["key"] == self.key for each in payloads), "another key"
        return [Payload.FromString(each.data[::-1]) for each in payloads]
