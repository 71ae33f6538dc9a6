"""What this user wants removed, besides what the built-in rules find."""

import os
from collections.abc import Iterable
from functools import lru_cache

import msgspec

from backstory.config import settings
from backstory.config.home import home, made_home
from backstory.model.errors import BadSettings
from backstory.model.fingerprints import Fingerprint
from backstory.model.redact import Redactor
from backstory.system import files

_SCRUBBED = "scrubbed.json"


def redactor(patterns: tuple[str, ...] | None = None) -> Redactor:
    """With their `patterns`, and whatever they have scrubbed so far."""
    patterns = tuple(settings.load().redact) if patterns is None else patterns
    return _made(patterns, _scrubbed())


def add_scrubbed(strings: Iterable[str]) -> None:
    known = _scrubbed()
    new = [
        Fingerprint.of(text, os.urandom(16))
        for text in strings
        if not any(Fingerprint.of(text, each.salt) == each for each in known)
    ]
    files.replace(made_home() / _SCRUBBED, msgspec.json.encode([*known, *new]))


@lru_cache(maxsize=1)
def _made(patterns: tuple[str, ...], scrubbed: tuple[Fingerprint, ...]) -> Redactor:
    return Redactor(patterns, fingerprints=scrubbed)


def _scrubbed() -> tuple[Fingerprint, ...]:
    path = home() / _SCRUBBED
    try:
        return msgspec.json.decode(files.read(path) or b"[]", type=tuple[Fingerprint, ...])
    except msgspec.DecodeError:
        raise BadSettings(f"{path} is damaged.", "Delete it, and scrub again.") from None
