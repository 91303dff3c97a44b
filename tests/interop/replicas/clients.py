"""Clients that choose a replica for each request."""

from support import MODERN, wait_for
from support.load import WITH_TASKS
from support.servers import HTTP
from support.wire import ALL_CAPABILITIES, HttpLink, Wire

FINAL = {"completed", "failed", "cancelled"}


class Roaming(Wire):
    def __init__(self, server, revision=MODERN):
        super().__init__(HttpLink(server.url, revision), revision, ALL_CAPABILITIES | WITH_TASKS)

    def at(self, server):
        self.link.url = server.url
        return self

    def text(self, tool, **arguments):
        return self.call(tool, **arguments)["result"]["content"][0]["text"]

    def submit(self, tool, **arguments):
        return self.call(tool, **arguments)["result"]["taskId"]

    def task(self, task, statuses=FINAL):
        """Waits for one of these statuses, through any refusal that may be retried."""

        def look():
            response = self.request("tasks/get", taskId=task)
            if is_retryable(response):
                return None
            assert "result" in response, response
            return response["result"]["status"] in statuses and response["result"]

        return wait_for(look, f"a task to be one of {statuses}")

    def heard(self, method):
        return self.until(lambda message: message.get("method") == method)

    def response_to(self, request):
        return self.until(lambda it: it.get("id") == request["id"] and "method" not in it)

    def send_raw(self, verb, message=None):
        """Gives the HTTP response."""
        return HTTP.request(verb, self.link.url, headers=self.link.headers, json=message)

    def ping(self):
        return self.send_raw("POST", self.compose("ping"))


def is_retryable(response):
    error = response.get("error", {})
    return error.get("code") == -31000 and error["data"]["reason"] == "store_busy"


def total(replicas, metric, **labels):
    return sum(replica.metric(metric, **labels) for replica in replicas)
