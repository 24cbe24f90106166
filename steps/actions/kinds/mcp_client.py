"""One connection to an MCP server, through the official SDK. It is made again whenever it is lost."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from turnstep.schemas.bindings import McpBinding
from turnstep.schemas.calls import Call
from turnstep.steps.actions.declare import ActionFailed, Unanswered
from turnstep.steps.actions.kinds.http_client import unlogged

CONNECT_SECONDS = 60
CLOSE_SECONDS = 5
REFUSALS = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND)


class Connection:
    def __init__(self, binding: McpBinding, folder: Path) -> None:
        self._binding = binding
        self._folder = folder
        self._session: _Session | None = None

    async def tools(self) -> list[types.Tool]:
        """Raises `ConnectionError`."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                client = await self._live_client()
                page = await client.list_tools()
                tools = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    tools += page.tools
                return tools
        except Exception as error:
            raise ConnectionError(_cause_of(error)) from None

    async def call(self, tool: str, call: Call, timeout: float | None) -> Any:
        try:
            # Giving up before the attempt does keeps it certain that nothing was sent.
            async with asyncio.timeout(timeout and timeout * 0.8):
                client = await self._live_client()
        except Exception as error:
            raise ActionFailed("retry_later", f"{call.action_id} could not be reached.") from error
        try:
            result = await client.call_tool(tool, call.parameters)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                raise ActionFailed("ask_user", error.message) from None
            if isinstance(error, MCPError) and error.code in REFUSALS:
                raise ActionFailed("escalate", f"{call.action_id} was refused by its server.") from error
            raise Unanswered(_cause_of(error)) from None
        text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
        if result.is_error:
            # The protocol reserves these for what the model can put right.
            raise ActionFailed("ask_user", text or f"{call.action_id} refused these inputs.")
        if result.structured_content is not None:
            return result.structured_content
        with suppress(ValueError, RecursionError):
            if isinstance(payload := json.loads(text), dict | list):
                return payload
        return text

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _live_client(self) -> Client:
        """A client that has just been answered. Otherwise a server that died while idle would leave a call in doubt."""
        if session := self._session:
            try:
                client = await session.client()
                await client.list_tools(cache_mode="bypass")
                return client
            except Exception:
                if self._session is session:
                    await self.close()
        self._session = self._session or _Session(self._binding, self._folder)
        return await self._session.client()


class _Session:
    """A task that holds the client open, since the SDK's cancel scopes must be left by the task that entered them."""

    def __init__(self, binding: McpBinding, folder: Path) -> None:
        self._ready: asyncio.Future[Client | Exception] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold(binding, folder))

    async def client(self) -> Client:
        ready = await asyncio.shield(self._ready)
        if isinstance(ready, Exception):
            raise ready
        return ready

    async def close(self) -> None:
        self._closing.set()
        await asyncio.wait([self._task], timeout=CLOSE_SECONDS if self._ready.done() else 0)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=CLOSE_SECONDS)

    async def _hold(self, binding: McpBinding, folder: Path) -> None:
        unlogged.set(True)
        fault: Exception = ConnectionError("it was closed")
        try:
            async with AsyncExitStack() as stack:
                if binding.url is None:
                    program = StdioServerParameters(
                        command=str(binding.command), args=binding.args, env=binding.env, cwd=folder
                    )
                    client = Client(program)
                else:
                    http = httpx2.AsyncClient(headers=binding.headers, timeout=httpx2.Timeout(None, connect=5))
                    client = Client(
                        streamable_http_client(binding.url, http_client=await stack.enter_async_context(http))
                    )
                self._ready.set_result(await stack.enter_async_context(client))
                await self._closing.wait()
        except Exception as error:
            fault = error
        finally:
            if not self._ready.done():
                self._ready.set_result(fault)


def _cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")
