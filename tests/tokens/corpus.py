"""Builds the fitting and the held-out corpus: `corpus.py WORK`."""

import base64
import contextlib
import gettext
import html
import io
import json
import random
import re
import sys
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import packages
from sources import FITTING, HELD_OUT, Source

SMALLEST = 1024


class Document(NamedTuple):
    kind: str
    package: str
    name: str
    text: str


def load(work: Path, corpus: str) -> list[Document]:
    with (work / f"{corpus}.jsonl").open() as lines:
        return [Document(*json.loads(line)) for line in lines]


def text_of(source: Source, name: str, data: bytes, rng: random.Random) -> str:
    if source.kind == "base64" and not data.startswith(b"-----BEGIN"):
        return rng.choice([base64.b64encode, base64.b64encode, base64.encodebytes])(data).decode()
    if name.endswith(".mo"):
        messages = gettext.GNUTranslations(io.BytesIO(data))._catalog
        return rng.choice(" \n").join(text for key, text in messages.items() if key)
    text = data.decode()
    if name.endswith((".html", ".page")) and source.kind != "code":
        text = re.sub(r"(?s)<info>.*?</info>|<[^>]*>", "", text)
        return re.sub(r"\s*\n\s*", "\n", html.unescape(text)).strip()
    if source.kind == "logs":
        # Logs kept as test data carry their expected results in comments.
        return re.sub(r"(?m)^(#.*)?\n", "", text)
    if "/man/" in name:
        return re.sub(r"(?m)^[.'].*\n|\\f.|\\", "", text)
    return text


def excerpt(text: str, size: int, rng: random.Random) -> str:
    """About `size` characters, in whole lines where lines are short."""
    if len(text) <= size:
        return text
    start = rng.randrange(len(text) - size)
    start = text.rfind("\n", max(start - 200, 0), start) + 1 or start
    end = text.find("\n", start + size, start + size + 200) + 1 or start + size
    return text[start:end]


def spellings(source: Source, text: str, rng: random.Random) -> dict[str, str]:
    if source.kind != "json":
        return {source.kind: text}
    value = json.loads(text)
    escaped = rng.random() < 0.15
    indent = rng.choice([2, 2, 2, 4, 4, "\t"])
    separators = rng.choice([(",", ":"), (",", ":"), (",", ":"), (", ", ": ")])
    return {
        "compact JSON": json.dumps(value, ensure_ascii=escaped, separators=separators),
        "indented JSON": json.dumps(value, ensure_ascii=escaped, indent=indent),
    }


def documents(work: Path, source: Source, largest: int) -> Iterator[Document]:
    rng = random.Random(source.package + source.kind)
    found = []
    for name, data in packages.read(
        work, source.package, source.files, order=lambda name: zlib.crc32(name.encode())
    ):
        try:
            texts = spellings(source, text_of(source, name, data, rng), rng)
        except (ValueError, LookupError):
            continue  # Not UTF-8, or not the format that its name says.
        if all(len(text.encode()) >= SMALLEST for text in texts.values()):
            found.append((name, texts))
        if len(found) == source.documents:
            break
    # A source with few files gives further excerpts, but only of its large ones.
    large = [(name, texts) for name, texts in found if min(map(len, texts.values())) > 20_000]
    for name, texts in (found + large * source.documents)[: source.documents]:
        for kind, text in texts.items():
            size = int(SMALLEST * (largest / SMALLEST) ** rng.random())
            yield Document(kind, source.package, name, excerpt(text, size, rng))


def small_objects(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        text = json.dumps(dict(list(value.items())[:3]), ensure_ascii=False, separators=(",", ":"))
        yield text
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from small_objects(inner)


def derived(real: list[Document]) -> Iterator[Document]:
    """What a tool call makes of documents: short texts, escaped strings and mixtures."""
    rng = random.Random(0)
    encoded = [document for document in real if document.kind == "base64"]
    for document in real:
        kind, text = document.kind, document.text
        short = []
        if kind == "compact JSON" and text[0] in "[{":
            with contextlib.suppress(ValueError):  # An excerpt does not parse.
                short = list(small_objects(json.loads(text)))
        elif kind in ("prose", "code", "logs", "languages"):
            short = [line.strip() for line in text.splitlines()]
        short = sorted({line for line in short if 10 <= len(line.encode()) <= 200})
        name, count = ("short JSON", 12) if kind == "compact JSON" else ("short text", 2)
        for line in rng.sample(short, min(count, len(short))):
            yield document._replace(kind=name, text=line)
        if kind in ("prose", "code") and rng.random() < 0.2:
            arguments = json.dumps({"content": text}, ensure_ascii=False, separators=(",", ":"))
            yield document._replace(kind="text in a JSON string", text=arguments)
        if kind == "prose" and rng.random() < 0.3:
            yield document._replace(kind="prose, then base64", text=text + rng.choice(encoded).text)


def generated() -> Iterator[Document]:
    """For fitting only: it keeps the weights sane for what the real documents lack."""
    rng = random.Random(0)
    texts = {}
    for n in range(20):
        gap = rng.choice(["\n", " ", '","'])
        texts[f"hex {n}"] = gap.join(
            rng.randbytes(rng.choice([8, 20, 32])).hex() for _ in range(50)
        )
        texts[f"uuid {n}"] = gap.join(str(uuid.UUID(bytes=rng.randbytes(16))) for _ in range(50))
    for character in " \n\t-=*#._0aAx":
        texts[f"run {character!r}"] = character * 1024
    for block in [
        *range(0x80, 0xD800, 64),
        *range(0xE000, 0x10000, 64),
        *range(0x1F000, 0x1FB00, 64),
    ]:
        words = ("".join(chr(block + rng.randrange(64)) for _ in range(4)) for _ in range(6))
        texts[f"block {block:x}"] = " ".join(words)
    for name, text in texts.items():
        yield Document("generated", "", name, text)


def main(work: Path) -> None:
    for corpus, sources, largest in [("fitting", FITTING, 24_000), ("held-out", HELD_OUT, 256_000)]:
        every = [document for source in sources for document in documents(work, source, largest)]
        real = list({document.text: document for document in every}.values())
        extra = [*derived(real), *(generated() if corpus == "fitting" else [])]
        with (work / f"{corpus}.jsonl").open("w") as lines:
            lines.writelines(json.dumps(document) + "\n" for document in real + extra)
        size = sum(len(document.text.encode()) for document in real)
        print(f"{corpus}: {len(real)} documents, {size / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
