"""Recognising a string that must not be kept."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

_TWO_BITS = bytes(byte & 3 for byte in range(256))
_HINTED = 12


class Fingerprint(Struct, frozen=True):
    """It can confirm a guess, so it never leaves this machine."""

    length: Annotated[int, Meta(gt=0)]
    hint: bytes
    """Two bits of each of a few bytes, so that few places have to be hashed."""
    salt: Annotated[bytes, Meta(max_length=64)]
    digest: bytes
    hint_at: Annotated[int, Meta(ge=0)] = 0

    @classmethod
    def of(cls, text: str, salt: bytes) -> "Fingerprint":
        data = text.encode()
        hints = data.translate(_TWO_BITS)
        # The most varied stretch: a run of one byte would match all along every ruler and margin.
        starts = range(max(0, len(data) - _HINTED) + 1)
        at = max(starts, key=lambda at: len(set(hints[at : at + _HINTED])))
        return cls(len(data), hints[at : at + _HINTED], salt, digest(data, salt), at)

    def starts_in(self, data: bytes) -> Iterator[int]:
        hints, start = data.translate(_TWO_BITS), 0
        while (start := hints.find(self.hint, start + self.hint_at) - self.hint_at) >= 0:
            found = digest(data[start : start + self.length], self.salt) == self.digest
            if found:
                yield start
            start += self.length if found else 1


def is_distinctive(text: str) -> bool:
    """Whether it is unlikely to turn up innocently, as `test`, `8080` and `postgres` would."""
    mixed = any(map(str.isalpha, text)) and any(map(str.isdigit, text))
    return len(text) >= (8 if mixed else 16)


def digest(data: bytes, salt: bytes) -> bytes:
    from hashlib import blake2b  # Slow to load, and few have a use for it.

    return blake2b(data, digest_size=16, key=salt).digest()
