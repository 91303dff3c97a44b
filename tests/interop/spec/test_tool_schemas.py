"""Derived schemas are ones that every host takes, and results keep to them."""

import json

import pytest
from jsonschema import Draft202012Validator

from spec import tour
from support import LEGACY, MODERN

pytestmark = [
    pytest.mark.parametrize("name", tour.SERVERS),
    pytest.mark.parametrize("transport", ["stdio"]),
    pytest.mark.parametrize("revision", ["2025-06-18", LEGACY, MODERN]),
]

HAND_WRITTEN = {"json_schema_2020_12_tool"}
UNIONS = {"anyOf", "oneOf", "allOf"}
STANDARD_FORMATS = {
    *["date-time", "date", "time", "duration", "email", "idn-email", "hostname", "idn-hostname"],
    *["ipv4", "ipv6", "uri", "uri-reference", "iri", "iri-reference", "uri-template", "uuid"],
    *["json-pointer", "relative-json-pointer", "regex"],
}


def test_structured_content_fits_the_output_schema(connect, name):
    checked = 0
    for tool, response in tour.call_every_tool(connect(name)):
        if "outputSchema" in tool and not (result := response["result"]).get("isError"):
            Draft202012Validator(tool["outputSchema"]).validate(result["structuredContent"])
            checked += 1
    assert checked


def test_derived_schemas_are_portable(connect, name):
    listing = connect(name).request("tools/list")["result"]
    assert listing["tools"]
    assert "nextCursor" not in listing, "some hosts read only the first page"
    assert [
        f"{tool['name']}.{side}{problem}"
        for tool in listing["tools"]
        for side in tool.keys() & {"inputSchema", "outputSchema"}
        if tool["name"] not in HAND_WRITTEN
        for problem in problems(tool[side], is_input=side == "inputSchema")
    ] == []
    assert all(len(tool["name"]) <= 64 for tool in listing["tools"])


def problems(root, is_input):
    Draft202012Validator.check_schema(root)
    if root.get("type") != "object" or "properties" not in root or UNIONS & root.keys():
        yield ": the root is not a plain object with properties"
    if len(json.dumps(root, separators=(",", ":")).encode()) > 5000:
        yield ": over 5,000 bytes"
    for path, schema in subschemas(root, ""):
        if not isinstance(schema, dict) or not schema:
            yield f"{path}: is a bare {json.dumps(schema)}"
            continue
        # An output's list may hold any JSON, which no finite schema can spell out.
        if not schema.keys() & {"type", *UNIONS} and (is_input or not path.endswith("[]")):
            yield f"{path}: no type information"
        # No type in these servers is recursive, and none has a title of its own.
        for keyword in schema.keys() & {"$ref", "$defs", "$schema", "nullable", "title"}:
            yield f"{path}: has {keyword}"
        kind = schema.get("type")
        kinds = kind if isinstance(kind, list) else [kind]
        if "array" in kinds and "items" not in schema:
            yield f"{path}: an array without items"
        if schema.get("format", "uri") not in STANDARD_FORMATS:
            yield f"{path}: the format {schema['format']} is not standard"
        if is_input and (isinstance(kind, list) or kind == "null"):
            yield f"{path}: an input has the type {kind}"


def subschemas(schema, path):
    yield path, schema
    if isinstance(schema, dict):
        for name, member in schema.get("properties", {}).items():
            yield from subschemas(member, f"{path}.{name}")
        for keyword in schema.keys() & {"prefixItems", *UNIONS}:
            for index, member in enumerate(schema[keyword]):
                yield from subschemas(member, f"{path}.{keyword}[{index}]")
        if "items" in schema:
            yield from subschemas(schema["items"], f"{path}[]")
