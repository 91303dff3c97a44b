"""DBOS on its default SQLite file. `POST /flow/run` takes a number of steps."""

import argparse
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dbos import DBOS


@DBOS.step()
def step(number):
    return number


@DBOS.workflow()
def flow(steps):
    return sum(step(number) for number in range(steps))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        steps = int(self.rfile.read(int(self.headers["Content-Length"])))
        body = str(flow(steps)).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--http", required=True)
    host, port = parser.parse_args().http.split(":")
    database = f"sqlite:///{os.environ['XDG_STATE_HOME']}/dbos.sqlite"
    DBOS(config={"name": "flow", "system_database_url": database, "log_level": "ERROR"})
    DBOS.launch()
    Server((host, int(port)), Handler).serve_forever()
