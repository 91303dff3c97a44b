"""Child processes that end with their test."""

import json
import queue
import subprocess
import threading

from support import PATIENCE


def reap(process):
    """Waits for a process that was asked to end, and returns its exit code."""
    try:
        return process.wait(PATIENCE)
    finally:
        process.kill()


class JsonLines:
    """A child that reads and writes one JSON value a line, and exits when its input ends."""

    def __init__(self, command, env, log):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=log)
        self.lines = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.put(line)
        self.lines.put(None)

    def send(self, message):
        """Sends bytes as they are, and anything else as JSON."""
        self.process.stdin.write(encode(message) + b"\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.lines.get(timeout=PATIENCE)
        assert line is not None, "the process closed its output"
        return json.loads(line)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.stdin.close()
        code = reap(self.process)
        assert failure or code == 0


def encode(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()
