"""What begins on one replica goes on at the other."""

import itertools
import json
import re
import time

import pytest

from replicas.clients import Roaming
from support import FOREVER_MS, LEGACY, MODERN, wait_for
from support.servers import HTTP
from support.wire import answer

WATCHED = "test://watched-resource"
# A NOTIFY carries under 8,000 bytes.
LONG_URI = f"test://template/{'x' * 12_000}/data"
UPDATED = "notifications/resources/updated"


def test_a_session_with_its_log_level_and_its_end(start):
    one, other = start("everything").ready(), start("everything").ready()
    client = Roaming(one, LEGACY)

    def lines_logged_by(replica):
        client.received.clear()
        assert client.at(replica).text("test_tool_with_logging") == "logged"
        return sum(it.get("method") == "notifications/message" for it in client.received)

    # The first change is read from the store, and the second reaches a replica that has it.
    client.request("logging/setLevel", level="error")
    assert lines_logged_by(other) == 0
    client.at(other).request("logging/setLevel", level="info")
    wait_for(lambda: lines_logged_by(one) == 3, "the new level")

    assert client.at(other).send_raw("DELETE").status_code == 200
    assert client.ping().status_code == 404
    wait_for(lambda: client.at(one).ping().status_code == 404, "the session to end everywhere")
    assert client.at(start("everything").ready()).ping().status_code == 404


def test_a_session_hears_of_changes_wherever_it_subscribed(pair):
    one, other = pair("everything")
    client = Roaming(one, LEGACY)
    client.request("resources/subscribe", uri=WATCHED)
    client.at(other).link.listen()
    client.at(one).request("resources/subscribe", uri=LONG_URI)
    client.request("resources/unsubscribe", uri=WATCHED)
    # Letters keep their order, so the last shows that the first was not passed on.
    for uri in [WATCHED, LONG_URI]:
        client.call("test_trigger_resource_update", uri=uri)
    client.call("test_trigger_tool_change")
    client.heard("notifications/tools/list_changed")
    client.heard(UPDATED)
    assert [it["params"]["uri"] for it in client.received if it.get("method") == UPDATED] == [
        LONG_URI
    ]


def test_a_listen_stream_hears_of_changes_elsewhere(pair):
    one, other = pair("everything")
    listener, changer = Roaming(one), Roaming(other)
    wanted = {"promptsListChanged": True, "resourceSubscriptions": [WATCHED, LONG_URI]}
    listener.exchange(listener.compose("subscriptions/listen", notifications=wanted))
    changer.call("test_trigger_prompt_change")
    listener.heard("notifications/prompts/list_changed")
    for uri in [WATCHED, LONG_URI]:
        changer.call("test_trigger_resource_update", uri=uri)
        listener.until(lambda it, uri=uri: it.get("params", {}).get("uri") == uri)


def first_round(client, tool):
    """Gives the parameters of the second."""
    asked = client.exchange(client.compose("tools/call", name=tool, arguments={}))["result"]
    answers = {key: answer(question) for key, question in asked["inputRequests"].items()}
    return {"name": tool, "inputResponses": answers, "requestState": asked["requestState"]}


def test_a_sealed_state_outlives_its_replica(pair):
    one, other = pair("everything")
    client = Roaming(one)
    again = first_round(client, "test_input_required_result_request_state")
    one.kill()
    done = client.at(other).exchange(client.compose("tools/call", arguments={}, **again))
    assert done["result"]["content"][0]["text"] == "state-ok: true"


def test_an_answer_reaches_a_parked_call_unless_its_replica_is_gone(pair):
    one, other = pair("workbench")
    client = Roaming(one)
    again = first_round(client, "confirm")
    done = client.at(other).exchange(client.compose("tools/call", arguments={}, **again))
    assert done["result"]["structuredContent"] == {"result": 1}
    one.expect_calls("confirm", ok=1)
    other.expect_calls("confirm", ok=0)

    again = first_round(client.at(one), "confirm")
    one.shut_down()
    assert "error" in client.at(other).exchange(client.compose("tools/call", arguments={}, **again))


def test_a_sessions_answer_and_cancel_reach_their_calls(pair):
    one, other = pair("workbench")
    client = Roaming(one, LEGACY)
    call = client.compose("tools/call", name="confirm", arguments={})
    question = client.exchange(call)
    client.at(other).link.send({"jsonrpc": "2.0", "id": question["id"], "result": answer(question)})
    assert client.response_to(call)["result"]["structuredContent"] == {"result": 1}

    call = client.compose("tools/call", name="sleep", arguments={"ms": FOREVER_MS})
    client.at(one).link.send(call)
    one.expect_in_flight("sleep", 1)
    client.at(other).notify("notifications/cancelled", requestId=call["id"])
    one.expect_calls("sleep", cancelled=1)


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_a_task_is_answered_and_cancelled_from_elsewhere(pair, revision):
    one, other = pair("everything")
    client = Roaming(one, revision)

    def submit(name, **arguments):
        if revision == MODERN:
            return client.submit(name, **arguments)
        created = client.request("tools/call", name=name, arguments=arguments, task={})
        return created["result"]["task"]["taskId"]

    asking, endless = submit("confirm_delete", filename="a"), submit("slow_compute", seconds=3600)
    waiting = client.at(other).task(asking, {"input_required"})
    if revision == MODERN:
        answers = {key: answer(question) for key, question in waiting["inputRequests"].items()}
        client.request("tasks/update", taskId=asking, inputResponses=answers)
        result = client.task(asking)["result"]
    else:
        result = client.request("tasks/result", taskId=asking)["result"]
    assert result["content"][0]["text"] == "Deleted a"

    client.request("tasks/cancel", taskId=endless)
    one.expect_calls("slow_compute", cancelled=1)
    assert client.at(one).task(endless)["status"] == "cancelled"


