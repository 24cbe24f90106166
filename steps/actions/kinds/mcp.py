"""`kind = "mcp"`: the tools of an MCP server."""

import copy
import logging
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from turnstep.schemas.bindings import McpBinding, Terms
from turnstep.schemas.calls import Call
from turnstep.schemas.names import suggestion
from turnstep.steps.actions.kinds.http import check_headers, check_url
from turnstep.steps.actions.outputs import check_fields
from turnstep.steps.actions.runner import Context, Module, Runner, usual_timeout
from turnstep.steps.config.references import Place

if TYPE_CHECKING:
    from turnstep.steps.actions.kinds.mcp_tools import Tool

logger = logging.getLogger(__name__)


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
        from turnstep.steps.actions.kinds.mcp_transport import Server

        binding, place, variables = self.binding, self.place, self.variables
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
        variables.add_credentials(ready.url or "", ready.headers | ready.env)
        self._connection = Connection(Server(ready, self.context.folder, variables), place.key)

    async def connect(self) -> None:
        from turnstep.steps.actions.kinds.mcp_client import Unreachable

        try:
            listed = await self._connection.tools()
        except Unreachable as error:
            raise self.place.error(f"cannot reach the MCP server: {error}") from None
        runners = {tool.name: self._runner(tool) for tool in self._usable(listed)}
        if self.module:
            self.module.actions = runners
        else:
            [self.terms] = [runner.terms for runner in runners.values()]

    async def run(self, call: Call, attempt: int) -> Any:
        from turnstep.steps.actions.kinds.mcp_results import payload_of

        tool, terms = self.binding.tool, self.terms
        assert tool and terms.timeout, "a module is never called, only its tools"
        result = await self._connection.call(tool, call, terms.timeout, repeatable=bool(terms.repeatable))
        return payload_of(result, call.action_id, terms.outputs, call.outputs)

    async def close(self) -> None:
        await self._connection.close()

    def _usable(self, listed: "list[Tool]") -> "Iterator[Tool]":
        """The wanted tools. A bad one is left out, unless it was all that the binding is for."""
        binding, tools = self.binding, {tool.name: tool for tool in listed}
        wanted = [binding.tool] if binding.tool else binding.only
        for name in (*(wanted or ()), *binding.tools):
            if name not in tools:
                raise self.place.error(f'the server has no tool "{name}"{suggestion(name, tools)}')
        for tool in (tools[name] for name in (tools if wanted is None else wanted)):
            if not tool.name:
                logger.warning("%s: a tool is left out, since it has no name", self.place.key)
            elif sum(each.name == tool.name for each in listed) > 1:
                logger.warning("%s: the server lists %r more than once; the last is used", self.place.key, tool.name)
            if tool.fault and binding.tools.get(tool.name, Terms()).over(binding).parameters is None:
                cause = f"{tool.fault}; give it `parameters` of your own"
                if binding.tool:
                    raise self.error("tool", cause)
                logger.warning("%s: the tool %r is left out, since %s", self.place.key, tool.name, cause)
            elif tool.name:
                yield tool

    def _runner(self, tool: "Tool") -> Runner[Any]:
        runner = copy.copy(self)
        timeout = usual_timeout(background=self.binding.tools.get(tool.name, Terms()).over(self.binding).background)
        defaults = Terms(
            description=tool.description,
            parameters=tool.parameters,
            attempts=1,
            timeout=timeout,
            read_only=tool.read_only,
        )
        runner.binding, runner.module = self.binding.model_copy(update={"tool": tool.name}), None
        runner.terms = self.binding.tools.get(tool.name, Terms()).over(self.binding.over(defaults))
        return runner
