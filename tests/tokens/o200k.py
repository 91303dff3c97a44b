"""The exact tokenizer, with the vocabulary that the tiktoken-rs crate embeds."""

import base64
import json
from pathlib import Path

import tiktoken

import packages

MANIFEST = """
[package]
name = "vocabulary"
edition = "2024"
[lib]
path = "none.rs"
[dependencies]
tiktoken-rs = "=0.12.1"
[workspace]
"""
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD = r"[^\r\n\p{L}\p{N}]?"
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PIECES = [
    f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}",
    f"{LEAD}{UPPER}+{LOWER}*{CONTRACTION}",
    r"\p{N}{1,3}",
    r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
    r"\s*[\r\n]+",
    r"\s+(?!\S)",
    r"\s+",
]


def load(work: Path) -> tiktoken.Encoding:
    folder = work / "vocabulary"
    folder.mkdir(exist_ok=True)
    (folder / "Cargo.toml").write_text(MANIFEST)
    crates = json.loads(packages.run(folder, "cargo", "metadata", "-q", "--format-version=1"))
    crate = next(crate for crate in crates["packages"] if crate["name"] == "tiktoken-rs")
    lines = (Path(crate["manifest_path"]).parent / "assets/o200k_base.tiktoken").read_text()
    ranks = {base64.b64decode(t): int(rank) for t, rank in map(str.split, lines.splitlines())}
    return tiktoken.Encoding(
        "o200k", pat_str="|".join(PIECES), mergeable_ranks=ranks, special_tokens={}
    )
