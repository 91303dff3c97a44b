"""The official Python client lists and calls both examples."""

import pytest
from mcp import MCPError


async def test_unit_converter_tool(connect):
    async with connect("unit-converter") as (client, server):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["convert"]

        async def convert(value, from_unit, to_unit):
            arguments = {"value": value, "from_unit": from_unit, "to_unit": to_unit}
            return await client.call_tool("convert", arguments)

        assert (await convert(3, "ft", "in")).structured_content == {"result": pytest.approx(36)}
        assert (await convert(3, "ft", "g")).is_error
        invalid = await convert(3, "cubit", "m")
        assert invalid.is_error
        assert "from_unit" in invalid.content[0].text

        server.expect_calls("convert", ok=1, tool_error=1, invalid_arguments=1)
        for histogram in ["duration_seconds", "input_tokens", "output_tokens"]:
            assert server.metric(f"mcp_tool_{histogram}_sum", tool="convert") > 0


async def test_unit_converter_resource_and_prompt(connect):
    async with connect("unit-converter") as (client, _):
        [resource] = (await client.list_resources()).resources
        assert resource.uri == "units://all"
        [units] = (await client.read_resource(resource.uri)).contents
        assert "km" in units.text

        [prompt] = (await client.list_prompts()).prompts
        assert [argument.name for argument in prompt.arguments] == ["recipe"]
        [message] = (await client.get_prompt("recipe_to_metric", {"recipe": "8 oz rice"})).messages
        assert "8 oz rice" in message.content.text


async def test_notes(connect, mode):
    async with connect("notes") as (client, server):
        assert client.instructions
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools.keys() == {"add_note", "search_notes"}
        assert tools["search_notes"].annotations.read_only_hint

        note = {"title": "Café", "body": "Opens at eight"}
        assert (await client.call_tool("add_note", note)).structured_content == {"id": 1, **note}
        found = await client.call_tool("search_notes", {"query": "eight"})
        assert found.structured_content == {"result": [{"id": 1, **note}]}
        server.expect_calls("add_note", ok=1)
        server.expect_calls("search_notes", ok=1)

        [template] = (await client.list_resource_templates()).resource_templates
        assert template.uri_template == "notes://{note_id}"
        [read] = (await client.read_resource("notes://1")).contents
        assert read.text == "# Café\n\nOpens at eight"
        with pytest.raises(MCPError) as missing:
            await client.read_resource("notes://2")
        assert missing.value.code == (-32002 if mode == "legacy" else -32602)
