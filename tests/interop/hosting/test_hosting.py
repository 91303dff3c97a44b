"""`callboard serve` in front of real servers, and the project that `callboard new` makes."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client, StdioServerParameters

from support import BINARIES, LEGACY, MODERN, wait_for, wire
from support.hosted import COMMANDS, text

SDK_TOUR = (
    [("add", {"a": 2}), ("add", {"a": "x"})],
    "notes://tea",
    ("review", {"code": "x"}),
)
TOURS = {
    "current": SDK_TOUR,
    "legacy": SDK_TOUR,
    "everything": (
        [
            ("get-tiny-image", {}),
            ("get-resource-links", {"count": 2}),
            ("get-structured-content", {"location": "Chicago"}),
            ("get-annotated-message", {"messageType": "error"}),
        ],
        "demo://resource/static/document/features.md",
        ("args-prompt", {"city": "Oslo"}),
    ),
}


async def tour(client, calls, uri, prompt):
    tools = {tool.name: tool.model_dump() for tool in (await client.list_tools()).tools}
    for tool in tools.values():
        del tool["execution"]  # Which tools are tasks is Callboard's to say.
    results = [await client.call_tool(*call) for call in calls]
    return tools, [
        [(result.content, result.structured_content, result.is_error) for result in results],
        (await client.list_resources()).resources,
        (await client.list_resource_templates()).resource_templates,
        (await client.list_prompts()).prompts,
        (await client.read_resource(uri)).contents,
        (await client.get_prompt(*prompt)).messages,
        client.instructions,
    ]


@pytest.mark.anyio
@pytest.mark.parametrize("name", TOURS)
async def test_a_client_sees_through_callboard_what_it_sees_directly(host, name):
    program, *arguments = COMMANDS[name]
    launch = StdioServerParameters(command=program, args=arguments)
    async with Client(launch, mode="legacy") as client:
        direct_tools, direct = await tour(client, *TOURS[name])
    with host(name) as server:
        for options in [{}, {"mode": "legacy"}]:
            async with Client(server.url, **options) as client:
                tools, seen = await tour(client, *TOURS[name])
            # A server may list more tools for Callboard, which can pass on questions.
            assert {name: tools[name] for name in direct_tools} == direct_tools
            assert seen == direct


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_legacy_servers_questions_and_progress_reach_either_era(host, revision):
    with host("legacy") as server, wire.connect(server, revision) as client:
        assert text(client.call("ask")) == "Ada"
        request = client.compose("tools/call", name="count", arguments={})
        request["params"].setdefault("_meta", {})["progressToken"] = "mine"
        report = client.exchange(request)["params"]
        assert (report["progressToken"], report["progress"], report["total"]) == ("mine", 1, 2)
        server.expect_calls("count", ok=1)


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_modern_servers_questions_and_changes_reach_either_era(host, revision):
    with host("fixtures") as server, wire.connect(server, revision) as client:
        assert "Ada" in text(client.call("test_input_required_result_elicitation"))
        before = client.request("tools/list")["result"]["tools"]
        client.call("test_trigger_tool_change")
        wait_for(lambda: client.request("tools/list")["result"]["tools"] != before, "the change")


def test_completion_and_subscriptions_pass_through(host):
    with host("everything") as server, wire.connect(server, LEGACY) as client:
        completion = client.request(
            "completion/complete",
            ref={"type": "ref/prompt", "name": "completable-prompt"},
            argument={"name": "department", "value": "E"},
        )
        assert completion["result"]["completion"]["values"] == ["Engineering"]
        client.link.listen()
        uri = "demo://resource/dynamic/text/1"
        client.request("resources/subscribe", uri=uri)
        client.call("toggle-subscriber-updates")
        update = client.until(lambda it: it.get("method") == "notifications/resources/updated")
        assert update["params"]["uri"] == uri


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_hung_process_fails_only_its_own_calls(host, fault):
    def call(seconds):
        with wire.connect(server, MODERN) as client:
            return client.call("pid", seconds=seconds)

    with (
        host("legacy", "--hang-timeout", "8s") as server,
        wire.connect(server, LEGACY) as bystander,
        ThreadPoolExecutor(8) as threads,
    ):
        victim, other = text(call(0)), text(bystander.call("pid"))
        doomed = [threads.submit(call, 3600) for _ in range(8)]
        server.expect_in_flight("pid", 8)
        os.kill(int(victim), fault)
        assert {text(bystander.call("pid")) for _ in range(20)} == {other}
        assert {future.result()["error"]["code"] for future in doomed} == {-31003}
        successor = text(call(0))
        assert successor != victim
    wait_for(lambda: not any(map(exists, [victim, other, successor])), "every process to end")


def exists(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def test_callers_own_processes_are_capped_and_reaped_when_idle(host):
    with (
        host("legacy", "--max-caller-processes", "1", "--caller-process-idle", "1s") as server,
        wire.connect(server, LEGACY) as first,
        wire.connect(server, LEGACY) as second,
    ):
        request = first.compose("tools/call", name="pid", arguments={"seconds": 3600})
        first.link.send(request)
        server.expect_in_flight("pid", 1)
        assert "max_caller_processes" in second.call("pid")["error"]["message"]
        first.notify("notifications/cancelled", requestId=request["id"])
        server.expect_calls("pid", cancelled=1)
        wait_for(lambda: "result" in second.call("pid"), "room for another caller")


def test_a_new_project_passes_its_test(tmp_path):
    subprocess.run([BINARIES / "callboard", "new", "greeter"], cwd=tmp_path, check=True)
    # The workspace's folder and profile, so that most of what it needs is already built.
    env = os.environ | {"CARGO_TARGET_DIR": str(BINARIES.parent), "CARGO_PROFILE_DEV_DEBUG": "0"}
    output = subprocess.check_output(["cargo", "test"], cwd=tmp_path / "greeter", env=env)
    assert b"1 passed" in output
