"""A real Prometheus scrapes the workbench with the files in `dashboards/`."""

import json
import math
import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlsplit

import pytest

from support import CHECKOUT, LEGACY, MODERN, wait_for, wire
from support.load import WITH_TASKS, mixed_round, start_task
from support.processes import reap
from support.servers import ANY_PORT, HTTP, Server

DASHBOARDS = CHECKOUT / "dashboards"
DASHBOARD = json.loads((DASHBOARDS / "grafana.json").read_text())
ALERTS = (DASHBOARDS / "alerts.yml").read_text()
QUERIES = {
    f"{panel['title']} ({panel['id']}{target['refId']})": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
# Long enough to hold the whole test, however slowly it runs.
RANGES = {"__rate_interval": "10m", "__range": "10m"}


def promtool(*arguments, text=None):
    run = subprocess.run(
        ["promtool", *arguments],
        input=text,
        cwd=DASHBOARDS,
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout + run.stderr


@contextmanager
def scraping(server, folder):
    """Gives the API of a Prometheus whose config differs only in its target and its pace."""
    config = (DASHBOARDS / "prometheus.yml").read_text()
    config = config.replace("127.0.0.1:9464", urlsplit(server.admin_url).netloc)
    (folder / "prometheus.yml").write_text(config.replace("15s", "2s"))
    shutil.copy(DASHBOARDS / "alerts.yml", folder)
    log_path = folder / "log"
    with log_path.open("w") as log:
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address={ANY_PORT}")
        process = subprocess.Popen(command, cwd=folder, stderr=log)
    try:
        wait_for(lambda: "Server is ready" in log_path.read_text(), "Prometheus to start")
        address = re.search(r'"Listening on".* address=(\S+)', log_path.read_text())[1]

        def api(path, **params):
            reply = HTTP.get(f"http://{address}/api/v1/{path}", params=params).json()
            assert reply["status"] == "success", (params, reply)
            return reply["data"]

        yield api
    finally:
        process.terminate()
        reap(process)
        print(log_path.read_text())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server("workbench", "http", [], tmp_path_factory.mktemp("workbench")) as server:
        yield server


@pytest.fixture(scope="module")
def prometheus(server, tmp_path_factory):
    """Has scraped the server before and after a mixed load."""
    with (
        scraping(server, tmp_path_factory.mktemp("prometheus")) as api,
        wire.connect(server, MODERN, WITH_TASKS) as client,
        wire.connect(server, LEGACY) as legacy,
    ):

        def wait_until_scraped(query):
            wait_for(lambda: api("query", query=query)["result"], f"a scrape with {query}")

        def provokes(tool, arguments, metric):
            return client.call(tool, **arguments) and server.metric(metric)

        wait_until_scraped("up == 1")
        task = start_task(client)
        for _ in range(3):
            mixed_round(client)
            legacy.call("block", ms=5)
        # On a busy machine, these two can time out before they have begun to misbehave.
        for tool, arguments, metric in [
            ("isolated", {"how": "abort"}, "callboard_actor_failures_total"),
            ("hang", {}, "callboard_stuck_threads"),
        ]:
            wait_for(partial(provokes, tool, arguments, metric), metric)
        wait_until_scraped("callboard_stuck_threads > 0")
        yield api
        client.request("tasks/cancel", taskId=task)


def expand(query, variables):
    return re.sub(r"\$(\w+)", lambda found: (RANGES | variables)[found[1]], query)


def choices(prometheus):
    """What each of the dashboard's variables offers, when those before it are set to All."""
    found = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            series = expand(series, {name: "|".join(values) for name, values in found.items()})
            found[variable["name"]] = prometheus(f"label/{label}/values", **{"match[]": series})
    return found


def test_the_config_is_valid():
    promtool("check", "config", "prometheus.yml")


def test_each_alert_passes_a_test_of_its_own():
    tests = (DASHBOARDS / "alerts.test.yml").read_text()
    assert set(re.findall(r"alert: (\w+)", ALERTS)) == set(re.findall(r"alertname: (\w+)", tests))
    promtool("test", "rules", "alerts.test.yml")


@pytest.mark.usefixtures("prometheus")
def test_promtool_finds_no_fault_in_the_metrics(server):
    text = HTTP.get(server.admin_url + "metrics").raise_for_status().text
    assert "mcp_tool_duration_seconds_bucket" in text
    assert promtool("check", "metrics", text=text) == ""


def test_the_variables_offer_what_was_scraped(prometheus, server):
    offered = choices(prometheus)
    assert offered["job"] == ["callboard"]
    assert offered["instance"] == [urlsplit(server.admin_url).netloc]
    assert {"convert", "job"} < set(offered["tool"])


def test_every_dashboard_query_returns_data(prometheus):
    variables = {name: "|".join(values) for name, values in choices(prometheus).items()}
    assert len(QUERIES) > 40
    for name, target in QUERIES.items():
        query = expand(target["expr"], variables)

        def with_numbers(query=query):
            found = prometheus("query", query=query)["result"]
            return [it["metric"] for it in found if math.isfinite(float(it["value"][1]))]

        legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        for labels in wait_for(with_numbers, f"data for {name}: {query}"):
            assert legend <= set(labels), name


def test_the_tool_variable_narrows_the_queries(prometheus):
    variables = {"job": "callboard", "instance": ".+", "tool": "echo"}
    tools = {
        series["metric"].get("tool")
        for target in QUERIES.values()
        for series in prometheus("query", query=expand(target["expr"], variables))["result"]
    }
    assert tools == {"echo", None}


def test_the_alerts_watch_series_that_exist(prometheus):
    def evaluated():
        rules = [rule for group in prometheus("rules")["groups"] for rule in group["rules"]]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    rules = wait_for(evaluated, "the rules to be evaluated")
    assert [rule["health"] for rule in rules] == ["ok"] * ALERTS.count("- alert:")
    queries = " ".join(rule["query"] for rule in rules)
    selectors = set(re.findall(r"\b(?:up\b|(?:callboard|mcp|process)_\w+)(?:{.*?})?", queries))
    absent = {it for it in selectors if not prometheus("series", **{"match[]": it})}
    assert not absent


def test_a_stuck_thread_raises_its_alert(prometheus):
    def stuck():
        alerts = [alert["labels"] for alert in prometheus("alerts")["alerts"]]
        return [it["tool"] for it in alerts if it["alertname"] == "CallboardToolStuck"]

    assert wait_for(stuck, "the alert to be pending") == ["hang"]
