"""Calls that give each of the workbench's metrics something to show."""

from support import FOREVER_MS
from support.wire import PREFIX

WITH_TASKS = {"extensions": {PREFIX + "tasks": {}}}


def start_call(client, tool, **arguments):
    """Sends a call that reports progress, and gives a way to wait for its response."""
    meta = {"progressToken": tool}
    request = client.compose("tools/call", name=tool, arguments=arguments, _meta=meta)
    client.link.send(request)
    return lambda: client.until(lambda it: it.get("id") == request["id"] and "method" not in it)


def start_task(client, tool="job", steps=10, step_ms=FOREVER_MS):
    """For a client that has `WITH_TASKS`."""
    return client.call(tool, steps=steps, step_ms=step_ms)["result"]["taskId"]


def mixed_round(client):
    """Calls that succeed, and calls that fail in each common way."""
    for value in range(3):
        client.call("convert", value=value, from_unit="km", to_unit="mi")
    client.call("convert_blocking", value=1, from_unit="km", to_unit="kg")
    client.call("echo", text="word " * 200)
    client.call("echo", wrong=1)
    client.call("rows", count=300)
    client.call("sleep", ms=20)
    client.call("crash", how="panic")
    client.call("rationed")
    start_task(client, steps=2, step_ms=0)
