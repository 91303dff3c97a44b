"""What the suites share."""

import os
import time
from pathlib import Path

SUITE = Path(__file__).resolve().parents[1]
CHECKOUT = SUITE.parents[1]
BINARIES = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
SHARED = Path(os.environ.get("SHARED_DIR", CHECKOUT.parent / "shared"))

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN]

# Seconds before a wait gives up. No test depends on how long anything takes.
PATIENCE = 60
FOREVER_MS = 3_600_000


def wait_for(condition, what):
    """Polls `condition` until it gives something true, and returns that."""
    give_up = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value
