"""Calls, progress, cancellation and elicitation from the official Python client."""

import asyncio

import pytest
from mcp.types import ElicitResult

from support import FOREVER_MS, wait_for


async def test_overlapping_calls_get_their_own_answers(connect):
    texts = [f"line {number}\n☃" for number in range(20)]
    async with connect("workbench") as (client, server):
        results = await asyncio.gather(*(client.call_tool("echo", {"text": t}) for t in texts))
        assert [result.content[0].text for result in results] == texts
        server.expect_calls("echo", ok=len(texts))


async def test_a_crash_is_masked_and_serving_goes_on(connect):
    async with connect("workbench") as (client, server):
        crashed = await client.call_tool("crash", {"how": "panic"})
        assert crashed.is_error
        assert "hunter2" not in crashed.model_dump_json()
        assert (await client.call_tool("noisy")).content[0].text == "done"
        server.expect_calls("crash", crash=1)


async def test_progress(connect):
    reports = []

    async def record(progress, total, _message):
        reports.append((progress, total))

    async with connect("workbench") as (client, _):
        result = await client.call_tool("count", {"to": 3, "step_ms": 20}, progress_callback=record)
        assert result.content[0].text == "done"
        await asyncio.to_thread(wait_for, lambda: len(reports) >= 3, "the reports")
    assert reports == [(1, 3), (2, 3), (3, 3)]


async def test_cancellation(connect):
    async with connect("workbench") as (client, server):
        call = asyncio.create_task(client.call_tool("sleep", {"ms": FOREVER_MS}))
        await asyncio.to_thread(server.expect_in_flight, "sleep", 1)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        await asyncio.to_thread(server.expect_calls, "sleep", cancelled=1)
        server.expect_in_flight("sleep", 0)
        assert (await client.call_tool("sleep", {"ms": 1})).content[0].text == "done"


async def test_code_before_a_question_runs_once(connect):
    questions = []

    async def agree(_context, question):
        questions.append(question.requested_schema["properties"])
        return ElicitResult(action="accept", content={"ok": True})

    async with connect("workbench", elicitation_callback=agree) as (client, server):
        for counter in [1, 2]:
            assert (await client.call_tool("confirm")).structured_content == {"result": counter}
        assert questions == [{"ok": {"type": "boolean"}}] * 2
        server.expect_calls("confirm", ok=2)
