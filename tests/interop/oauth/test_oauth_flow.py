"""The official Python client signs in, knowing only the server's URL."""

import asyncio

import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth

from oauth.issuer import Issuer
from replicas.programs import Replica, free_port
from support import PATIENCE
from support.servers import HTTP


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def server(issuer, tmp_path):
    port = free_port()
    flags = ["--public-url", f"http://127.0.0.1:{port}/mcp", "--auth-issuer", issuer.url]
    with Replica("workbench", [*flags, "--auth-scope", "use"], tmp_path, "memory", port) as server:
        yield server.ready()


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}], ids=["default", "legacy"])
async def test_sign_in_refresh_and_step_up(issuer, server, options):
    visits = []

    async def browse(url):
        visit = asyncio.to_thread(HTTP.get, url, follow_redirects=True)
        visits.append(asyncio.create_task(visit))

    auth = BrowserAuth("test", open_url=browse)
    async with Client(server.url, auth=auth, read_timeout_seconds=PATIENCE, **options) as client:
        assert issuer.steps[:3] == ["register", "authorize", "authorization_code"]
        async with asyncio.timeout(PATIENCE):
            while "refresh_token" not in issuer.steps:
                assert (await client.call_tool("whoami")).content[0].text == "ada"
                await asyncio.sleep(0.1)
        # In the legacy mode, this is still the session that the first token opened.
        assert (await client.call_tool("whoami")).content[0].text == "ada"
        assert issuer.steps.count("authorize") == 1

        assert (await client.call_tool("admin_only")).content[0].text == "ada"
    assert [visit.status_code for visit in await asyncio.gather(*visits)] == [200] * len(visits)
    assert not any(token in server.logged() for token in issuer.access_tokens)
