"""Headless Chromium uses the console of a real server."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support import FOREVER_MS, LEGACY, MODERN, wait_for, wire
from support.load import WITH_TASKS, start_call, start_task
from support.servers import HTTP

INTERRUPTED = -31003
TOKEN = "open sesame/+="
# The page reads the metrics when this clock has moved on, and works out rates by it.
STOPPED_CLOCK = "performance.now = () => window.clock ?? 0"


def calls(page, name=None):
    return page.locator("#calls li").filter(has=name and page.get_by_text(name, exact=True))


def cell(page, tool, column):
    index = page.locator("#tools thead button").all_text_contents().index(column)
    row = page.locator("#tools tbody tr").filter(has=page.get_by_text(tool, exact=True))
    return row.locator("> *").nth(index)


def start_lingering(client, tag):
    return start_call(client, "act", script={"how": "tidy", "tag": tag})


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_long_call_is_watched_and_cancelled(page, server, revision):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(server.admin_url)
    expect(page.get_by_text("Nothing is running.")).to_be_visible()
    with wire.connect(server, revision) as client:
        response = start_call(client, "count", to=9000, step_ms=100)
        done = calls(page, "count").locator(".done")
        expect(done).to_have_text(re.compile(r"[\d,]+ / 9,000"))
        expect(done).not_to_have_text(done.text_content())
        expect(calls(page).get_by_role("progressbar")).to_have_attribute(
            "aria-valuenow", re.compile(r"\d+")
        )

        page.get_by_role("button", name="Cancel count").click()
        error = response()["error"]
    assert error["code"] == INTERRUPTED
    assert "operator" in error["message"]
    server.expect_calls("count", cancelled=1)
    expect(calls(page).get_by_role("button")).to_have_text("Cancelled")
    page.mouse.move(0, 0)
    expect(calls(page)).to_have_count(0)
    assert all(url.startswith(server.admin_url) for url in asked)


def test_a_task_is_cancelled(page, server):
    with wire.connect(server, MODERN, WITH_TASKS) as client:
        task = start_task(client, steps=9000, step_ms=100)
        page.goto(server.admin_url)
        expect(calls(page, "job")).to_contain_text(re.compile(r"task.* / 9,000", re.DOTALL))
        page.get_by_role("button", name="Cancel job").click()

        def status():
            return client.request("tasks/get", taskId=task)["result"]["status"]

        wait_for(lambda: status() == "cancelled", "the task to be cancelled")
    server.expect_metric(0, "callboard_tasks", tool="job", state="running")


def test_a_tap_cancels_only_once_it_is_confirmed(page, server):
    with wire.connect(server, MODERN) as client:
        response = start_lingering(client, "tapped")
        page.goto(server.admin_url)
        button = page.get_by_role("button", name="Cancel act")
        page.once("dialog", lambda dialog: dialog.dismiss())
        button.tap()
        expect(button).to_have_text("Cancel")
        page.once("dialog", lambda dialog: dialog.accept())
        button.tap()
        assert response()["error"]["code"] == INTERRUPTED


def test_rows_stay_put_under_the_pointer(page, server):
    with wire.connect(server, MODERN) as client:
        gate = server.folder / "gate"
        first = start_call(client, "act", script={"tag": "first", "until": str(gate)})
        server.expect_in_flight("act", 1)
        start_lingering(client, "second")
        page.goto(server.admin_url)
        button = calls(page, "second").get_by_role("button").element_handle()
        button.hover()
        place = button.bounding_box()

        gate.touch()
        assert "result" in first()
        start_lingering(client, "third")
        expect(calls(page).get_by_role("button")).to_have_text(["Ended", "Cancel", "Cancel"])
        assert button.bounding_box() == place

        page.mouse.move(0, 0)
        expect(calls(page).locator(".message")).to_have_text(["second", "third"])
        assert button.bounding_box()["y"] < place["y"]


def test_what_a_client_wrote_stays_text(page, server):
    name, message = "<img src=x onerror=alert(1)>", '"><b id=planted>&amp;</b>'
    with wire.connect(server, MODERN) as client:
        meta = {"progressToken": 1, wire.PREFIX + "clientInfo": {"name": name, "version": "1"}}
        arguments = {"script": {"how": "tidy", "tag": message}}
        client.link.send(client.compose("tools/call", name="act", arguments=arguments, _meta=meta))
        page.goto(server.admin_url)
        expect(calls(page).locator(".client")).to_have_text(name)
        expect(calls(page).locator(".message")).to_have_text(message)
        expect(page.locator("main img, #planted")).to_have_count(0)


def test_tools_and_failures_are_shown_sorted_and_filtered(page, server):
    with wire.connect(server, MODERN) as client:
        client.call("crash", how="panic")
        client.call("rows", count=300)
        server.expect_calls("crash", crash=1)
        page.add_init_script(STOPPED_CLOCK)
        page.goto(server.admin_url)
        # A tool that is idle shows its figures since the start.
        expect(cell(page, "crash", "Errors")).to_have_text("100%")
        expect(cell(page, "crash", "Errors")).to_have_class("faint")
        tokens = server.metric("mcp_tool_output_tokens_sum", tool="rows")
        expect(cell(page, "rows", "Tokens out")).to_have_text(f"{tokens:,.0f}")
        expect(cell(page, "echo", "p99")).to_have_text("\N{EN DASH}")
        for arguments in [{"text": "a"}] * 3 + [{}]:
            client.call("echo", **arguments)
    server.expect_calls("echo", ok=3, invalid_arguments=1)
    page.evaluate("window.clock = 20_000")
    expect(cell(page, "echo", "Calls/s")).to_have_text("0.2")
    expect(cell(page, "echo", "Errors")).to_have_text("25%")
    expect(cell(page, "echo", "p99")).to_have_text(re.compile(r"[\d.]+ [µm]?s"))
    expect(page.locator("#failures .tag")).to_have_text(["invalid arguments", "crash"])
    expect(page.locator("#tree")).to_contain_text("Thread pool")
    assert "hunter2" not in page.content()

    names = page.locator("#tools .name")
    expect(names.first).to_have_text("echo")
    page.get_by_role("button", name="Tokens out").click()
    expect(names.first).to_have_text("rows")
    page.get_by_label("Filter").fill("CRASH")
    expect(names).to_have_text(["crash", "crash_blocking"])
    expect(page.locator("#failures .name")).to_have_text(["crash"])


def test_two_hundred_tools_fit_a_phone_with_the_right_figures(page, server):
    """The metrics and the clock are made up, so that the arithmetic has known answers."""
    scrapes = []

    def metrics(route):
        # An hour of slow failures, and then 100 quick calls for each of a tool's number.
        lines = []
        for number in range(200):
            tool, new = f'tool="tool_{number}"', 100 * number * bool(scrapes)
            lines += [
                f'mcp_tool_calls_total{{{tool},outcome="ok"}} {new * 0.9}',
                f'mcp_tool_calls_total{{{tool},outcome="crash"}} {500 + new * 0.1}',
                f'mcp_tool_duration_seconds_bucket{{{tool},le="0.1"}} 0',
                f'mcp_tool_duration_seconds_bucket{{{tool},le="0.2"}} {new}',
                f'mcp_tool_duration_seconds_bucket{{{tool},le="10"}} {500 + new}',
                f'mcp_tool_duration_seconds_bucket{{{tool},le="+Inf"}} {500 + new}',
                f"mcp_tool_duration_seconds_count{{{tool}}} {500 + new}",
            ]
        scrapes.append(route)
        route.fulfill(body="\n".join(lines))

    page.route("**/metrics", metrics)
    page.add_init_script(STOPPED_CLOCK)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(server.admin_url)
    expect(page.locator("#tools tbody tr")).to_have_count(200)
    page.evaluate("window.clock = 20_000")
    expect(page.locator("#tools .name").first).to_have_text("tool_199")
    for column, text in {
        "Calls/s": "35",
        "Errors": "10%",
        "p50": "150 ms",
        "p99": "199 ms",
    }.items():
        expect(cell(page, "tool_7", column)).to_have_text(text)
    expect(page.locator(".tile b").first).to_have_text("99.5K")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_server_that_goes_away_and_comes_back(page, serve):
    server = serve("workbench", "http", "--drain-timeout", "0s")
    address = server.admin_url
    with wire.connect(server, MODERN) as client:
        client.call("crash", how="error")
    page.goto(address)
    expect(cell(page, "crash", "Errors")).to_have_text("100%")
    server.shut_down()
    expect(page.get_by_role("status")).to_have_text("Unreachable")
    expect(page.get_by_role("alert")).to_contain_text("not answering")

    # A new server is routed to the old address, whose port anyone may have taken by now.
    successor = serve("workbench", "http").admin_url

    def forward(route):
        route.fulfill(body=HTTP.get(route.request.url.replace(address, successor)).text)

    page.route(address + "**", forward)
    expect(page.get_by_role("status")).to_have_text("Ready")
    expect(cell(page, "crash", "Errors")).to_have_text("\N{EN DASH}")
    expect(cell(page, "crash", "Calls/s")).to_have_text("0")
    expect(page.get_by_text("Nothing has failed.")).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")


def test_another_origin_can_neither_read_nor_cancel(page, server):
    with wire.connect(server, MODERN) as client:
        start_lingering(client, "kept")
        [call] = wait_for(
            lambda: HTTP.get(server.admin_url + "api/state").json()["calls"], "a call"
        )
        # The server's own MCP port is another origin on loopback.
        page.goto(f"http://{urlsplit(server.url).netloc}/healthz")
        ids, statuses = {}, {}
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        network.on(
            "Network.requestWillBeSent",
            lambda event: ids.update({event["request"]["url"]: event["requestId"]}),
        )
        # This event has the status even of a response that the page may not see.
        network.on(
            "Network.responseReceivedExtraInfo",
            lambda event: statuses.update({event["requestId"]: event["statusCode"]}),
        )
        attempt = "([url, init]) => fetch(url, init).then((it) => it.text(), () => 'blocked')"
        for path, options, status in [
            ("api/state", {}, 403),
            (f"api/cancel/{call['id']}", {"method": "POST", "mode": "no-cors"}, 403),
            ("metrics", {}, 200),
        ]:
            url = server.admin_url + path
            assert page.evaluate(attempt, [url, options]) == "blocked"

            def answered(url=url):
                page.evaluate("0")  # Events arrive only during a call to Playwright.
                return statuses.get(ids.get(url))

            assert wait_for(answered, f"the response to {path}") == status
        assert server.metric("mcp_tool_in_flight", tool="act") == 1


def test_the_logged_link_brings_the_token_and_leaves_it_out_of_the_address(page, server):
    address, token = server.console_link.split("#token=")
    with page.expect_request("**/api/state*") as asked:
        page.goto(server.console_link)
    assert asked.value.headers["authorization"] == f"Bearer {token}"
    assert page.evaluate("location.href") == address


def test_the_token_is_asked_for_and_kept_out_of_addresses(page, serve):
    server = serve("workbench", "http", "--drain-timeout", "0s", "--admin-token", TOKEN)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with wire.connect(server, MODERN) as client:
        response = start_lingering(client, "guarded")
        page.goto(server.admin_url)
        box = page.get_by_label("Admin token")
        box.fill("wrong \N{SNOWMAN}")
        box.press("Enter")
        expect(page.get_by_text("refused that token")).to_be_visible()
        expect(calls(page)).to_have_count(0)
        box.fill(TOKEN)
        box.press("Enter")
        expect(calls(page, "guarded")).to_be_visible()

        page.reload()
        page.get_by_role("button", name="Cancel act").click()
        assert response()["error"]["code"] == INTERRUPTED
    assert page.evaluate("[Object.values(sessionStorage), localStorage.length]") == [[TOKEN], 0]
    assert not any("sesame" in url for url in asked)


def test_ten_thousand_calls(page, serve):
    server = serve("workbench", "stdio", "--drain-timeout", "0s")
    with wire.connect(server, LEGACY) as client:
        for _ in range(9_999):
            start_call(client, "sleep", ms=FOREVER_MS)
        server.expect_in_flight("sleep", 9_999)
        response = start_lingering(client, "the last")
        page.goto(server.admin_url)
        expect(page.locator("#calls .note")).to_contain_text("10,000 · the oldest 200")
        expect(calls(page, "sleep")).to_have_count(200)
        expect(cell(page, "sleep", "In flight")).to_have_text("9,999")
        expect(page.locator("#tree")).to_contain_text("10,000 executions")

        page.get_by_label("Filter").fill("act")
        page.get_by_role("button", name="Cancel act").click()
        assert response()["error"]["code"] == INTERRUPTED
        expect(page.locator("#calls .note")).to_have_text("0 of 9,999")
