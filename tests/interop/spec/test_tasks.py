"""The messages of both forms of task fit their schemas."""

import pytest

from spec.definitions import spec
from spec.messages import assert_valid
from support import LEGACY, MODERN, wait_for
from support.wire import ALL_CAPABILITIES, PREFIX, answer

WITH_TASKS = ALL_CAPABILITIES | {"extensions": {PREFIX + "tasks": {}}}
FINAL = {"completed", "failed", "cancelled"}

# One call for each way in which a task can go. The last is cancelled.
CALLS = {
    "confirm_delete": {"filename": "a"},
    "failing_job": {},
    "protocol_error_job": {},
    "slow_compute": {"seconds": 3600},
}

RESULTS = {
    "tools/call": "CreateTaskResult",
    "tasks/get": "GetTaskResult",
    "tasks/update": "UpdateTaskResult",
    "tasks/cancel": "CancelTaskResult",
}
OTHER_PARTS = [
    "TaskStatusNotification",
    "TaskSubscriptionAcknowledgedNotifications",
    "CallToolResult",
    "DiscoverResult",
]


def wait_for_status(wire, task, statuses):
    def look():
        found = wire.request("tasks/get", taskId=task)["result"]
        return found["status"] in statuses and found

    return wait_for(look, f"a task to be one of {statuses}")


@pytest.mark.parametrize("revision", [LEGACY])
def test_core_tasks(connect, transport):
    wire = connect("everything")
    if transport == "http":
        wire.link.listen()
    created = [wire.request("tools/call", name=it, arguments=CALLS[it], task={}) for it in CALLS]
    asking, *_, slow = tasks = [response["result"]["task"]["taskId"] for response in created]
    wait_for_status(wire, asking, {"input_required"})
    wire.request("tasks/cancel", taskId=slow)
    outcomes = [wire.request("tasks/result", taskId=task) for task in tasks]
    assert ["result" in outcome for outcome in outcomes] == [True, True, False, False]
    statuses = [wait_for_status(wire, task, FINAL)["status"] for task in tasks]
    assert statuses == ["completed", "failed", "failed", "cancelled"]
    wire.until(lambda message: message.get("method") == "notifications/tasks/status")
    wire.request("tasks/list")

    kinds = {"CreateTaskResult", "GetTaskResult", "CancelTaskResult", "TaskStatusNotification"}
    kinds |= {"ElicitRequest", "CallToolResult"}
    assert kinds | ({"ListTasksResult"} if transport == "stdio" else set()) <= assert_valid(wire)


@pytest.mark.parametrize("revision", [MODERN])
def test_the_extension(connect):
    wire = connect("everything", capabilities=WITH_TASKS)
    asking, *_, slow = tasks = [
        wire.call(name, **arguments)["result"]["taskId"] for name, arguments in CALLS.items()
    ]
    listen = wire.compose("subscriptions/listen", notifications={"taskIds": tasks})
    acknowledged = wire.exchange(listen)["params"]["notifications"]
    assert sorted(acknowledged["taskIds"]) == sorted(tasks)
    wait_for_status(wire, slow, {"working"})
    questions = wait_for_status(wire, asking, {"input_required"})["inputRequests"]
    answers = {key: answer(question) for key, question in questions.items()}
    wire.request("tasks/update", taskId=asking, inputResponses=answers)
    wire.request("tasks/cancel", taskId=slow)
    for task, status in zip(tasks, ["completed", "completed", "failed", "cancelled"], strict=True):
        assert wait_for_status(wire, task, FINAL)["status"] == status
        pushed = {"taskId": task, "status": status}.items()
        wire.until(lambda message, pushed=pushed: pushed <= message.get("params", {}).items())

    parts = [part for message in wire.received for part in extension_parts(wire, message)]
    assert [
        f"{name}: {problem}"
        for schema, value, name in parts
        for problem in spec(schema).problems(value, name)
    ] == []
    assert {name for *_, name in parts} == {*RESULTS.values(), *OTHER_PARTS}


def extension_parts(wire, message):
    """Each part of a message, with the schema and the definition that it must fit."""
    body = message.get("result") or message["params"]
    if "result" in body:
        yield MODERN, body["result"], "CallToolResult"
    if message.get("method") == "notifications/tasks":
        yield "tasks-extension", message, "TaskStatusNotification"
    elif "method" in message:
        yield "tasks-extension", body["notifications"], "TaskSubscriptionAcknowledgedNotifications"
    elif name := RESULTS.get(wire.requests[message["id"]]["method"]):
        yield "tasks-extension", body, name
    else:
        yield MODERN, body, "DiscoverResult"
