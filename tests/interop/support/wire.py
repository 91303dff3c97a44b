"""A client with no SDK, for any revision and transport, that keeps what the server sends."""

import itertools
import json
import queue
import threading
from contextlib import contextmanager

from support import MODERN, PATIENCE
from support.processes import JsonLines, encode
from support.servers import HTTP

PREFIX = "io.modelcontextprotocol/"
ALL_CAPABILITIES = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}


@contextmanager
def connect(server, revision, capabilities=ALL_CAPABILITIES):
    if server.transport == "http":
        yield Wire(HttpLink(server.url, revision), revision, capabilities)
    else:
        with JsonLines(server.command, server.env, server.log) as link:
            yield Wire(link, revision, capabilities)


class Wire:
    def __init__(self, link, revision, capabilities):
        self.link, self.revision, self.capabilities = link, revision, capabilities
        self.received = []
        self.requests = {}
        self._ids = itertools.count(1)
        if revision == MODERN:
            self.request("server/discover")
        else:
            hello = {"capabilities": capabilities, "clientInfo": {"name": "wire", "version": "1"}}
            opened = self.request("initialize", protocolVersion=revision, **hello)
            assert opened["result"]["protocolVersion"] == revision
            self.notify("notifications/initialized")

    def compose(self, method, **params):
        if self.revision == MODERN:
            params["_meta"] = {
                PREFIX + "protocolVersion": MODERN,
                PREFIX + "clientCapabilities": self.capabilities,
                **params.get("_meta", {}),
            }
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        self.requests[request["id"]] = request
        return request

    def notify(self, method, **params):
        self.link.send({"jsonrpc": "2.0", "method": method, "params": params})

    def until(self, wanted):
        """The first message that is `wanted`, which may have come already."""
        for index in itertools.count():
            if index == len(self.received):
                self.received.append(self.link.receive())
            if isinstance(message := self.received[index], dict) and wanted(message):
                return message

    def exchange(self, message):
        """Sends anything, and returns the next thing that comes."""
        self.link.send(message)
        self.received.append(self.link.receive())
        return self.received[-1]

    def request(self, method, **params):
        """Returns the final response, having answered the server's questions on the way."""
        request = self.compose(method, **params)
        response = self.exchange(request)
        while "method" in response or response.get("id") != request["id"]:
            if "method" in response and "id" in response:
                self.link.send({"jsonrpc": "2.0", "id": response["id"], "result": answer(response)})
            self.received.append(response := self.link.receive())

        result = response.get("result", {})
        if result.get("resultType") != "input_required":
            return response
        params["inputResponses"] = {key: answer(q) for key, q in result["inputRequests"].items()}
        if "requestState" in result:
            params["requestState"] = result["requestState"]
        return self.request(method, **params)

    def call(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)


def answer(question):
    if question["method"] == "roots/list":
        return {"roots": [{"uri": "file:///projects/one"}]}
    if question["method"] == "sampling/createMessage":
        return {"role": "assistant", "content": {"type": "text", "text": "Yes"}, "model": "any"}
    form = question["params"].get("requestedSchema")
    if form is None:
        return {"action": "accept"}
    samples = {"string": "Ada", "boolean": True}
    content = {name: samples[form["properties"][name]["type"]] for name in form.get("required", [])}
    return {"action": "accept", "content": content}


class HttpLink:
    """Streamable HTTP, with the messages of every response in one queue."""

    def __init__(self, url, revision):
        self.url, self.revision = url, revision
        self.headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": revision,
        }
        self._texts = queue.SimpleQueue()

    def send(self, message):
        self._open("POST", self._mirrored(message) | self.headers, encode(message))

    def listen(self):
        """Opens a legacy session's stream for unsolicited messages."""
        self._open("GET", self.headers, None)

    def receive(self):
        return json.loads(self._texts.get(timeout=PATIENCE))

    def _mirrored(self, message):
        if self.revision != MODERN or not isinstance(message, dict) or "method" not in message:
            return {}
        params = message["params"]
        headers = {
            "Mcp-Method": message["method"],
            "Mcp-Name": params.get("name") or params.get("uri") or params.get("taskId"),
            "Mcp-Param-Region": params.get("arguments", {}).get("region"),
        }
        return {name: value for name, value in headers.items() if value}

    def _open(self, verb, headers, body):
        request = HTTP.build_request(verb, self.url, headers=headers, content=body)
        response = HTTP.send(request, stream=True)
        if session := response.headers.get("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        if response.headers.get("Content-Type", "").startswith("text/event-stream"):
            threading.Thread(target=self._read_events, args=[response], daemon=True).start()
        elif text := response.read():
            self._texts.put(text)

    def _read_events(self, response):
        for line in response.iter_lines():
            if line.startswith("data:") and line[5:].strip():
                self._texts.put(line[5:])
