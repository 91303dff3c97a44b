"""Restarts and kills while clients keep calling through the balancer."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from json import JSONDecodeError

import httpx2
import pytest

from replicas.clients import Roaming, is_retryable
from support import FOREVER_MS, LEGACY, MODERN, wait_for

MOST_ROUNDS = 3_000


@contextmanager
def load(*jobs):
    """Repeats each job on a thread. Gives a way to wait until all have had more rounds."""
    stop, rounds = threading.Event(), [0] * len(jobs)

    def repeat(index):
        while rounds[index] < MOST_ROUNDS and not stop.wait(0.02):
            jobs[index]()
            rounds[index] += 1

    def go_on():
        goals = [done + 2 for done in rounds]

        def is_reached():
            for thread in threads:
                assert not thread.done(), thread.result()
            return all(done >= goal for done, goal in zip(rounds, goals, strict=True))

        wait_for(is_reached, "more calls")

    with ThreadPoolExecutor(len(jobs)) as pool:
        threads = [pool.submit(repeat, index) for index in range(len(jobs))]
        try:
            go_on()
            yield go_on
            go_on()
        finally:
            stop.set()
    for thread in threads:
        thread.result()


def test_a_rolling_restart_fails_no_call(pair, start, balance):
    command = ["workbench", "--shutdown-delay", "300ms", "--drain-timeout", "50s"]
    replicas = pair(*command)
    balancer, tasks = balance(replicas), []

    def caller(revision, ms):
        client = Roaming(balancer, revision)

        def call():
            assert client.text("sleep", ms=ms) == "done"

        return call

    def submitter(tool):
        client = Roaming(balancer)
        return lambda: tasks.append(client.submit(tool, steps=2, step_ms=100))

    callers = [caller(revision, ms) for revision in [MODERN, LEGACY] for ms in [0, 0, 400]]
    with load(*callers, submitter("job"), submitter("job_once")) as go_on:
        for old in replicas:
            old.shut_down()
            go_on()
            new = start(*command, port=old.port).ready()
            go_on()
            assert new.metric("mcp_tool_calls_total", tool="sleep", outcome="ok") > 0
    client = Roaming(balancer)
    assert {client.task(task)["status"] for task in tasks} == {"completed"}


@pytest.mark.parametrize("victim", ["replica", "database"])
def test_a_crash_loses_no_acknowledged_task(pair, balance, postgres, database, victim):
    # So few places that some tasks are queued.
    replicas = pair("workbench", "--max-tasks", "16")
    balancer, acknowledged = balance(replicas), []
    long = Roaming(replicas[0]).submit("job", steps=1, step_ms=FOREVER_MS)

    def submitter():
        client = Roaming(balancer)

        def submit():
            # A request that dies with its replica gets nginx's own page, or is cut off.
            cut_off = [JSONDecodeError, httpx2.TransportError] if victim == "replica" else []
            with suppress(*cut_off):
                response = client.call("job", steps=3, step_ms=100)
                if not is_retryable(response):
                    acknowledged.append(response["result"]["taskId"])

        return submit

    with load(submitter(), submitter()) as go_on:
        if victim == "replica":
            replicas[0].kill()
        else:
            postgres.stop()
            go_on()
            postgres.start()
        before = len(acknowledged)
        wait_for(lambda: len(acknowledged) > before + 4, "tasks to be taken again")
    client = Roaming(balancer)
    assert {client.task(task)["status"] for task in acknowledged} == {"completed"}
    state = f"SELECT stage, attempts > 1 FROM callboard_tasks WHERE id = '{long}'"
    expected = "running|t" if victim == "replica" else "running|"
    wait_for(lambda: database.sql(state).startswith(expected), "the long task to be running")
