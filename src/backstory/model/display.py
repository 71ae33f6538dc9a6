"""Wording that every interface shares."""

import re
from datetime import datetime

import msgspec

from backstory.model.events import Event

# Control characters, and the marks that reorder text on screen.
_HOSTILE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_INCIDENTAL = ("description", "timeout", "max_output_tokens", "yield_time_ms", "timeout_ms")


def inert(text: str) -> str:
    """Text that a terminal will show and not obey."""
    if text.isprintable():
        return text
    return re.sub(_HOSTILE, "\ufffd", text.replace("\r\n", "\n").removesuffix("\r"))


def stamp(moment: datetime) -> str:
    """In the reader's time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def rounded(number: float) -> str:
    for unit in ("", "k", "M"):
        if number < 999.5:
            return f"{number:.1f}{unit}" if unit and number < 9.95 else f"{number:.0f}{unit}"
        number /= 1000
    return f"{number:.1f}G"


def call_text(call: Event, brief: bool = False) -> str:
    """A tool call's arguments. `brief` leaves out those that say little about what it did."""
    if not isinstance(call.args, dict):
        return "" if call.args is None else _plain(call.args)
    args = dict(call.args)
    if brief:
        args = {
            k: v for k, v in args.items() if k not in _INCIDENTAL and v not in (False, ".")
        } or args
    if len(args) == 1:
        return _plain(*args.values())
    return "\n".join(f"{name}: {_plain(value)}" for name, value in args.items())


def _plain(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