def test_a_stream_is_resumed_elsewhere(pair):
    one, other = pair("everything")
    client = Roaming(one, LEGACY)
    call = client.compose("tools/call", name="test_reconnection", arguments={})
    broken = client.send_raw("POST", call).text
    assert "resumed" not in broken
    last = {"Last-Event-ID": re.findall(r"^id: ?(.+)$", broken, re.MULTILINE)[-1]}
    rest = HTTP.get(other.url, headers=client.link.headers | last).text
    (response,) = map(json.loads, re.findall(r"^data: ?({.+)$", rest, re.MULTILINE))
    assert (response["id"], response["result"]["content"][0]["text"]) == (call["id"], "resumed")


def stream_moved(client, source, target):
    """Opens the session's stream at one replica, and resumes it at another."""
    with HTTP.stream("GET", source.url, headers=client.link.headers) as first:
        last = next(line[3:].strip() for line in first.iter_lines() if line.startswith("id:"))
    return HTTP.stream("GET", target.url, headers=client.link.headers | {"Last-Event-ID": last})


def test_a_slow_reader_of_a_stream_from_elsewhere_is_not_buffered_for_without_limit(pair):
    one, other = pair("everything", "--client-timeout", "1h")
    client = Roaming(one, LEGACY)
    client.request("resources/subscribe", uri=LONG_URI)
    with stream_moved(client, one, other) as resumed:
        # 24 MB, of which sockets hold about 5, in bursts too small to be merged for a quick reader.
        bursts, times = 400, 5
        for _ in range(bursts):
            client.call("test_trigger_resource_update", uri=LONG_URI, times=times)
        client.call("test_trigger_tool_change")
        lines = itertools.takewhile(lambda it: "list_changed" not in it, resumed.iter_lines())
        assert 0 < sum(UPDATED in line for line in lines) < bursts * times / 2
        assert not resumed.is_closed, "the stream ended before its last notification"


def test_a_stream_from_elsewhere_ends_if_its_replica_was_taken_for_dead(pair, database):
    one, other = pair("everything")
    client = Roaming(one, LEGACY)
    with stream_moved(client, one, other) as resumed:
        with other.stalled():
            now = "extract(epoch FROM now()) * 1e3"
            lapsed = f"SELECT 1 FROM callboard_members WHERE lease_ends < {now}"
            wait_for(lambda: database.sql(lapsed), "the lease to run out")
            client.call("test_trigger_tool_change")
            ends = """SELECT 1 FROM callboard_mail WHERE body LIKE '%"End"%'"""
            wait_for(lambda: database.sql(ends), "the holder to give up")
        assert b"list_changed" not in resumed.read()
    # Nothing is lost, since the holder has kept it.
    with HTTP.stream("GET", other.url, headers=resumed.request.headers) as again:
        assert any("list_changed" in line for line in again.iter_lines())


def test_kept_output_is_read_elsewhere(pair):
    one, other = pair("workbench", "--token-budget", "400")
    client, text = Roaming(one), "".join(f"line {number}\n" for number in range(500))
    page, read = client.call("echo", text=text)["result"]["content"], ""
    while more := re.search(r"with ({.*})", page[-1]["text"]):
        read += page[0]["text"]
        page = client.at(other).call("read_output", **json.loads(more[1]))["result"]["content"]
    assert read
    assert read + page[0]["text"] == text


def test_a_dead_replicas_tasks_are_taken_over(pair, database, record_property):
    one, other = pair("workbench")
    client = Roaming(one)
    resumable = client.submit("observe_task", text="resumed", ms=FOREVER_MS)
    once = client.submit("job_once", steps=1, step_ms=FOREVER_MS)
    checkpoints = "SELECT task FROM callboard_task_parts WHERE part = 'checkpoint'"
    wait_for(lambda: database.sql(checkpoints) == resumable, "a checkpoint")
    one.kill()
    killed = time.monotonic()
    assert client.at(other).task(resumable)["result"]["content"][0]["text"] == "resumed"
    record_property("takeover_seconds", taken := round(time.monotonic() - killed, 1))
    print(f"taken over in {taken} s")
    assert client.task(once)["error"]["code"] == -31003


def test_a_queued_task_goes_to_a_replica_with_room_and_the_tool(start, database):
    full = start("workbench", "--max-tasks", "1").ready()
    client = Roaming(full)
    client.submit("job_once", steps=1, step_ms=FOREVER_MS)
    foreign, known = (client.submit("job", steps=1, step_ms=0) for _ in range(2))
    # As if a replica of another version had queued it.
    database.sql(f"UPDATE callboard_tasks SET tool = 'newer' WHERE id = '{foreign}'")
    free = start("workbench").ready()
    assert client.task(known)["status"] == "completed"
    free.expect_calls("job", ok=1)
    assert database.sql(f"SELECT fence FROM callboard_tasks WHERE id = '{foreign}'") == "0"

    database.sql(f"UPDATE callboard_tasks SET tool = 'job_blocking' WHERE id = '{foreign}'")
    assert client.task(foreign)["status"] == "completed"
    free.expect_calls("job_blocking", ok=1)
