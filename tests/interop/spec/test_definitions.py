"""The checker itself finds what it is there to find."""

import pytest

from spec.definitions import spec
from support import LEGACY

TEXT = {"type": "text", "text": ""}


@pytest.mark.parametrize(
    ("revision", "result", "problem"),
    [
        (
            "2025-03-26",
            {"content": [], "structuredContent": {}},
            "$.structuredContent is undefined",
        ),
        ("2025-03-26", {"content": [TEXT | {"_meta": {}}]}, "$.content[0]._meta is undefined"),
        (LEGACY, {"content": [], "resultType": "complete"}, "$.resultType is undefined"),
        (LEGACY, {"content": [], "_meta": {"io.modelcontextprotocol/x": 1}}, "/x is undefined"),
        ("2024-11-05", {"content": [{"type": "audio", "data": "", "mimeType": ""}]}, "not valid"),
    ],
)
def test_a_wrong_result_is_found(revision, result, problem):
    [found] = spec(revision).problems(result, "CallToolResult")
    assert problem in found
