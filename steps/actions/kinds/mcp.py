"""`kind = "mcp"`: the tools of an MCP server."""

import copy
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from turnstep.schemas.bindings import McpBinding, Terms
from turnstep.schemas.calls import Call
from turnstep.schemas.names import suggestion
from turnstep.steps.actions.kinds.http import check_headers, check_url
from turnstep.steps.actions.outputs import check_fields
from turnstep.steps.actions.runner import Context, Module, Runner
from turnstep.steps.config.references import Place

if TYPE_CHECKING:
    from mcp.types import Tool


class McpRunner(Runner[McpBinding]):
    """One tool, if the binding names one. Otherwise a module, with a runner like this for each of its tools."""

    binding_type = McpBinding

    def __init__(self, binding: McpBinding, place: Place, context: Context) -> None:
        super().__init__(binding, place, context)
        check_fields(binding.outputs, place / "outputs")
        for tool, terms in binding.tools.items():
            check_fields(terms.outputs, place / "tools" / tool / "outputs")
        if binding.tool:
            self.terms = binding.tools.get(binding.tool, Terms()).over(self.terms)
        else:
            self.module = Module(binding.only)

    def prepare(self) -> None:
        if find_spec("mcp") is None:
            raise self.place.error("needs the MCP SDK; install turnstep[mcp]")
        from turnstep.steps.actions.kinds.mcp_client import Connection

        binding, place, variables = self.binding, self.place, self.context.variables
        filled = {
            "command": binding.command and self.fill("command", binding.command),
            "args": [self.fill("args", argument) for argument in binding.args],
            "env": variables.fill_table(binding.env, place / "env"),
            "url": binding.url and self.fill("url", binding.url),
            "headers": variables.fill_table(binding.headers, place / "headers"),
        }
        ready = binding.model_copy(update=filled)
        if ready.url is not None:
            check_url(ready.url, place / "url")
            check_headers(ready.headers, place / "headers")
        self._connection = Connection(ready, self.context.folder)

    async def connect(self) -> None:
        try:
            tools = {tool.name: tool for tool in await self._connection.tools()}
        except ConnectionError as error:
            raise self.place.error(self.context.variables.redact(f"cannot reach the MCP server: {error}")) from None
        wanted = [self.binding.tool] if self.binding.tool else self.binding.only
        for name in (*(wanted or ()), *self.binding.tools):
            if name not in tools:
                raise self.place.error(f'the server has no tool "{name}"{suggestion(name, tools)}')
        runners = {name: self._runner(tools[name]) for name in (tools if wanted is None else wanted)}
        if self.module:
            self.module.actions = runners
        else:
            [self.terms] = [runner.terms for runner in runners.values()]

    async def run(self, call: Call, attempt: int) -> Any:
        assert self.binding.tool, "a module is never called, only its tools"
        return await self._connection.call(self.binding.tool, call, self.terms.timeout)

    async def close(self) -> None:
        await self._connection.close()

    def _runner(self, tool: "Tool") -> Runner[Any]:
        runner = copy.copy(self)
        defaults = Terms(
            description=tool.description or tool.title,
            parameters=tool.input_schema,
            attempts=1,
            timeout=30,
            read_only=bool(tool.annotations and tool.annotations.read_only_hint),
        )
        runner.binding, runner.module = self.binding.model_copy(update={"tool": tool.name}), None
        runner.terms = self.binding.tools.get(tool.name, Terms()).over(self.binding.over(defaults))
        return runner
