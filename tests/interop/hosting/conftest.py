from contextlib import contextmanager

import pytest

from support.hosted import COMMANDS
from support.servers import Server


@pytest.fixture
def host(tmp_path):
    @contextmanager
    def host(name, *flags):
        server = Server("callboard", "http", [], tmp_path)
        server.command.insert(1, "serve")
        server.trailing = [*flags, "--", *COMMANDS[name]]
        with server:
            server.wait_until_ready()
            yield server

    return host
