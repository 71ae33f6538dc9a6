"""JSON that a stricter parser refuses, such as text that JavaScript cut in mid-character."""

from collections.abc import Callable
from typing import TypeVar

from backstory.model.events import UNREADABLE

T = TypeVar("T")


def decoded(decode: Callable[[bytes], T], data: bytes) -> T:
    try:
        return decode(data)
    except UNREADABLE:
        return decode(repaired(data))


def repaired(record: bytes) -> bytes:
    """The record without bad UTF-8, lone surrogates or a byte-order mark, which msgspec refuses."""
    import json

    value = json.loads(record.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")
