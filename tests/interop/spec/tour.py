"""Uses everything that a server lists."""

import os

from support import MODERN, REVISIONS

SERVERS = ["unit-converter", "notes", "indexer", "workbench", "everything"]

# Each revision on each transport that it has.
LINKS = [("stdio", revision) for revision in REVISIONS]
LINKS += [("http", revision) for revision in REVISIONS[1:]]

CONVERSION = {"value": 1.5, "from_unit": "m", "to_unit": "ft"}
FULL_SHAPES = {"tags": ["a"], "range": {"low": -1, "high": 1}, "extra": {"any": [None]}}
TRIP = {"log": os.devnull, "ms": 2, "asks": True}

# The calls to make of a tool, where made-up values for its required arguments will not do.
# A tool that ends the process or never returns gets none.
CALLS = {
    "convert": [CONVERSION],
    "convert_blocking": [CONVERSION],
    "search_notes": [{"query": "text"}],
    "flaky": [{"failures": 0, "log": os.devnull}],
    "trip": [TRIP],
    "trip_blocking": [TRIP],
    "trip_isolated": [TRIP],
    "shapes": [{"count": 1, "label": "bare"}, {"count": 1, "label": "full", **FULL_SHAPES}],
    "test_custom_headers": [{"region": "north"}],
    "json_schema_2020_12_tool": [{"email": "ada@example.com"}],
    "test_reconnection": [],  # The conformance suite resumes it.
    "spawn_tree": [],
    "admin_only": [],  # An anonymous caller is refused before it runs.
    "job_poison": [],
    "job_tidy": [],
    "failing_job": [],  # It can only be a task. See test_tasks.py.
    "isolated_spin": [],
}


def listed(wire, method, member):
    page = wire.request(method)["result"]
    yield from page[member]
    while "nextCursor" in page:
        page = wire.request(method, cursor=page["nextCursor"])["result"]
        yield from page[member]


def call_every_tool(wire):
    """Each tool's definition with each response, hearing its progress and logs."""
    meta = {"progressToken": "tour"}
    if wire.revision == MODERN:
        meta["io.modelcontextprotocol/logLevel"] = "debug"
    else:
        assert "result" in wire.request("logging/setLevel", level="debug")
    # By name, so that a note is added before the search.
    for tool in sorted(listed(wire, "tools/list", "tools"), key=lambda tool: tool["name"]):
        name, schema = tool["name"], tool["inputSchema"]
        for arguments in CALLS[name] if name in CALLS else [made_up(schema)]:
            yield tool, wire.request("tools/call", name=name, arguments=arguments, _meta=meta)


def made_up(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: made_up(schema["properties"][name]) for name in schema.get("required", [])}
    return {"string": "text", "integer": 2, "number": 1.5, "boolean": True}[schema["type"]]


def read_every_resource(wire):
    for resource in listed(wire, "resources/list", "resources"):
        yield wire.request("resources/read", uri=resource["uri"])
    for template in listed(wire, "resources/templates/list", "resourceTemplates"):
        before, rest = template["uriTemplate"].split("{")
        variable, after = rest.split("}")
        yield wire.request("resources/read", uri=f"{before}1{after}")
        yield complete(wire, {"type": "ref/resource", "uri": template["uriTemplate"]}, variable)


def get_every_prompt(wire):
    for prompt in listed(wire, "prompts/list", "prompts"):
        arguments = {each["name"]: "test://text" for each in prompt.get("arguments", [])}
        yield wire.request("prompts/get", name=prompt["name"], arguments=arguments)
        for argument in arguments:
            yield complete(wire, {"type": "ref/prompt", "name": prompt["name"]}, argument)


def complete(wire, reference, name):
    return wire.request("completion/complete", ref=reference, argument={"name": name, "value": ""})
