import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import PATIENCE


# Not for the session: Playwright's event loop would be in the way of other suites' async tests.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "there is no chromium on the PATH"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A page that must throw nothing, and break no rule of its security policy."""
    with browser.new_context(viewport={"width": 1366, "height": 900}, has_touch=True) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        assert faults == []


@pytest.fixture
def server(serve):
    """A workbench that does not wait for the calls that a test leaves running."""
    return serve("workbench", "http", "--drain-timeout", "0s")
