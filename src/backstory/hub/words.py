"""Words as the hub keeps them, and BM25 over them.

They are hashed, because PostgreSQL never removes a key from a GIN index, even after a scrub.
"""

from collections.abc import Iterable, Sequence
from struct import pack
from zlib import crc32

import numpy as np

from backstory.index.meaning_reader import Numbers

SIZE = 4
# As in tantivy, which the local index uses.
_K1, _B = 1.2, 0.75


def packed(words: Iterable[str]) -> bytes:
    hashes = list(map(crc32, map(str.encode, words)))
    return pack(f"<{len(hashes)}I", *hashes)


def sought(words: Iterable[str], most: int) -> tuple[Numbers, list[str]]:
    """A query's first distinct words: their hashes, sorted, and the words in that order."""
    by_hash = {crc32(word.encode()): word for word in list(dict.fromkeys(words))[:most]}
    return np.array(sorted(by_hash), np.uint32), [by_hash[it] for it in sorted(by_hash)]


def counts(documents: Sequence[bytes], hashes: Numbers) -> tuple[Numbers, Numbers]:
    """How often each document has each word, and the documents' lengths."""
    lengths = np.array([len(document) // SIZE for document in documents], int)
    every = np.frombuffer(b"".join(documents), "<u4")
    # A table of the low bits rules out nearly every word, far faster than a search for each.
    possible = np.zeros(2**16, bool)
    possible[hashes.astype(np.uint16)] = True
    at = np.flatnonzero(possible[every.astype(np.uint16)])
    word = np.searchsorted(hashes, every[at]).clip(max=len(hashes) - 1)
    same = hashes[word] == every[at]
    table = np.zeros((len(documents), len(hashes)))
    np.add.at(table, (np.searchsorted(lengths.cumsum(), at[same], "right"), word[same]), 1)
    return table, lengths


def rarity(holders: Numbers, documents: int) -> Numbers:
    found: Numbers = np.log1p((np.maximum(documents - holders, 0) + 0.5) / (holders + 0.5))
    return found


def bm25(table: Numbers, lengths: Numbers, usual: float, rarities: Numbers) -> Numbers:
    norm = _K1 * (1 - _B + _B * lengths / (usual or 1))
    scores: Numbers = table * (_K1 + 1) / (table + norm[:, None]) @ rarities
    return scores
