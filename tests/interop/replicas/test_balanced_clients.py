"""The official clients through nginx, which gives each request to the other replica."""

import asyncio
import json
import ssl

import httpx2
import pytest
from mcp import Client
from mcp.types import ElicitResult

from replicas.clients import total
from support import FOREVER_MS, LEGACY, MODERN, PATIENCE, SUITE, wait_for
from support.processes import JsonLines


@pytest.fixture(params=[MODERN, LEGACY])
def connect(request, balance):
    async def agree(_context, question):
        samples = {"string": "Ada", "boolean": True}
        fields = question.requested_schema["properties"]
        content = {name: samples[field["type"]] for name, field in fields.items()}
        return ElicitResult(action="accept", content=content)

    options = {"mode": "legacy"} if request.param == LEGACY else {}
    options |= {"read_timeout_seconds": PATIENCE, "elicitation_callback": agree}
    return lambda replicas: Client(balance(replicas).url, **options)


async def expect(count, replicas, metric, **labels):
    def is_reached():
        return total(replicas, metric, **labels) == count

    await asyncio.to_thread(wait_for, is_reached, f"{metric} {labels} to be {count}")


async def test_calls_questions_cancels_and_handles(pair, connect):
    replicas = pair("workbench", "--handle-after", "20ms")
    async with connect(replicas) as client:
        for text in map(str, range(6)):
            assert (await client.call_tool("echo", {"text": text})).content[0].text == text
        assert all(it.metric("mcp_tool_calls_total", tool="echo") for it in replicas)

        for _ in range(2):
            assert not (await client.call_tool("confirm")).is_error
        await expect(2, replicas, "mcp_tool_calls_total", tool="confirm", outcome="ok")

        call = asyncio.create_task(client.call_tool("sleep", {"ms": FOREVER_MS}))
        await expect(1, replicas, "mcp_tool_in_flight", tool="sleep")
        call.cancel()
        await expect(1, replicas, "mcp_tool_calls_total", tool="sleep", outcome="cancelled")

        # This client has no tasks, so it is given handles.
        result = await client.call_tool("job", {"steps": 3, "step_ms": 100})
        while task := result.structured_content.get("task_id"):
            result = await client.call_tool("wait_for_task", {"task_id": task})
        assert result.structured_content == {"attempt": 1, "resumed_from": 0}
        endless = await client.call_tool("job_once", {"steps": 1, "step_ms": FOREVER_MS})
        handle = {"task_id": endless.structured_content["task_id"]}
        assert not (await client.call_tool("cancel_task", handle)).is_error
        await expect(1, replicas, "mcp_tool_calls_total", tool="job_once", outcome="cancelled")


async def test_questions_before_a_call_and_in_a_task(pair, connect):
    async with connect(pair("everything")) as client:
        resolved = await client.call_tool("test_input_required_result_request_state")
        assert resolved.content[0].text == "state-ok: true"
        deleted = await client.call_tool("confirm_delete", {"filename": "a"})
        assert deleted.content[0].text == "Deleted a"


@pytest.mark.parametrize(("form", "tool_error"), [("core", "failed"), ("extension", "completed")])
def test_tasks_of_the_typescript_clients(pair, balance, form, tool_error):
    replicas = pair("everything")
    setup = json.dumps({"form": form, "url": balance(replicas).url})
    command = ["node", SUITE / "typescript_clients/tasks.js", setup]
    with JsonLines(command, replicas[0].env, None) as script:
        seen = script.receive()["seen"]
    assert [task["status"] for task in seen] == ["completed", tool_error, "cancelled"]
    assert seen[0]["text"] == "Deleted a"


def test_the_proxy_serves_the_public_host_over_tls(pair, balance):
    public = ["--public-url", "https://mcp.example.com/mcp", "--allow-anonymous"]
    balancer = balance(pair("everything", *public))
    trust = ssl.create_default_context(cafile=balancer.certificate)
    params = {"protocolVersion": LEGACY, "capabilities": {}}
    params["clientInfo"] = {"name": "test", "version": "1"}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    with httpx2.Client(verify=trust, trust_env=False, timeout=PATIENCE) as client:
        for host, status in [("mcp.example.com", 200), ("other.example.com", 403)]:
            url = f"https://127.0.0.1:{balancer.secure}/mcp"
            assert client.post(url, json=hello, headers={"Host": host}).status_code == status
