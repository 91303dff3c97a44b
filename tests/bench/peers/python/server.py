"""The benchmark's server on the official Python SDK.

Every tool is async, which spares it the hop to a thread, and declares no output schema, which
spares it the validation of its result.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Literal

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.tools import Tool
from mcp.types import CallToolResult, TextContent

METRES = {"mm": 0.001, "cm": 0.01, "m": 1, "km": 1000, "in": 0.0254, "ft": 0.3048, "mi": 1609.344}
GRAMS = {"g": 1, "kg": 1000, "oz": 28.349523125, "lb": 453.59237}
Unit = Literal["mm", "cm", "m", "km", "in", "ft", "mi", "g", "kg", "oz", "lb"]


def structured(result: object) -> CallToolResult:
    """The result in the two forms that Callboard sends."""
    text = TextContent(type="text", text=json.dumps(result, separators=(",", ":")))
    return CallToolResult(content=[text], structured_content={"result": result})


async def convert(value: float, from_unit: Unit, to_unit: Unit) -> CallToolResult:
    """Express a length or a mass in another unit."""
    for sizes in (METRES, GRAMS):
        if from_unit in sizes and to_unit in sizes:
            return structured(round(value * sizes[from_unit] / sizes[to_unit], 6))
    raise ValueError(f"cannot convert {from_unit} to {to_unit}")


async def echo(text: str) -> str:
    """Return the text unchanged."""
    return text


async def rows(count: int) -> CallToolResult:
    """Return a table of made-up rows."""
    return structured(
        [
            {
                "id": index,
                "name": f"row {index}",
                "score": index * 0.5,
                "active": index % 2 == 0,
                "group": f"group {index % 10}",
            }
            for index in range(count)
        ]
    )


async def count(to: int, step_ms: int, context: Context) -> str:
    """Count upwards, reporting each step as progress."""
    for step in range(1, to + 1):
        if step_ms:
            await anyio.sleep(step_ms / 1000)
        await context.report_progress(step, to)
    return "done"


async def list_units() -> str:
    return f"length: {', '.join(METRES)}\nmass: {', '.join(GRAMS)}"


def tools() -> list[Tool]:
    """The usual tools, or as many copies of the listed tool as `LISTED_TOOLS` asks for."""
    if "LISTED_TOOLS" not in os.environ:
        bodies = (convert, echo, rows, count)
        return [Tool.from_function(body, structured_output=False) for body in bodies]
    definition = json.loads((Path(__file__).parents[2] / "listed-tool.json").read_text())
    tool = Tool.from_function(echo, description=definition["description"], structured_output=False)
    return [
        tool.model_copy(
            update={"name": f"tool_{index:04}", "parameters": definition["inputSchema"]}
        )
        for index in range(int(os.environ["LISTED_TOOLS"]))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http", metavar="ADDR", help="serve HTTP rather than stdio")
    parser.add_argument("--sse", action="store_true", help="allow replies that carry progress")
    options = parser.parse_args()

    server = MCPServer("peer-python", tools=tools(), log_level="ERROR")
    server.resource("units://all")(list_units)
    if options.http is None:
        anyio.run(server.run_stdio_async, backend_options={"use_uvloop": True})
        return
    host, port = options.http.rsplit(":", 1)
    uvicorn.run(
        server.streamable_http_app(json_response=not options.sse),
        host=host,
        port=int(port),
        loop="uvloop",
        http="httptools",
        log_level="error",
        access_log=False,
        proxy_headers=False,
    )


if __name__ == "__main__":
    main()
