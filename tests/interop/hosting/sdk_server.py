"""One server, for both the current Python SDK and the legacy-only one."""

import os
from pathlib import Path

import anyio
from mcp.types import SamplingMessage, TextContent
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


@server.tool()
async def hold(folder: str) -> str:
    """Wait for the file `released`, leaving the files `started` and, if so, `cancelled`."""
    Path(folder, "started").touch()
    try:
        while not Path(folder, "released").exists():
            await anyio.sleep(0.02)
    except anyio.get_cancelled_exc_class():
        Path(folder, "cancelled").touch()
        raise
    return str(os.getpid())


@server.tool()
async def sample(prompt: str, ctx: Context) -> str:
    """Put a prompt to the host's model."""
    message = SamplingMessage(role="user", content=TextContent(type="text", text=prompt))
    return (await ctx.session.create_message([message], max_tokens=10)).content.text


@server.tool()
async def log(ctx: Context) -> str:
    """Log three lines."""
    for line in ["Tool execution started", "Tool processing data", "Tool execution completed"]:
        await ctx.info(line)
    return "done"


@server.resource("notes://{topic}")
def note(topic: str) -> str:
    """A note."""
    return f"About {topic}"


@server.prompt()
def review(code: str) -> str:
    """Review some code."""
    return f"Review {code}"


server.run()
