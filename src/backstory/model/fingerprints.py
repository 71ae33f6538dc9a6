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
    """Two bits of each of the first bytes, so that few places have to be hashed."""
    salt: bytes
    digest: bytes

    @classmethod
    def of(cls, text: str, salt: bytes) -> "Fingerprint":
        data = text.encode()
        return cls(len(data), data[:_HINTED].translate(_TWO_BITS), salt, digest(data, salt))

    def starts_in(self, data: bytes) -> Iterator[int]:
        hints, start = data.translate(_TWO_BITS), 0
        while (start := hints.find(self.hint, start)) >= 0:
            found = digest(data[start : start + self.length], self.salt) == self.digest
            if found:
                yield start
            start += self.length if found else 1


def digest(data: bytes, salt: bytes) -> bytes:
    from hashlib import blake2b  # Slow to load, and few have a use for it.

    return blake2b(data, digest_size=16, key=salt).digest()
