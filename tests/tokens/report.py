"""Prints the crate's error or cost as a table: `report.py WORK held-out|fitting|cost`."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import corpus
import o200k

ROOT = Path(__file__).parents[2]
WIDER = {"languages", "rare languages", "short JSON", "short text"}


def measure(texts: list[str], *flags: str) -> list[str]:
    command = ["cargo", "run", "-q", "--release", "-p", "callboard-tokens", "--example", "measure"]
    stdin = b"".join(text.encode() + b"\xff" for text in texts)
    output = subprocess.check_output([*command, "--", *flags], input=stdin, cwd=ROOT)
    return output.decode().splitlines()


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def tolerance_of(kind: str) -> float:
    return 0.2 if kind in WIDER else 0.1


def summary(errors: NDArray[np.float64], tolerance: float) -> list[str]:
    median, high = np.quantile(abs(errors), [0.5, 0.9])
    return [f"{np.mean(abs(errors) <= tolerance + 1e-9):.1%}", f"{median:.1%}", f"{high:.1%}"]


def accuracy(documents: list[corpus.Document], work: Path) -> None:
    tokenizer = o200k.load(work)
    texts = [document.text for document in documents]
    exact = np.array([len(tokenizer.encode_ordinary(text)) for text in texts])
    errors = np.array(measure(texts), float) / exact - 1
    quarters = np.ceil([len(text.encode()) / 4 for text in texts]) / exact - 1
    kinds, sources = defaultdict(list), defaultdict(list)
    for number, document in enumerate(documents):
        kinds[document.kind].append(number)
        if not document.kind.startswith(("short", "text in", "prose, then")):
            sources[document.kind, document.package].append(number)

    figures = ["Within", "Median", "90th"]
    row("Kind", "Documents", "Tolerance", *figures, *(f"Bytes/4: {f.lower()}" for f in figures))
    for kind, members in kinds.items():
        tolerance = tolerance_of(kind)
        both = summary(errors[members], tolerance) + summary(quarters[members], tolerance)
        row(kind, len(members), f"{tolerance:.0%}", *both)
    print()
    row("Kind", "Package", "Documents", *figures, "Bias", "Worst")
    for (kind, package), members in sorted(sources.items()):
        own = errors[members]
        signed = f"{np.median(own):+.1%}", f"{max(own, key=abs):+.1%}"
        row(kind, package, len(own), *summary(own, tolerance_of(kind)), *signed)


def cost(documents: list[corpus.Document]) -> None:
    kinds = {
        "JSON": "".join(d.text for d in documents if d.kind == "compact JSON" and d.text.isascii()),
        "Russian": "".join(d.text for d in documents if d.package == "deb:fortunes-ru"),
    }
    row("Bytes", *(f"{kind}, {cache}" for kind in kinds for cache in ["cached", "not cached"]))
    for size in [10, 50, 100, 200, 1024, 2304, 65_536, 1 << 20, 1 << 24]:
        encoded = [text.encode() for text in kinds.values()]
        texts = [(e * (size // len(e) + 1))[:size].decode(errors="ignore") for e in encoded]
        row(f"{size:,}", *(f"{int(n):,} ns" for n in " ".join(measure(texts, "--cost")).split()))


if __name__ == "__main__":
    folder, subject = Path(sys.argv[1]), sys.argv[2]
    if subject == "cost":
        cost(corpus.load(folder, "fitting"))
    else:
        accuracy(corpus.load(folder, subject), folder)
