"""The official Python client has no tasks, so a long tool gives it a handle."""

import asyncio

from mcp.types import ElicitResult

from support import FOREVER_MS


async def test_a_handle_leads_to_the_result_or_cancels(connect):
    async with connect("workbench", "--handle-after", "20ms") as (client, server):
        # From here on the client checks each success against any output schema.
        await client.list_tools()
        result = await client.call_tool("job", {"steps": 3, "step_ms": 100})
        while "task_id" in result.structured_content:
            handle = {"task_id": result.structured_content["task_id"]}
            result = await client.call_tool("wait_for_task", handle)
        assert result.structured_content == {"attempt": 1, "resumed_from": 0}

        endless = await client.call_tool("job_once", {"steps": 1, "step_ms": FOREVER_MS})
        assert not endless.is_error
        handle = {"task_id": endless.structured_content["task_id"]}
        assert not (await client.call_tool("cancel_task", handle)).is_error
        assert (await client.call_tool("wait_for_task", handle)).is_error
        await asyncio.to_thread(server.expect_calls, "job_once", cancelled=1)


async def test_a_question_in_mid_task(connect):
    async def agree(_context, _question):
        return ElicitResult(action="accept", content={"confirm": True})

    async with connect("everything", elicitation_callback=agree) as (client, _):
        result = await client.call_tool("confirm_delete", {"filename": "a"})
        assert result.content[0].text == "Deleted a"
