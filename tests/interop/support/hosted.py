"""The servers that `callboard serve` is put in front of."""

import sys

from support import BINARIES, CHECKOUT, SUITE

SCRIPT = str(SUITE / "hosting/sdk_server.py")
EVERYTHING = SUITE / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
COMMANDS = {
    "current": [sys.executable, SCRIPT],
    "legacy": [str(CHECKOUT / "target/tools/legacy_python/bin/python"), SCRIPT],
    "everything": ["node", str(EVERYTHING), "stdio"],
    "fixtures": [str(BINARIES / "everything")],
}


def text(response):
    return response["result"]["content"][0]["text"]
