"""A real MCP server: over stdio when run, and over streamable HTTP when served."""

import os

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("stock", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def level(sku: str) -> dict[str, str | int]:
    """How many are in stock."""
    if sku == "gone":
        raise ToolError("no such sku")
    return {"sku": sku, "count": 3, "supplier": "unmapped-supplier", "token": os.environ.get("TOKEN", "")}


@server.tool()
def process_id() -> int:
    """The server's process."""
    return os.getpid()


@server.tool()
def reserve() -> None:
    """Dies before it answers."""
    os._exit(1)


if __name__ == "__main__":
    server.run()
