import itertools
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from replicas.programs import PASSWORD, Postgres, Replica, free_port, nginx

NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    # Not under pytest's folder, which only its own user may enter.
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(Path(folder))
        yield postgres
        postgres.stop()


@pytest.fixture
def database(postgres):
    """A schema, which is far cheaper than a database."""
    name = f"test{next(NUMBERS)}"
    postgres.start()
    postgres.sql(name, f"CREATE SCHEMA {name}")
    sql, locked = partial(postgres.sql, name), partial(postgres.locked, name)
    return SimpleNamespace(url=postgres.url(name), sql=sql, locked=locked)


@pytest.fixture
def start(database, tmp_path):
    """`start(name, *flags)` gives a replica of the test's database, which may not be ready yet."""
    started = []
    with ExitStack() as stack:

        def start(name, *flags, port=None):
            folder = tmp_path / f"{name}-{len(started)}"
            folder.mkdir()
            started.append(Replica(name, flags, folder, database.url, port or free_port()))
            return stack.enter_context(started[-1])

        yield start
    assert not any(PASSWORD in replica.logged() for replica in started)


@pytest.fixture
def pair(start):
    """`pair(name, *flags)` gives two replicas that started together."""
    return lambda *command: [replica.ready() for replica in [start(*command), start(*command)]]


@pytest.fixture
def balance(start, tmp_path):
    """`balance(replicas)` gives nginx in front of two replicas. It ends before they do."""
    with ExitStack() as stack:
        yield lambda replicas: stack.enter_context(nginx(tmp_path, replicas))
