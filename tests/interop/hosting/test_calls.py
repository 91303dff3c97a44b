"""What passes between a client and a hosted process in a call, and the settings that bound it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from support import LEGACY, MODERN, wait_for, wire
from support.hosted import COMMANDS, text
from support.servers import Server

KEYS = {
    "ada": "ada-0123456789abcdef",
    "ada again": "ada-fedcba9876543210",
    "bob": "bob-0123456789abcdef",
}


@pytest.fixture
def keys(tmp_path):
    path = tmp_path / "keys"
    path.write_text(f"{KEYS['ada']} ada admin\n{KEYS['ada again']} ada\n{KEYS['bob']} bob\n")
    return str(path)


def sign_in(server, revision, who):
    link = wire.HttpLink(server.url, revision)
    link.headers["Authorization"] = f"Bearer {KEYS[who]}"
    return wire.Wire(link, revision, {})


def call(server, tool, **arguments):
    with wire.connect(server, MODERN) as client:
        return client.call(tool, **arguments)


@contextmanager
def cancelled_afterwards(server, revision, tool, **arguments):
    """A legacy client cancels with a notification, and a modern one by hanging up."""
    with wire.connect(server, revision) as client:
        request = client.compose("tools/call", name=tool, arguments=arguments)
        headers = client.link.headers | {"Mcp-Method": "tools/call", "Mcp-Name": tool}
        url = urlsplit(server.url)
        with closing(HTTPConnection(url.netloc)) as connection:
            connection.request("POST", url.path, json.dumps(request), headers)
            yield
            if revision == LEGACY:
                client.notify("notifications/cancelled", requestId=request["id"])


@pytest.mark.parametrize("name", ["current", "legacy"])
def test_a_cancel_reaches_the_process(host, tmp_path, name):
    # With one process throughout, what ends a call cannot be the end of its process.
    with host(name, "--sharing", "shared") as server:
        process = text(call(server, "pid"))
        for revision in [LEGACY, MODERN]:
            (folder := tmp_path / revision).mkdir()
            with cancelled_afterwards(server, revision, "hold", folder=str(folder)):
                wait_for((folder / "started").exists, "the call to start")
                assert not (folder / "cancelled").exists()
            wait_for((folder / "cancelled").exists, "the cancel to arrive")
        server.expect_calls("hold", cancelled=2)
        assert text(call(server, "pid")) == process


@pytest.mark.parametrize("name", ["current", "legacy"])
def test_a_timeout_reaches_the_process(host, tmp_path, name):
    with host(name, "--tool", "hold.timeout=2s") as server:
        process = text(call(server, "pid"))
        assert call(server, "hold", folder=str(tmp_path))["result"]["isError"]
        server.expect_calls("hold", timeout=1)
        wait_for((tmp_path / "cancelled").exists, "the cancel to arrive")
        assert text(call(server, "pid")) == process


@pytest.mark.parametrize(("name", "tool"), [("fixtures", "test_sampling"), ("legacy", "sample")])
def test_sampling_reaches_either_era(host, name, tool):
    with host(name, "--sharing", "shared") as server:
        for revision in [LEGACY, MODERN]:
            with wire.connect(server, revision) as client:
                assert text(client.call(tool, prompt="Is it tea time?")).endswith("Yes")
                assert "Is it tea time?" in json.dumps(client.received[:-1])


@pytest.mark.parametrize(
    ("name", "tool"), [("fixtures", "test_tool_with_logging"), ("legacy", "log")]
)
def test_log_messages_reach_either_era_at_the_level_it_chose(host, name, tool):
    def logged(revision, level):
        with wire.connect(server, revision) as client:
            if revision == LEGACY:
                client.request("logging/setLevel", level=level)
            meta = {wire.PREFIX + "logLevel": level} if revision == MODERN else {}
            assert text(client.request("tools/call", name=tool, arguments={}, _meta=meta))
        lines = [it for it in client.received if it.get("method") == "notifications/message"]
        return [(line["params"]["level"], line["params"]["data"]) for line in lines]

    lines = ["Tool execution started", "Tool processing data", "Tool execution completed"]
    with host(name, "--sharing", "shared") as server:
        for revision in [LEGACY, MODERN]:
            assert logged(revision, "info") == [("info", line) for line in lines]
            assert logged(revision, "error") == []


@pytest.mark.parametrize(("name", "processes"), [("legacy", 2), ("current", 1)])
def test_only_a_legacy_server_has_a_process_for_each_subject(host, keys, name, processes):
    with host(name, "--api-keys", keys) as server:
        seen = {
            who: {text(sign_in(server, era, who).call("pid")) for era in [LEGACY, MODERN]}
            for who in KEYS
        }
    assert seen["ada"] == seen["ada again"]
    assert len(seen["ada"]) == len(seen["bob"]) == 1
    assert len(seen["ada"] | seen["bob"]) == processes


def test_a_pool_spreads_calls_evenly(host, tmp_path):
    folders = [tmp_path / str(number) for number in range(6)]
    with ThreadPoolExecutor(6) as threads, host("legacy", "--shared-processes", "3") as server:
        calls = []
        for folder in folders:
            folder.mkdir()
            calls.append(threads.submit(call, server, "hold", folder=str(folder)))
            wait_for((folder / "started").exists, "the call to start")
        for folder in folders:
            (folder / "released").touch()
        processes = [text(it.result()) for it in calls]
    assert [processes.count(it) for it in set(processes)] == [2, 2, 2]


def test_calls_past_max_concurrency_wait_and_past_max_queue_are_refused(host, tmp_path):
    (second := tmp_path / "second").mkdir()
    (second / "released").touch()
    flags = ["--tool", "hold.max_concurrency=1", "--tool", "hold.max_queue=1"]
    with ThreadPoolExecutor(2) as threads, host("legacy", *flags) as server:
        running = threads.submit(call, server, "hold", folder=str(tmp_path))
        wait_for((tmp_path / "started").exists, "the call to start")
        waiting = threads.submit(call, server, "hold", folder=str(second))
        server.expect_metric(1, "callboard_calls", state="queued")
        assert call(server, "hold", folder=str(second))["error"]["code"] == -31000
        assert text(call(server, "add", a=1)) == "2"
        assert not (second / "started").exists()
        (tmp_path / "released").touch()
        assert text(running.result()) == text(waiting.result())


def test_a_rate_limit_holds_for_its_tool_alone(host):
    with host("fixtures", "--tool", "greet.rate_limit=2/h") as server:
        *allowed, refused = [call(server, "greet", name="Ada") for _ in range(3)]
        assert [text(it) for it in allowed] == ["Hello, Ada!"] * 2
        assert refused["error"]["code"] == -31001
        assert text(call(server, "test_simple_text"))


def test_scopes_guard_a_tool(host, keys):
    def listed(client):
        return {tool["name"] for tool in client.request("tools/list")["result"]["tools"]}

    with host("fixtures", "--api-keys", keys, "--tool", "greet.scopes=admin") as server:
        ada, bob = sign_in(server, MODERN, "ada"), sign_in(server, MODERN, "bob")
        assert listed(ada) - listed(bob) == {"greet"}
        assert text(ada.call("greet", name="Ada")) == "Hello, Ada!"
        error = bob.call("greet", name="Bob")["error"]
        assert (error["code"], error["data"]["requiredScopes"]) == (-31004, ["admin"])


@contextmanager
def host_guarded(folder, flags, **others):
    """The fixtures behind the scope `admin`, beside any other servers."""
    servers = {"guarded": {"command": COMMANDS["fixtures"], "scopes": ["admin"]}, **others}
    (file := folder / "callboard.json").write_text(json.dumps({"servers": servers}))
    server = Server("callboard", "http", flags, folder)
    server.command[1:1] = ["serve", str(file)]
    with server:
        server.wait_until_ready()
        yield server


def test_a_change_is_not_told_under_a_uri_that_is_open_to_all(tmp_path, keys):
    others_uri, own_uri = "demo://resource/dynamic/text/1", "test://watched-resource"
    other = {"command": COMMANDS["everything"]}
    with host_guarded(tmp_path, ["--api-keys", keys], other=other) as server:
        ada = sign_in(server, LEGACY, "ada")
        ada.link.listen()
        for uri in [others_uri, own_uri]:
            assert ada.request("resources/subscribe", uri=uri)["result"] == {}
            assert text(ada.call("guarded_test_trigger_resource_update", uri=uri))
        update = ada.until(lambda it: it.get("method") == "notifications/resources/updated")
        assert update["params"]["uri"] == own_uri


@pytest.mark.parametrize("has_keys", [True, False])
def test_a_servers_scopes_guard_what_it_does_not_list(tmp_path, keys, has_keys):
    with host_guarded(tmp_path, ["--api-keys", keys] * has_keys) as server:
        bob = sign_in(server, LEGACY, "bob")
        for uri in ["test://static-text", "test://unlisted"]:
            assert bob.request("resources/subscribe", uri=uri)["error"]["code"] == -31004
        # Callboard's own words, so the server was not asked.
        error = bob.request("resources/read", uri="test://unlisted")["error"]
        assert "there is no such resource" in error["message"]
        if has_keys:
            ada = sign_in(server, LEGACY, "ada")
            assert ada.request("resources/subscribe", uri="test://unlisted")["result"] == {}


@pytest.mark.parametrize("name", ["current", "legacy"])
def test_a_tool_made_a_task_completes_or_is_cancelled(host, tmp_path, name):
    def start(folder):
        folder.mkdir()
        task = client.call("hold", folder=str(folder))["result"]["taskId"]
        wait_for((folder / "started").exists, "the task to start")
        assert look(task)["status"] == "working"
        return task

    def look(task):
        return client.request("tasks/get", taskId=task)["result"]

    with (
        host(name, "--tool", "hold.task=true") as server,
        wire.connect(server, MODERN, {"extensions": {wire.PREFIX + "tasks": {}}}) as client,
    ):
        kept, dropped = start(tmp_path / "kept"), start(tmp_path / "dropped")
        client.request("tasks/cancel", taskId=dropped)
        wait_for((tmp_path / "dropped/cancelled").exists, "the cancel to arrive")
        wait_for(lambda: look(dropped)["status"] == "cancelled", "the task to be cancelled")
        (tmp_path / "kept/released").touch()
        wait_for(lambda: look(kept)["status"] == "completed", "the task to complete")
        assert text(look(kept)) == text(client.call("pid"))
