from contextlib import ExitStack

import pytest

from support import wire


@pytest.fixture
def connect(serve, transport, revision):
    """`connect(name, *flags)` gives a client of a fresh server, in the test's revision."""
    with ExitStack() as stack:

        def connect(name, *flags, **options):
            server = serve(name, transport, *flags)
            return stack.enter_context(wire.connect(server, revision, **options))

        yield connect
