"""What `callboard read` and `callboard call` write to a pipe and to a terminal."""

import base64
import os
import pty
import re
import select
import subprocess
import termios

import pytest

from support import BINARIES, MODERN, PATIENCE, wire

CALLBOARD = BINARIES / "callboard"


@pytest.mark.parametrize("flags", [[], ["--legacy"]])
def test_read_writes_text_and_exact_bytes(serve, transport, flags):
    def read(uri):
        by_url = transport == "http"
        words = [server.url, uri] if by_url else [uri, "--", BINARIES / "everything"]
        command = [CALLBOARD, "read", *flags, *words]
        return subprocess.check_output(command, env=server.env, timeout=PATIENCE)

    server = serve("everything", "http")
    with wire.connect(server, MODERN) as client:
        (note,), (picture,) = [
            client.request("resources/read", uri=uri)["result"]["contents"]
            for uri in ["test://static-text", "test://static-binary"]
        ]
    assert read(note["uri"]).decode() == note["text"] + "\n"
    assert read(picture["uri"]) == base64.b64decode(picture["blob"])


@pytest.mark.parametrize("flags", [[], ["--legacy"]])
def test_call_draws_a_progress_bar_on_a_terminal(serve, flags):
    # A legacy call outlives its client, and would hold up the shutdown.
    server = serve("workbench", "http", "--drain-timeout", "100ms")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    # It counts for longer than the test waits, so the bar cannot be missed.
    command = [CALLBOARD, "call", *flags, server.url, "count", "to=1000", "step_ms=100"]
    process = subprocess.Popen(command, env={"TERM": "xterm"}, stderr=terminal)
    try:
        shown = b""
        while len(set(re.findall(r"░\S* (\d+)%".encode(), shown))) < 2:
            assert select.select([screen], [], [], PATIENCE)[0], f"no moving bar in {shown}"
            shown += os.read(screen, 4096)
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(terminal)


def test_call_draws_nothing_on_a_pipe(serve):
    command = [CALLBOARD, "call", serve("workbench", "http").url, "count", "to=3", "step_ms=50"]
    done = subprocess.run(
        command, check=True, env={"TERM": "xterm"}, capture_output=True, timeout=PATIENCE
    )
    assert done.stderr == b""
    assert done.stdout == b"done\n"
