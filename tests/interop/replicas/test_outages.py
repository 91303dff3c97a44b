"""While the database is down, and once it is back."""

from replicas.clients import Roaming, is_retryable
from support import LEGACY, wait_for

WATCHED = "test://watched-resource"


def test_what_needs_no_database_goes_on_and_the_rest_recovers(pair, postgres):
    one, other = pair("everything")
    modern, session, listener = Roaming(one), Roaming(one, LEGACY), Roaming(other)
    wanted = {"resourceSubscriptions": [WATCHED]}
    listener.exchange(listener.compose("subscriptions/listen", notifications=wanted))
    task = modern.submit("slow_compute", seconds=1, label="late")
    opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
    opening["params"] = session.requests[1]["params"]
    postgres.stop()

    for replica in [one, other]:
        assert replica.probe("readyz") == 200
        assert modern.at(replica).text("greet", name="Ada") == "Hello, Ada!"
        assert is_retryable(modern.call("slow_compute"))
        assert is_retryable(modern.request("tasks/get", taskId=task))
    assert session.text("greet", name="Ada") == "Hello, Ada!"
    assert session.text("test_trigger_resource_update") == "updated"
    refusals = [session.send_raw("POST", opening), session.send_raw("DELETE")]
    for refused in [*refusals, session.at(other).ping()]:
        assert (refused.status_code, is_retryable(refused.json())) == (503, True)
        assert "Retry-After" in refused.headers
    one.expect_in_flight("slow_compute", 0)

    postgres.start()
    wait_for(lambda: session.ping().status_code == 200, "the session to be found")
    assert modern.at(other).task(task)["result"]["content"][0]["text"] == "Finished late"
    assert listener.heard("notifications/resources/updated")["params"]["uri"] == WATCHED
    assert Roaming(one, LEGACY).at(other).text("greet", name="Bob") == "Hello, Bob!"


def test_a_change_to_a_session_in_an_outage_is_stored_afterwards(start, postgres, database):
    session = Roaming(start("everything").ready(), LEGACY)
    postgres.stop()
    assert session.request("logging/setLevel", level="emergency")["result"] == {}
    postgres.start()

    def is_stored():
        assert session.ping().status_code == 200
        return database.sql("SELECT 1 FROM callboard_records WHERE body LIKE '%emergency%'")

    wait_for(is_stored, "the new level to be stored")


def test_a_database_that_hangs_past_the_leases_holds_up_no_call_and_ends_no_task(pair, database):
    one, other = pair("everything")
    modern, session = Roaming(one), Roaming(one, LEGACY)
    task = modern.submit("confirm_delete", filename="a")
    (question,) = modern.task(task, {"input_required"})["inputRequests"]
    with database.locked():
        # If each waited for the store to give up, the test would run out of time.
        for client in [modern, session] * 40:
            assert client.text("greet", name="Ada") == "Hello, Ada!"
        assert is_retryable(modern.request("tasks/get", taskId=task))

    live = (
        "SELECT count(*) FROM callboard_members WHERE lease_ends > extract(epoch FROM now()) * 1e3"
    )
    wait_for(lambda: database.sql(live) == "2", "the leases to be renewed")
    yes = {"action": "accept", "content": {"confirm": True}}
    modern.at(other).request("tasks/update", taskId=task, inputResponses={question: yes})
    assert modern.task(task)["result"]["content"][0]["text"] == "Deleted a"


def test_a_busy_replica_writes_again_after_its_database_was_read_only(start, database):
    replica = start("everything").ready()
    client = Roaming(replica)
    earlier = client.submit("slow_compute", seconds=0)
    client.task(earlier)
    setting = "default_transaction_read_only"
    database.sql(f"ALTER DATABASE postgres SET {setting} = on")
    try:
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        database.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        wait_for(lambda: "result" in client.request("tasks/get", taskId=earlier), "a read to work")
        assert is_retryable(client.call("slow_compute"))
    finally:
        database.sql(f"SET TRANSACTION READ WRITE; ALTER DATABASE postgres RESET {setting}")

    wait_for(lambda: not is_retryable(client.call("slow_compute")), "a task to be accepted")
    assert client.task(client.submit("slow_compute"))["status"] == "completed"
    assert Roaming(replica, LEGACY).text("greet", name="Ada") == "Hello, Ada!"


def test_a_replica_is_not_ready_until_its_database_is(start, postgres):
    postgres.stop()
    replica = start("everything")
    wait_for(lambda: "waits for the store" in replica.logged(), "a first try")
    assert (replica.probe("healthz"), replica.probe("readyz")) == (200, 503)
    postgres.start()
    client = Roaming(replica.ready())
    assert client.task(client.submit("slow_compute"))["status"] == "completed"


def test_a_replica_that_waits_for_its_database_can_be_stopped(start, postgres):
    postgres.stop()
    replica = start("everything")
    wait_for(lambda: "waits for the store" in replica.logged(), "a first try")
    replica.shut_down()
