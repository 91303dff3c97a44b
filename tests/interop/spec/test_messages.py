"""Each kind of message fits its definition in the revision's schema, with no member to spare."""

import pytest

from spec import tour
from spec.definitions import spec
from spec.messages import assert_valid
from support import LEGACY, MODERN

pytestmark = pytest.mark.parametrize(("transport", "revision"), tour.LINKS)

WATCHED = "test://watched-resource"
GIVEN_NO_REAL_HANDLE = {"wait_for_task", "cancel_task"}

NOT_ON_THE_TOUR = {
    # These are in test_endings.py.
    "CancelledNotification",
    "SubscriptionsListenResult",
    # No server here adds or removes a resource.
    "ResourceListChangedNotification",
    # The server sends none of these.
    "ElicitationCompleteNotification",
    "PingRequest",
}


def use_everything(wire):
    """Returns the names of the tools that failed."""
    calls = list(tour.call_every_tool(wire))
    assert all("result" in response for response in tour.read_every_resource(wire))
    list(tour.get_every_prompt(wire))
    return {tool["name"] for tool, response in calls if response["result"].get("isError")}


def listen(wire, transport):
    if wire.revision == MODERN:
        lists = {f"{kind}ListChanged": True for kind in ["tools", "prompts", "resources"]}
        wanted = {"resourceSubscriptions": [WATCHED], **lists}
        return wire.exchange(wire.compose("subscriptions/listen", notifications=wanted))
    if transport == "http":
        wire.link.listen()
    return wire.request("resources/subscribe", uri=WATCHED)


@pytest.mark.parametrize("name", ["unit-converter", "notes", "indexer", "workbench"])
def test_other_servers(connect, name):
    wire = connect(name)
    use_everything(wire)
    assert_valid(wire)


def test_every_kind_of_message(connect, transport, revision):
    wire = connect("everything", "--page-size", "3")
    listen(wire, transport)
    failed = use_everything(wire)
    if revision >= LEGACY:  # Older clients cannot be asked some of the questions.
        assert failed == {"test_error_handling", "protocol_error_job", *GIVEN_NO_REAL_HANDLE}
    for change in ["tools/list_changed", "prompts/list_changed", "resources/updated"]:
        wire.until(lambda message, change=change: message.get("method", "").endswith(change))
    if revision != MODERN:
        assert wire.request("resources/unsubscribe", uri=WATCHED)["result"] == {}
        assert wire.request("ping")["result"] == {}

    seen = assert_valid(wire)
    unions = ["ServerResult", "ServerNotification", "ServerRequest", "InputRequest"]
    kinds = set().union(*map(spec(revision).members_of, unions)) - NOT_ON_THE_TOUR
    if revision == MODERN:
        kinds.remove("Result")  # No modern method has an empty result.
    assert {kind for kind in kinds - seen if "Task" not in kind} == set()  # See test_tasks.py.


def test_all_progress_comes_before_the_result(connect):
    wire = connect("workbench")
    count = {"name": "count", "arguments": {"to": 3, "step_ms": 0}}
    wire.request("tools/call", **count, _meta={"progressToken": 7})
    assert [message["params"]["progress"] for message in wire.received[1:-1]] == [1, 2, 3]
    assert_valid(wire)


def test_errors(connect, revision):
    wire = connect("everything", capabilities={})

    def code(response):
        return response["error"]["code"]

    assert code(wire.exchange(b"{not json")) == -32700
    assert code(wire.exchange(b'{"jsonrpc":"2.0","id":"a","method":7}')) == -32600
    assert code(wire.request("no/such/method")) == -32601
    assert code(wire.call("no_such_tool")) == -32602
    assert code(wire.request("prompts/get", name="test_prompt_with_arguments")) == -32602
    assert code(wire.request("tools/list", cursor="made up")) == -32602
    missing = wire.request("resources/read", uri="test://missing")
    assert code(missing) == (-32602 if revision == MODERN else -32002)
    wire.call("test_sampling", prompt=[])
    unable = wire.call("test_missing_capability")
    if revision == MODERN:
        assert code(unable) == -32021
    assert_valid(wire)


def test_batches(connect, revision):
    wire = connect("workbench")
    batch = [
        wire.compose("tools/call", name="echo", arguments={"text": "one"}),
        wire.compose("tools/list"),
        wire.compose("no/such/method"),
    ]
    response = wire.exchange(batch)
    if revision == "2025-03-26":
        assert sorted(each["id"] for each in response) == [each["id"] for each in batch]
    else:
        assert response["error"]["code"] == -32600
    assert_valid(wire)
