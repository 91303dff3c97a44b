"""The messages that refuse, withdraw or end something fit the schemas too."""

import pytest

from spec import tour
from spec.messages import assert_valid
from support import FOREVER_MS, MODERN, wire

LEGACY_LINKS = [link for link in tour.LINKS if link[1] != MODERN]


def shut_down(server, client):
    if server.transport == "http":
        server.shut_down()
    else:
        client.link.process.terminate()


def is_cancellation(message):
    return message.get("method") == "notifications/cancelled"


@pytest.mark.parametrize(("transport", "revision"), LEGACY_LINKS)
def test_a_cancelled_call_withdraws_its_question(connect, transport):
    client = connect("everything")
    if transport == "http":
        client.link.listen()  # The call's own stream ends with the call.
    call = client.compose("tools/call", name="test_sampling", arguments={"prompt": "Well?"})
    question = client.exchange(call)
    client.notify("notifications/cancelled", requestId=call["id"])
    assert client.until(is_cancellation)["params"]["requestId"] == question["id"]
    assert_valid(client)


@pytest.mark.parametrize("revision", [MODERN])
def test_shutdown_ends_a_listen_request(serve, transport, revision):
    server = serve("everything", transport)
    with wire.connect(server, revision) as client:
        listen = client.compose("subscriptions/listen", notifications={"toolsListChanged": True})
        client.exchange(listen)
        shut_down(server, client)
        client.until(lambda message: message.get("id") == listen["id"])
        if transport == "stdio":
            assert client.until(is_cancellation)["params"]["requestId"] == listen["id"]
    assert "SubscriptionsListenResult" in assert_valid(client)


@pytest.mark.parametrize(("transport", "revision"), tour.LINKS)
def test_overload_and_shutdown(serve, transport, revision):
    limits = ["--max-concurrency", "1", "--max-queue", "0", "--drain-timeout", "1ms"]
    server = serve("workbench", transport, *limits)
    with wire.connect(server, revision) as client:
        sleep = client.compose("tools/call", name="sleep", arguments={"ms": FOREVER_MS})
        client.link.send(sleep)
        server.expect_in_flight("sleep", 1)
        assert "error" in client.call("echo", text="one too many")
        shut_down(server, client)
        assert "error" in client.until(lambda message: message.get("id") == sleep["id"])
    assert_valid(client)


@pytest.mark.parametrize("revision", [MODERN])
def test_an_unsupported_version(connect, transport):
    client = connect("everything")
    if transport == "http":
        client.link.headers["MCP-Protocol-Version"] = "2099-01-01"
    refusal = client.request("tools/list", _meta={wire.PREFIX + "protocolVersion": "2099-01-01"})
    assert refusal["error"]["code"] == -32022
    assert_valid(client)


@pytest.mark.parametrize(("transport", "revision"), [x for x in tour.LINKS if x[0] == "http"])
def test_refused_headers(connect, revision):
    client = connect("everything")
    usual = client.link.headers
    wrong = {"Origin": "https://example.com", "Accept": "image/png", "MCP-Protocol-Version": "1"}
    wrong["Mcp-Method" if revision == MODERN else "Mcp-Session-Id"] = "other"
    for name, value in wrong.items():
        client.link.headers = usual | {name: value}
        assert "error" in client.exchange(client.compose("tools/list")), name
    assert_valid(client)
