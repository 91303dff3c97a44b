import itertools
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")

from support.servers import Server  # noqa: E402


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


def refuse_skip(report):
    """A skip or an expected failure fails: a missing program must not pass for success."""
    if report.skipped:
        vars(report).pop("wasxfail", None)
        report.outcome, report.longrepr = "failed", f"No test may skip: {report.longrepr}"
    return report


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["stdio", "http"])
def transport(request):
    return request.param


@pytest.fixture
def serve(tmp_path):
    """`serve(name, transport, *flags)` gives a fresh server, which ends with the test."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def serve(name, transport, *flags):
            folder = tmp_path / f"{name}-{next(numbers)}"
            folder.mkdir()
            return stack.enter_context(Server(name, transport, flags, folder))

        yield serve
