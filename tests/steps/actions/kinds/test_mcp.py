import asyncio
import os
import signal
import socket
import sys
from contextlib import asynccontextmanager

import pytest
import uvicorn

from tests.acting import acting
from tests.steps.actions.kinds import stock_server
from turnstep.agentscript import fragments
from turnstep.schemas import McpBinding
from turnstep.schemas.config import Config
from turnstep.steps import ConfigError
from turnstep.steps.actions.registry import Registry

STDIO = {"command": sys.executable, "args": [stock_server.__file__]}


@asynccontextmanager
async def served(listener, tokens):
    app = stock_server.server.streamable_http_app()

    async def watched(scope, receive, send):
        if scope["type"] == "http":
            tokens.add(dict(scope["headers"]).get(b"authorization"))
        await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(watched, log_config=None, timeout_graceful_shutdown=1))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving


async def test_a_stdio_servers_tools_become_a_module_that_outlives_its_process(temporal, monkeypatch):
    monkeypatch.setenv("STOCK_TOKEN", "tok-1")
    binding = McpBinding(**STDIO, env={"TOKEN": "${STOCK_TOKEN}"}, tools={"reserve": {"requires": ["level"]}})
    async with acting(temporal, bindings={"stock": binding}) as act:
        level, _, reserve = act.registry.offered()
        assert (level.module_id, level.action_id, level.description) == ("stock", "level", "How many are in stock.")
        assert level.parameters["required"] == ["sku"]
        assert reserve.requires == ["stock.level"]
        assert (await act("stock.level", {"sku": "X"})).result["token"] == "tok-1"
        assert (await act("stock.level", {"sku": 5})).failure.message.startswith("Invalid inputs")
        refused = (await act("mcp://level", {"sku": "gone"})).failure
        assert refused.kind == "ask_user"
        assert "no such sku" in refused.message

        async with act.registry:  # a second worker shares the process, and leaves it running
            first = (await act("process_id", outputs={"result": "integer"})).result["result"]
        assert (await act("process_id")).result == {"result": first}

        os.kill(first, signal.SIGKILL)
        assert (await act("reserve")).failure.outcome_unknown
        last = (await act("process_id")).result["result"]
    with pytest.raises(ProcessLookupError):
        os.kill(last, 0)


async def test_one_tool_of_an_http_server_can_be_bound_and_an_outage_leaves_no_doubt(temporal, monkeypatch):
    monkeypatch.setenv("STOCK_TOKEN", "tok-1")
    listener, tokens = socket.create_server(("127.0.0.1", 0)), set()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    terms = {"url": url, "headers": {"Authorization": "Bearer ${STOCK_TOKEN}"}}
    bindings = {
        "Level": McpBinding(**terms, tool="level", outputs={"left": "count"}, repeatable=False),
        "stock": McpBinding(**terms, only=["level"]),
    }
    server = served(listener, tokens)
    await server.__aenter__()
    with pytest.raises(ConfigError, match=r'bindings\.s: the server has no tool "levl"; did you mean "level"'):
        await Registry(
            Config(), fragments, bindings={"s": McpBinding(**terms, only=["levl"])}, select=None
        ).__aenter__()
    async with acting(temporal, bindings=bindings) as act:
        assert [each.smart_chain_binding_name for each in act.registry.offered()] == ["stock.level"]
        assert (await act("flow://Level", {"sku": "X"})).result == {"left": 3}
        await server.__aexit__(None, None, None)
        failure = (await act("Level", {"sku": "X"})).failure
    assert (failure.kind, failure.outcome_unknown) == ("retry_later", False)
    assert tokens == {b"Bearer tok-1"}


@pytest.mark.parametrize("program", [{"command": "./no-such-program"}, {"command": sys.executable, "args": ["-c", ""]}])
async def test_a_server_that_does_not_start_is_a_configuration_error(program):
    with pytest.raises(ConfigError, match=r"bindings\.stock: cannot reach the MCP server: \w+"):
        await Registry(Config(), fragments, bindings={"stock": McpBinding(**program)}, select=None).__aenter__()


async def test_a_tool_in_the_background_has_an_hour(temporal):
    binding = McpBinding(**STDIO, tools={"reserve": {"background": True}})
    async with acting(temporal, bindings={"stock": binding}) as act:
        assert [act.registry.contract(name).plan.timeout for name in ("level", "reserve")] == [30, 3600]
