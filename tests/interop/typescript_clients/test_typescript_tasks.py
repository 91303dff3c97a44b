"""The 1.x client drives the core tasks of 2025-11-25, and the 2.x client the tasks extension."""

import json
from pathlib import Path

import pytest

from support.processes import JsonLines

SCRIPT = Path(__file__).with_name("tasks.js")


@pytest.mark.parametrize(("form", "tool_error"), [("core", "failed"), ("extension", "completed")])
def test_tasks(serve, transport, form, tool_error):
    server = serve("everything", transport)
    target = {"url": server.url} if transport == "http" else {"command": server.command}
    setup = json.dumps({"form": form, **target})
    with JsonLines(["node", SCRIPT, setup], server.env, server.log) as script:
        report = script.receive()
    assert report["seen"] == [
        {"status": "completed", "text": "Deleted a"},
        {"status": tool_error, "text": "Error executing tool failing_job: this job always fails"},
        {"status": "cancelled"},
    ]
    assert report.get("listed") == (3 if (form, transport) == ("core", "stdio") else None)
