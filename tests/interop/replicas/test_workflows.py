"""Workflows across replicas, and during an upgrade from store format 1."""

from concurrent.futures import ThreadPoolExecutor

from replicas.clients import Roaming
from support import CHECKOUT, FOREVER_MS, wait_for
from support.servers import HTTP

TOKEN = "open-sesame"
STORE = CHECKOUT / "crates/callboard-store/src"


def operate(replica, verb, path):
    url = f"{replica.admin_url}api/tasks{path}"
    response = HTTP.request(verb, url, headers={"Authorization": f"Bearer {TOKEN}"})
    assert response.status_code == 200, response.text
    return response.json()


def test_calls_that_race_on_two_replicas_make_one_task_for_each_key(pair, database):
    clients = [Roaming(replica) for replica in pair("workbench") * 2]
    with ThreadPoolExecutor(len(clients)) as pool:
        for key in "abcdefghij":
            racing = [pool.submit(it.submit, "once", key=key, ms=0) for it in clients]
            assert len({it.result() for it in racing}) == 1
    assert database.sql("SELECT count(*) FROM callboard_tasks") == "10"
    assert clients[0].call("once", key="a", ms=1)["result"]["isError"]


def test_a_task_that_failed_at_one_replica_is_found_and_retried_at_the_other(pair, tmp_path):
    one, other = pair("workbench", "--admin-token", TOKEN)
    client, log = Roaming(one), tmp_path / "steps"
    task = client.submit("flaky", failures=3, log=str(log))
    assert "hunter2" not in str(client.task(task))

    assert [it["id"] for it in operate(other, "GET", "?status=failed")["tasks"]] == [task]
    assert "hunter2" in operate(other, "GET", f"/{task}")["cause"]
    retry = operate(other, "POST", f"/{task}/retry")["id"]
    assert client.task(retry)["status"] == "completed"
    assert log.read_text().split() == ["first"] + ["second"] * 4


def test_no_task_waits_as_a_row_while_a_replica_of_format_1_is_left(start, database):
    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    database.sql((STORE / "format-1.sql").read_text().replace("{serial}", serial))
    database.sql("CREATE TABLE callboard_format AS SELECT 1::bigint AS version")
    replica = start("workbench", "--deployment", "kept").ready()
    deployment = database.sql("SELECT deployment FROM callboard_members")
    # As format 1 writes a lease.
    database.sql(
        "INSERT INTO callboard_members (id, deployment, lease_ends)"
        f" VALUES ('old', '{deployment}', 9000000000000)"
    )
    client = Roaming(replica)
    stages = "SELECT string_agg(stage, ' ' ORDER BY created) FROM callboard_tasks"

    early = client.submit("nap", ms=FOREVER_MS)
    client.task(client.submit("nap", ms=700))
    assert database.sql(stages) == "running finished"

    database.sql("DELETE FROM callboard_members WHERE id = 'old'")
    client.submit("nap", ms=FOREVER_MS)
    wait_for(lambda: database.sql(stages) == "running finished waiting", "a task to wait")
    client.request("tasks/cancel", taskId=early)
