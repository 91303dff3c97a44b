"""The examples answer as the Python SDK's servers did in the recordings, compared by meaning."""

import json
import re

import pytest

from support import LEGACY, MODERN, SHARED
from support.processes import JsonLines

WORDS = "<in our own words>"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize("example", ["unit-converter", "notes"])
def test_replay(serve, subtests, example, revision):
    lines = (SHARED / "python-sdk" / f"wire-{example}.jsonl").read_text().splitlines()
    cases = [case for case in map(json.loads, lines) if case["case"].startswith(revision)]
    recorded = {case["case"].split("/")[1]: case["response"] for case in cases}
    assert len(recorded) == len(cases) > 20

    server = serve(example, "stdio")
    with JsonLines(server.command, server.env, server.log) as process:
        for name, case in zip(recorded, cases, strict=True):
            process.send(request := case["request"])
            if "id" in request:
                response = process.receive()
                with subtests.test(name):
                    assert response["id"] == request["id"]
                    assert meaning(response) == expectation(name, recorded, request, revision)
                    check_words(request, response, recorded[name])


def expectation(name, recorded, request, revision):
    """The recording's meaning, except where the protocol or the design says otherwise."""
    if name.startswith("missing_resource") or name == "resource_bad_id":
        return {"error": -32602 if revision == MODERN else -32002, "uri": request["params"]["uri"]}
    if name == "unknown_tool":
        return {"error": -32602, "uri": None}
    if name in ("float_overflow", "bool_for_number"):
        return meaning(recorded["tool_error"])
    if name == "null_for_optional":  # The same search, with the argument left out.
        return meaning(recorded["extra_argument"])
    return meaning(recorded[name])


def meaning(response):
    if error := response.get("error"):
        data = error.get("data")
        return {"error": error["code"], "uri": data.get("uri") if isinstance(data, dict) else None}
    result = plain(response["result"], {})
    for identity in filter(
        None, [result.get("serverInfo"), result.get("_meta", {}).get(SERVER_INFO)]
    ):
        del identity["version"]
    if "capabilities" in result:  # Ours can always change, log and complete.
        result["capabilities"] = result["capabilities"].keys() & {"tools", "resources", "prompts"}
    for message in result.get("messages", []):
        message["content"]["text"] = WORDS
    if "content" in result:
        result.setdefault("isError", False)
        result["content"] = WORDS if result["isError"] else content_value(result)
    return result


def plain(value, definitions):
    """Without wording, references or generated titles."""
    if isinstance(value, list):
        return [plain(item, definitions) for item in value]
    if not isinstance(value, dict):
        return value
    definitions = value.get("$defs", definitions)
    if "$ref" in value:
        return plain(definitions[value["$ref"].split("/")[-1]], definitions)
    dropped = {"$defs", "title"} if "properties" in value else set()
    return {
        key: WORDS if key in ("description", "instructions") else plain(member, definitions)
        for key, member in value.items()
        if key not in dropped
    }


def content_value(result):
    """The Python SDK gives a block to each item of a list, and we give one to the whole list."""
    values = [json.loads(block["text"]) for block in result["content"]]
    is_list = isinstance(result["structuredContent"].get("result"), list)
    return [values] if is_list and not isinstance(values[0], list) else values


def check_words(request, response, recorded):
    """What our own wording must still say."""
    result = response.get("result", {})
    if "messages" in result:
        for argument in request["params"]["arguments"].values():
            assert argument in result["messages"][0]["content"]["text"]
    if "content" in result:
        [block] = result["content"]
        if result.get("isError"):
            theirs = recorded["result"]["content"][0]["text"]
            for bad_argument in re.findall(r"^(\w+)\n  ", theirs, re.MULTILINE):
                assert bad_argument in block["text"]
