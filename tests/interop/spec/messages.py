"""Finds the specific definitions that each message from a server must fit."""

from spec.definitions import spec

# Errors that are defined as whole responses, so that no `code` constant leads to them.
ERROR_RESPONSES = {
    -32020: "HeaderMismatchError",
    -32021: "MissingRequiredClientCapabilityError",
    -32022: "UnsupportedProtocolVersionError",
    -32042: "URLElicitationRequiredError",
}


def assert_valid(wire):
    """Checks all that a client has received, and returns the names of the definitions used."""
    schema = spec(wire.revision)
    parts = [part for message in wire.received for part in _parts(message, wire.requests, schema)]
    problems = [
        f"{' & '.join(names)}: {problem}"
        for value, names in parts
        for problem in schema.problems(value, *names)
    ]
    assert parts
    assert not problems, "\n".join(sorted(set(problems)))
    return {name for _, names in parts for name in names}


def _parts(message, requests, schema):
    def first_defined(*names):
        return next(name for name in names if name in schema.definitions)

    def defining(method):
        names = set(schema.with_constant("method", method)) - {"ClientNotification"}
        assert len(names) == 1, f"this revision has no {method}"
        return names.pop()

    if isinstance(message, list):
        assert "JSONRPCBatchResponse" in schema.definitions, "this revision has no batches"
        for member in message:
            yield from _parts(member, requests, schema)
    elif "method" in message:
        kind = "Request" if "id" in message else "Notification"
        name = defining(message["method"])
        assert name in schema.members_of(f"Server{kind}"), f"a server does not send {name}"
        yield message, [name, f"JSONRPC{kind}"]
    elif "error" in message:
        envelope = first_defined("JSONRPCErrorResponse", "JSONRPCError")
        if envelope == "JSONRPCError":
            # Before 2025-11-25 there is no valid reply to a message whose id was not read.
            message = {"id": 0} | message
        code = message["error"]["code"]
        specific = ERROR_RESPONSES.get(code, envelope)
        # -32022 answers a request that names an unknown revision, whatever its session's is.
        assert specific in schema.definitions or code == -32022, f"this revision has no {code}"
        yield message, [first_defined(specific, envelope)]
        for name in schema.with_constant("code", code):
            yield message["error"], [name]
    else:
        result = message["result"]
        # The envelope knows only the members that all results have.
        common = {key: result[key] for key in result.keys() & {"resultType"}}
        envelope = first_defined("JSONRPCResultResponse", "JSONRPCResponse")
        yield message | {"result": common}, [envelope]
        if result.get("resultType") == "input_required":
            yield result, ["InputRequiredResult"]
            for question in result.get("inputRequests", {}).values():
                yield question, [defining(question["method"])]
        else:
            request = requests[message["id"]]
            name = defining(request["method"]).replace("Request", "Result")
            if "task" in request["params"]:
                name = "CreateTaskResult"
            elif name == "GetTaskPayloadResult":  # It stands for the result of the task's call.
                name = "CallToolResult"
            yield result, [first_defined(name, "Result")]
