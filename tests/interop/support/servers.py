"""A server under test, and its metrics."""

import os
import re
import subprocess

import httpx2

from support import BINARIES, PATIENCE, wait_for
from support.processes import reap

ANY_PORT = "127.0.0.1:0"
HTTP = httpx2.Client(
    timeout=PATIENCE, trust_env=False, limits=httpx2.Limits(max_keepalive_connections=0)
)


class Server:
    """Over HTTP this runs the process. On stdio the client does, from `command`, `env`, `log`."""

    def __init__(self, name, transport, flags, folder):
        self.transport, self.folder = transport, folder
        self.command = [str(BINARIES / name), "--admin", ANY_PORT, *flags]
        self.trailing = []  # Words that must come after every flag.
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "XDG_STATE_HOME": str(folder / "state"),
            "INDEXER_ROOT": str(folder),
            "NOTES_DB": str(folder / "notes.sqlite3"),
        }
        self._log_path = folder / "stderr"
        self._process = None

    def __enter__(self):
        self.log = self._log_path.open("a")
        if self.transport == "http":
            self._process = subprocess.Popen(
                [*self.command, "--http", ANY_PORT, *self.trailing],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stderr=self.log,
            )
        return self

    def __exit__(self, *_):
        self.log.close()
        try:
            if self._process:
                self.shut_down()
        finally:
            print(self._log_path.read_text())  # pytest shows it if the test failed.

    def shut_down(self):
        """Ends an HTTP server, which must exit cleanly."""
        self._process.terminate()
        assert reap(self._process) == 0

    def wait_until_ready(self):
        wait_for(lambda: HTTP.get(self.admin_url + "readyz").is_success, "readiness")

    @property
    def url(self):
        return self._logged_address("MCP")

    @property
    def admin_url(self):
        return self._logged_address("metrics").removesuffix("metrics")

    @property
    def console_link(self):
        return self._logged_address("the console")

    def _logged_address(self, what):
        def find():
            return re.findall(rf"serving {what} at (\S+)\s", self._log_path.read_text())

        # The last one, as a stdio client may first start a process only to probe it.
        return wait_for(find, f"the address of {what}")[-1]

    def metric(self, name, **labels):
        """The sum of the series of this name that have these labels."""
        text = HTTP.get(self._logged_address("metrics")).raise_for_status().text
        series = re.findall(rf"^{name}(?:{{(.*)}})? (\S+)$", text, re.MULTILINE)
        assert series, f"there is no metric {name}"
        wanted = {f'{label}="{value}"' for label, value in labels.items()}
        return sum(float(value) for found, value in series if wanted <= set(found.split(",")))

    def expect_metric(self, value, name, **labels):
        wait_for(lambda: self.metric(name, **labels) == value, f"{name} {labels} to be {value}")

    def expect_calls(self, tool, **outcomes):
        for outcome, count in outcomes.items():
            self.expect_metric(count, "mcp_tool_calls_total", tool=tool, outcome=outcome)

    def expect_in_flight(self, tool, count):
        self.expect_metric(count, "mcp_tool_in_flight", tool=tool)
