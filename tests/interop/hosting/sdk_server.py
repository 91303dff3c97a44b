"""One server, for both the current Python SDK and the legacy-only one."""

import os

import anyio
from pydantic import BaseModel

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("sums", instructions="Add things up.")


class Name(BaseModel):
    name: str


@server.tool()
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
async def pid(seconds: float = 0) -> str:
    """Wait, and name this process."""
    await anyio.sleep(seconds)
    return str(os.getpid())


@server.tool()
async def count(ctx: Context) -> str:
    """Report progress."""
    await ctx.report_progress(1, 2)
    return "done"


@server.tool()
async def ask(ctx: Context) -> str:
    """Ask for a name."""
    return (await ctx.elicit("Who?", Name)).data.name


@server.resource("notes://{topic}")
def note(topic: str) -> str:
    """A note."""
    return f"About {topic}"


@server.prompt()
def review(code: str) -> str:
    """Review some code."""
    return f"Review {code}"


server.run()
