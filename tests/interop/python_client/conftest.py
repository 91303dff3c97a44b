from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from support import LEGACY, MODERN, PATIENCE


@pytest.fixture(params=["default", "legacy"])
def mode(request):
    return request.param


@pytest.fixture
def connect(serve, transport, mode):
    """`connect(name, *flags, **options)` gives an official client and its server, in each mode."""

    @asynccontextmanager
    async def connect(name, *flags, **options):
        server = serve(name, transport, *flags)
        if transport == "http":
            target = server.url
        else:
            program, *arguments = server.command
            launch = StdioServerParameters(command=program, args=arguments, env=server.env)
            target = stdio_client(launch, errlog=server.log)
        if mode == "legacy":
            options["mode"] = mode
        async with Client(target, read_timeout_seconds=PATIENCE, **options) as client:
            assert client.protocol_version == (LEGACY if mode == "legacy" else MODERN)
            assert client.server_info.name == name
            yield client, server

    return connect
