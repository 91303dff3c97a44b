"""PostgreSQL, nginx and replicas, each in a folder and on a loopback port of its own."""

import itertools
import os
import random
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from support import CHECKOUT, wait_for
from support.processes import reap
from support.servers import HTTP, Server

PASSWORD = "not-for-the-log"
# Below the ports that the system gives out, so that nothing takes one during a restart.
PORTS = itertools.count(random.randrange(15_000, 30_000))


def free_port():
    for port in PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def status_of(url):
    with suppress(httpx2.TransportError):
        return HTTP.get(url).status_code


def from_the_manual(language):
    page = (CHECKOUT / "docs/deployment.md").read_text()
    return re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]


class Postgres:
    def __init__(self, folder):
        versions = Path("/usr/lib/postgresql").iterdir()
        self.programs = max(versions, key=lambda it: float(it.name)) / "bin"
        self.folder, self.port, self.is_up = folder, free_port(), False
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            subprocess.run(["chown", self.user, folder], check=True)
        self._run("initdb", "-D", "data", "-U", "mcp", "-A", "trust", "-E", "UTF8", "-N")

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        options = {"cwd": self.folder, "user": self.user, "env": {"LC_ALL": "C"}, "text": True}
        return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout

    def start(self):
        if not self.is_up:
            options = f"-h 127.0.0.1 -p {self.port} -k '' -F"
            self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)
            self.is_up = True

    def stop(self, mode="immediate"):
        if self.is_up:
            self._run("pg_ctl", "stop", "-D", "data", "-m", mode)
            self.is_up = False

    def url(self, schema):
        server = f"postgres://mcp:{PASSWORD}@127.0.0.1:{self.port}"
        return f"{server}/postgres?options=-csearch_path%3D{schema}"

    def sql(self, schema, sql):
        return self._run("psql", "-XAtc", sql, self.url(schema)).strip()

    @contextmanager
    def locked(self, schema):
        """Meanwhile the database takes statements, and answers none."""
        command = [self.programs / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url(schema)]
        tables = "callboard_tasks, callboard_records, callboard_members"
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as psql:
            print(f"BEGIN; LOCK {tables}; SELECT 'locked';", file=psql.stdin, flush=True)
            assert psql.stdout.readline() == "locked\n"
            yield


class Replica(Server):
    """A server on a port that is known beforehand, so that another can take its place."""

    def __init__(self, name, flags, folder, store, port):
        super().__init__(name, "http", flags, folder)
        self.port = port
        self.env |= {"CALLBOARD_STORE": store, "CALLBOARD_DRAIN_TIMEOUT": "100ms"}

    def __enter__(self):
        self.log = self._log_path.open("a")
        command = [*self.command, "--http", f"127.0.0.1:{self.port}"]
        self._process = subprocess.Popen(
            command, env=self.env, stdin=subprocess.DEVNULL, stderr=self.log
        )
        return self

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def probe(self, path):
        return status_of(f"http://127.0.0.1:{self.port}/{path}")

    def ready(self):
        wait_for(lambda: self.probe("readyz") == 200, "a replica to be ready")
        return self

    def logged(self):
        return self._log_path.read_text()

    @contextmanager
    def stalled(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def kill(self):
        self._process.kill()
        reap(self._process)
        self._process = None


class Balancer:
    transport = "http"

    def __init__(self, folder):
        self.plain, self.secure, self.certificate = free_port(), free_port(), folder / "cert.pem"
        self.url = f"http://127.0.0.1:{self.plain}/mcp"


@contextmanager
def nginx(folder, replicas):
    """Runs the manual's configuration, which here takes plain HTTP too."""
    balancer = Balancer(folder)
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mcp"
    certify += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    site = from_the_manual("nginx")
    for shown, ours in {
        "10.0.0.1:8000": f"127.0.0.1:{replicas[0].port}",
        "10.0.0.2:8000": f"127.0.0.1:{replicas[1].port}",
        "443 ssl": f"127.0.0.1:{balancer.secure} ssl; listen 127.0.0.1:{balancer.plain}",
        "/etc/ssl/mcp": str(folder),
    }.items():
        assert shown in site
        site = site.replace(shown, ours)
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    main = "daemon off; master_process off; pid pid; error_log stderr; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths} {site} }}")
    process = subprocess.Popen(
        ["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    )
    try:
        wait_for(lambda: status_of(balancer.url.replace("/mcp", "/readyz")) == 200, "nginx")
        yield balancer
    finally:
        process.terminate()
        reap(process)
