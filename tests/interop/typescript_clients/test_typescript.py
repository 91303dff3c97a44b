"""The official TypeScript clients against the workbench."""

import json
from pathlib import Path

import pytest

from support import FOREVER_MS, PATIENCE
from support.processes import JsonLines

DRIVER = Path(__file__).with_name("driver.js")


@pytest.fixture
def server(serve, transport):
    return serve("workbench", transport)


@pytest.fixture(params=["1.x", "2.x-legacy", "2.x-modern"])
def client(request, server):
    target = {"url": server.url} if server.transport == "http" else {"command": server.command}
    setup = json.dumps({"client": request.param, "timeout": PATIENCE * 1000, **target})
    with JsonLines(["node", DRIVER, setup], server.env, server.log) as driver:
        connected = driver.receive()
        assert connected["era"] == ("modern" if request.param == "2.x-modern" else "legacy")
        assert "convert" in connected["tools"]
        yield driver


def call(client, tool, **arguments):
    """Starts a call, and returns the first thing that comes of it."""
    client.send({"call": {"name": tool, "arguments": arguments}})
    return client.receive()


def test_calls(client, server):
    converted = call(client, "convert", value=2, from_unit="kg", to_unit="g")["result"]
    assert converted["structuredContent"] == {"result": 2000}
    assert call(client, "convert", value=2, from_unit="kg", to_unit="m")["result"]["isError"]
    shapes = call(client, "shapes", count=1, label="☃")["result"]["structuredContent"]
    assert (shapes["label"], shapes["tags"], shapes["page"]) == ("☃", None, 1)
    assert "no_such_tool" in call(client, "no_such_tool")["error"]
    server.expect_calls("convert", ok=1, tool_error=1)


def test_progress(client):
    # The count outlasts the test, as these clients drop a report that they read together with the
    # result. The spec suite checks that the last one is sent.
    count = {"name": "count", "arguments": {"to": 1_000_000, "step_ms": 20}}
    client.send({"call": count, "progress": True})
    for step in [1, 2, 3]:
        assert client.receive() == {"progress": {"progress": step, "total": 1_000_000}}
    client.send({"cancel": "seen enough"})
    while "progress" in (event := client.receive()):
        pass
    assert "seen enough" in event["error"]


def test_cancellation(client, server):
    client.send({"call": {"name": "sleep", "arguments": {"ms": FOREVER_MS}}})
    server.expect_in_flight("sleep", 1)
    client.send({"cancel": "no longer wanted"})
    assert "no longer wanted" in client.receive()["error"]
    server.expect_calls("sleep", cancelled=1)
    server.expect_in_flight("sleep", 0)
    assert call(client, "sleep", ms=1)["result"]["content"][0]["text"] == "done"


def test_code_before_a_question_runs_once(client):
    for counter in [1, 2]:
        assert call(client, "confirm") == {"question": {"ok": {"type": "boolean"}}}
        assert client.receive()["result"]["structuredContent"] == {"result": counter}
