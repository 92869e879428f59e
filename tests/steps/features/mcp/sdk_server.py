"""A server built on the SDK, which speaks the newest protocol. With a socket's descriptor, over HTTP."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sdk")


@server.tool()
async def add(a: int, b: int, context: Context) -> dict[str, int]:
    """Add two numbers."""
    await context.report_progress(1, 2, "carrying")
    return {"sum": a + b}


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "green", name="sprout")
    await context.notify_tools_changed()
    return "grown"


@server.resource("note://{name}")
def note(name: str) -> str:
    return f"A note on {name}"


if __name__ == "__main__":
    if sys.argv[1:]:
        config = uvicorn.Config(server.streamable_http_app(), log_level="error")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
