"""The official conformance suite against `everything`. It covers HTTP only."""

import json
import re
import subprocess

import pytest

from support import SUITE

PROGRAM = SUITE / "node_modules/.bin/conformance"

# The server does not offer the skills extension, and the suite skips the last one for any server.
MAY_SKIP = re.compile(r"sep-2640-skills-.*|tasks-status-notifications")

# How many scenarios each selection runs. 2024-11-05 has no Streamable HTTP, and so no scenarios.
SELECTIONS = {
    "--requirements 2026-07-28": 50,
    "--requirements 2025-11-25": 33,
    "--suite all": 65,
    "--suite all --spec-version 2026-07-28": 40,
    "--suite all --spec-version 2025-11-25": 33,
    "--suite all --spec-version 2025-06-18": 27,
    "--suite all --spec-version 2025-03-26": 1,
}


@pytest.mark.parametrize("selection", SELECTIONS)
def test_conformance(serve, tmp_path, selection):
    url, results = serve("everything", "http").url, tmp_path / "results"
    options = ["--url", url, "--output-dir", results]
    run = subprocess.run(
        [PROGRAM, "server", *selection.split(), *options], stdin=subprocess.DEVNULL, check=False
    )

    # The exit code overlooks skipped checks and unscored scenarios, so read the results as well.
    reports = list(results.glob("*/checks.json"))
    assert len(reports) == SELECTIONS[selection]
    assert [problem for report in reports for problem in problems(report)] == []
    assert run.returncode == 0


def problems(report):
    scenario = re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", report.parent.name)[1]
    fine = {"SUCCESS", "INFO", "SKIPPED"} if MAY_SKIP.fullmatch(scenario) else {"SUCCESS", "INFO"}
    for check in json.loads(report.read_text()):
        if check["status"] not in fine:
            yield f"{scenario}:{check['id']} {check['status']}: {check.get('errorMessage')}"
