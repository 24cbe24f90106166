"""`kind = "mcp"`: the tools of an MCP server."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnstep.schemas.bindings import McpBinding, Terms
from turnstep.schemas.calls import Attempt
from turnstep.schemas.names import suggestion
from turnstep.steps.actions.kinds.http import check_headers, check_url
from turnstep.steps.actions.runner import Runner
from turnstep.steps.config.references import Place, Variables

if TYPE_CHECKING:
    from mcp.types import Tool

    from turnstep.steps.actions.kinds.mcp_client import Connection


class McpServer:
    """A server, whose tools are known only once it is connected."""

    def __init__(self, binding: McpBinding, place: Place, folder: Path) -> None:
        self.binding = binding
        self.place = place
        self._folder = folder

    def prepare(self, variables: Variables) -> None:
        if find_spec("mcp") is None:
            raise self.place.error("needs the MCP SDK; install turnstep[mcp]")
        from turnstep.steps.actions.kinds.mcp_client import Connection

        binding, place = self.binding, self.place
        filled = {
            "command": binding.command and variables.fill(binding.command, place / "command"),
            "args": [variables.fill(argument, place / "args") for argument in binding.args],
            "env": variables.fill_table(binding.env, place / "env"),
            "url": binding.url and variables.fill(binding.url, place / "url"),
            "headers": variables.fill_table(binding.headers, place / "headers"),
        }
        ready = binding.model_copy(update=filled)
        if ready.url is not None:
            check_url(ready.url, place / "url")
            check_headers(ready.headers, place / "headers")
        self._connection = Connection(ready, self._folder)
        self._variables = variables

    async def connect(self) -> dict[str, Runner]:
        """A runner for each tool that the binding takes, by the tool's name."""
        try:
            tools = {tool.name: tool for tool in await self._connection.tools()}
        except ConnectionError as error:
            raise self.place.error(self._variables.redact(f"cannot reach the MCP server: {error}")) from None
        wanted = [self.binding.tool] if self.binding.tool else self.binding.only
        for name in (*(wanted or ()), *self.binding.tools):
            if name not in tools:
                raise self.place.error(f'the server has no tool "{name}"{suggestion(name, tools)}')
        return {name: self._runner(tools[name]) for name in (tools if wanted is None else wanted)}

    async def close(self) -> None:
        await self._connection.close()

    def stated_terms(self, tool: str) -> Terms:
        """What the configuration says about a tool."""
        return self.binding.tools.get(tool, Terms()).over(self.binding)

    def _runner(self, tool: "Tool") -> Runner:
        defaults = Terms(
            description=tool.description or tool.title,
            parameters=tool.input_schema,
            attempts=1,
            timeout=30,
            repeatable=bool(tool.annotations and tool.annotations.read_only_hint),
        )
        return McpRunner(self._connection, tool.name, self.stated_terms(tool.name).over(defaults), self.place)


class McpRunner(Runner):
    kind = "mcp"

    def __init__(self, connection: "Connection", tool: str, terms: Terms, place: Place) -> None:
        super().__init__(terms, place)
        self._connection = connection
        self._tool = tool

    async def run(self, attempt: Attempt) -> Any:
        return await self._connection.call(self._tool, attempt.call, self.terms.timeout)
