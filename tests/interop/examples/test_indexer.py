"""The indexer continues from its checkpoint after `kill -9`."""

import signal
import sqlite3
from contextlib import closing, contextmanager

from support import LEGACY, wait_for, wire
from support.processes import JsonLines, reap

# Holds the indexer for ever at one file of its second batch, so that the kill finds it there.
TRAP = """
    CREATE VIEW endless AS
        WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT 1 FROM r) SELECT n FROM r;
    CREATE TRIGGER trap BEFORE INSERT ON files WHEN new.path = 'docs/150'
    BEGIN SELECT count(*) FROM endless; END;
"""


@contextmanager
def killed_at_the_end(server):
    link = JsonLines(server.command, server.env, server.log)
    try:
        yield wire.Wire(link, LEGACY, {})
    finally:
        link.process.kill()
        link.process.stdin.close()
    assert reap(link.process) == -signal.SIGKILL


def test_indexing_continues_after_a_kill(serve):
    server = serve("indexer", "stdio")
    docs = server.folder / "docs"
    docs.mkdir()
    for number in range(250):
        (docs / f"{number:03}").write_text(f"word{number}")

    def alter_index(sql):
        with closing(sqlite3.connect(server.folder / ".indexer.sqlite3")) as index:
            index.executescript(sql)

    with killed_at_the_end(server) as client:
        alter_index(TRAP)
        call = {"name": "index_folder", "arguments": {"folder": "docs"}, "task": {}}
        task = client.request("tools/call", **call)["result"]["task"]["taskId"]

        def status():
            return client.request("tasks/get", taskId=task)["result"].get("statusMessage")

        wait_for(lambda: status() == "100 of 250", "the first checkpoint")

    alter_index("DROP TRIGGER trap")
    for name in ["099", "100"]:
        (docs / name).write_text("changed")
    with wire.connect(server, LEGACY) as client:
        totals = client.request("tasks/result", taskId=task)["result"]["structuredContent"]
        assert totals == {"indexed": 250, "skipped": 0}
        # The file before the checkpoint was not read again, and the one after it was.
        for words, path in {
            "word99": "docs/099",
            "changed": "docs/100",
            "word249": "docs/249",
        }.items():
            hits = client.call("search", words=words)["result"]["structuredContent"]["result"]
            assert [hit["path"] for hit in hits] == [path]
