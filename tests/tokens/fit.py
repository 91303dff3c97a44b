"""Fits the weights to the fitting corpus and writes the crate's tables: `fit.py WORK`.

The indexes here mirror crates/callboard-tokens/src/weights.rs.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

import corpus
import o200k

OUTPUT = Path(__file__).parents[2] / "crates/callboard-tokens/src/weights"
UNIT = 128
SPELLING_BITS = 14
# Name, entries, step and ridge penalty, in the order in which they are rounded.
TABLES = [
    ("shapes", 4096, 1, 1.0),
    ("scripts", 4096, 4, 0.1),
    ("spellings", 1 << SPELLING_BITS, 1, 6.0),
]
# Short pieces keep a weight true to its own bytes; long ones keep errors from adding up.
PIECES = [24, 384]

CLASSES = np.full(256, 7, np.uint32)
CLASSES[0x80:] = 6
for number, members in enumerate(
    [b"aeiouy", b"bcdfghjklmnpqrstvwxz", range(65, 91), b"0123456789", b" ", b"\t\n\r"]
):
    CLASSES[list(members)] = number


def indexes(text: bytes) -> NDArray[np.int32]:
    """For each byte, its entry in each table, as if the tables were one."""
    padded = np.frombuffer(b"\n\n\n" + text, np.uint8).astype(np.uint32)
    back = [padded[3 - n : len(padded) - n] for n in range(4)]
    shape = sum(CLASSES[back[n]] << 3 * n for n in range(4))
    # Entry 0 stands for "no script": UTF-8 has no byte 0xc0.
    script = np.where(back[1] >= 0xC0, (back[1] & 63) << 6 | back[0] & 63, 0)
    spelling = (back[2] << 16 | back[1] << 8 | back[0]) * np.uint32(0x9E377900)
    spelling >>= 32 - SPELLING_BITS
    return np.stack([shape, 4096 + script, 8192 + spelling], axis=1).astype(np.int32)


def equations(
    documents: list[corpus.Document], work: Path
) -> tuple[sparse.csc_array, NDArray[np.float64]]:
    """One row for each piece of text: the entries it uses, and the tokens that start in it."""
    tokenizer = o200k.load(work)
    entries, lengths, counts, scales = [], [], [], []
    for document in documents:
        text = document.text.encode()
        tokens = tokenizer.decode_tokens_bytes(tokenizer.encode_ordinary(document.text))
        starts = np.cumsum([0, *map(len, tokens)])
        used = indexes(text).ravel()
        # Long documents would otherwise outvote short ones.
        say = min((4096 / len(text)) ** 0.25, 1.5)
        for size in PIECES:
            cuts = np.append(np.arange(0, max(len(text) - size // 2, 1), size), len(text))
            entries.append(used)
            lengths.append(np.diff(cuts))
            counts.append(np.diff(np.searchsorted(starts, cuts)))
            scales.append(say / np.sqrt(np.diff(cuts) / 4 + 4))
    scale, width = np.concatenate(scales), np.concatenate(lengths) * len(TABLES)
    columns = np.concatenate(entries)
    values = np.repeat(scale.astype(np.float32), width)
    values[columns == 4096] = 0
    matrix = sparse.csr_array(
        (values, columns, np.append(0, np.cumsum(width)).astype(np.int32)),
        shape=(len(scale), sum(table[1] for table in TABLES)),
    ).tocsc()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix.astype(np.float64), np.concatenate(counts) * scale


def ridge(
    matrix: sparse.csc_array, target: NDArray[np.float64], penalty: NDArray[np.float64]
) -> NDArray[np.float64]:
    normal = LinearOperator((len(penalty),) * 2, lambda w: matrix.T @ (matrix @ w) + penalty * w)
    diagonal = sparse.diags_array(1 / (matrix.power(2).sum(axis=0) + penalty))
    return cg(normal, matrix.T @ target, M=diagonal, maxiter=100, rtol=1e-7)[0]


def fit(documents: list[corpus.Document], work: Path) -> None:
    # Mixtures only repeat other documents.
    matrix, target = equations([d for d in documents if d.kind != "prose, then base64"], work)
    penalty = np.concatenate([np.full(size, value) for _, size, _, value in TABLES])
    OUTPUT.mkdir(exist_ok=True)
    # Each table is rounded before the rest are fitted again, so they make up for its rounding.
    for name, size, step, _ in TABLES:
        weights = ridge(matrix, target, penalty)[:size]
        table = np.clip(np.round(weights * UNIT / step), -128, 127).astype(np.int8)
        (OUTPUT / f"{name}.bin").write_bytes(table.tobytes())
        target = target - matrix[:, :size] @ (table * (step / UNIT))
        matrix, penalty = matrix[:, size:], penalty[size:]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    fit(corpus.load(folder, "fitting"), folder)
