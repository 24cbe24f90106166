"""What the tests of actions share: a workflow that makes calls, a worker for it, and an HTTP server to call."""

import asyncio
import json
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass

from temporalio import workflow
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from turnstep.agentscript import fragments
from turnstep.schemas.calls import Call, Outcome
from turnstep.schemas.config import Config
from turnstep.steps.actions.registry import Registry
from turnstep.steps.config.file import load_config
from turnstep.workflows.attempts import perform


@workflow.defn
class Perform:
    @workflow.run
    async def run(self, calls: list[Call], task_queue: str | None) -> list[Outcome]:
        return [await self.make(call, task_queue) for call in calls]

    async def make(self, call, task_queue):
        """Whatever rules the binding has are taken as met."""
        outcome = Outcome(again=True)
        while outcome.again:
            outcome = await perform(call, summary=call.action_id, task_queue=task_queue, planned=outcome.plan)
        return outcome


def call_of(target, parameters=None, **fields):
    return Call(
        **{"target": target, "action_id": target, "parameters": parameters or {}, "key": str(uuid.uuid4())} | fields
    )


def configured(folder, text):
    (folder / "turnstep.toml").write_text(text)
    return load_config(folder / "turnstep.toml")


async def connect(address):
    return await Client.connect(address, data_converter=pydantic_data_converter)


@dataclass
class Caller:
    client: Client
    queue: str
    registry: Registry
    handle = None

    async def start(self, *calls, task_queue=None):
        self.handle = await self.client.start_workflow(
            Perform.run, args=[list(calls), task_queue], id=str(uuid.uuid4()), task_queue=self.queue
        )
        return self.handle

    async def __call__(self, target, parameters=None, *, task_queue=None, **fields):
        await self.start(call_of(target, parameters, **fields), task_queue=task_queue)
        return (await self.handle.result())[0]


@asynccontextmanager
async def acting(address, config=None, *, queue=None, workflows=(), activities=(), select=None, **bound):
    """A worker with these bindings. What it yields makes one call, and gives the outcome."""
    client, queue = await connect(address), queue or str(uuid.uuid4())
    registry = Registry(config or Config(), fragments, select=select, **bound)
    worker = Worker(
        client,
        task_queue=queue,
        workflows=[Perform, *workflows],
        activities=[*registry.activities, *activities],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    async with registry, worker:
        yield Caller(client, queue, registry)


async def history_bytes(handle):
    """All that Temporal stores of a workflow. With no codec, payloads are in it as plain JSON."""
    return b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: object


class Endpoint:
    """An HTTP server on loopback. Each request takes the next answer, and the last one is used again.

    An answer is `(status, body)`, `(status, body, headers)`, `"drop"`, `"hang"`, or an async function that gives one.
    """

    def __init__(self, *answers):
        self.answers = list(answers) or [(200, {})]
        self.requests = []
        self.asked = asyncio.Event()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    @property
    def keys(self):
        return [request.headers["idempotency-key"] for request in self.requests]

    async def _serve(self, reader, writer):
        try:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            read = bytes.decode if "urlencoded" in headers.get("content-type", "") else json.loads
            request = Request(*first.split()[:2], headers, read(body) if body else None)
            self.requests.append(request)
            self.asked.set()
            answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
            answer = await answer(request) if callable(answer) else answer
            if answer == "hang":
                await reader.read()
            elif answer != "drop":
                writer.write(_response(*answer))
                await writer.drain()
        except (ConnectionError, asyncio.IncompleteReadError):
            pass  # The client gave up, as some tests mean it to.
        finally:
            writer.close()


def _response(status, body, headers=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"Content-Length": len(body), "Connection": "close"} | (headers or {})
    lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body
