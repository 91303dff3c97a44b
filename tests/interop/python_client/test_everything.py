"""Sampling, roots, resolved parameters and change notifications, with the official client."""

import asyncio

import pytest
from mcp import types

from support import PATIENCE, wait_for

# These features are deprecated, and still served.
pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")

ROOTS = ["file:///projects/one", "file:///projects/two"]
WATCHED = "test://watched-resource"


async def fill_in(_context, question):
    known = {"name": "Ada", "color": "teal", "context": "a rainy day"}
    content = {field: known[field] for field in question.requested_schema["properties"]}
    return types.ElicitResult(action="accept", content=content)


async def shout(_context, request):
    reply = types.TextContent(type="text", text=request.messages[0].content.text.upper())
    return types.CreateMessageResult(role="assistant", content=reply, model="shouter")


async def list_roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri=uri) for uri in ROOTS])


ANSWERS = {
    "elicitation_callback": fill_in,
    "sampling_callback": shout,
    "list_roots_callback": list_roots,
}


async def test_sampling_in_the_middle_of_a_body(connect):
    async with connect("everything", **ANSWERS) as (client, _):
        result = await client.call_tool("test_sampling", {"prompt": "hello"})
    assert result.content[0].text == "LLM response: HELLO"


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("elicitation", "Hello, Ada!"),
        ("sampling", "WHAT IS THE CAPITAL OF FRANCE?"),
        ("list_roots", "\n".join(ROOTS)),
        ("multiple_inputs", "GENERATE A GREETING Ada, with 2 roots"),
        ("multi_round", "Ada likes teal"),
    ],
)
async def test_resolved_parameters(connect, tool, expected):
    async with connect("everything", **ANSWERS) as (client, _):
        result = await client.call_tool(f"test_input_required_result_{tool}")
    assert result.content[0].text == expected


async def test_resolved_parameter_of_a_prompt(connect):
    async with connect("everything", **ANSWERS) as (client, _):
        prompt = await client.get_prompt("test_input_required_result_prompt")
    assert prompt.messages[0].content.text == "Bear this in mind: a rainy day"


async def test_change_notifications(connect, mode):
    heard = {}

    async def hear(notification):
        heard[notification.method] = notification.params

    async def make_changes(client):
        # A legacy client opens its stream in the background: repeat this until it is heard.
        async with asyncio.timeout(PATIENCE):
            while "notifications/resources/updated" not in heard:
                await client.call_tool("test_trigger_resource_update")
        assert heard["notifications/resources/updated"].uri == WATCHED

        await client.call_tool("test_trigger_tool_change")
        await client.call_tool("test_trigger_prompt_change")
        changes = {"notifications/tools/list_changed", "notifications/prompts/list_changed"}
        await asyncio.to_thread(wait_for, lambda: all(each in heard for each in changes), changes)
        assert "passing_tool" in [tool.name for tool in (await client.list_tools()).tools]
        assert "passing_prompt" in [each.name for each in (await client.list_prompts()).prompts]

    async with connect("everything", message_handler=hear) as (client, _):
        if mode == "legacy":
            await client.subscribe_resource(WATCHED)
            await make_changes(client)
        else:
            async with client.listen(
                tools_list_changed=True, prompts_list_changed=True, resource_subscriptions=[WATCHED]
            ):
                await make_changes(client)
