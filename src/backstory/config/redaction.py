"""What this user wants removed, besides what the built-in rules find."""

import os
from collections.abc import Collection
from functools import lru_cache

import msgspec

from backstory.config import settings
from backstory.config.home import home, made_home
from backstory.model.errors import BadSettings
from backstory.model.redaction.fingerprints import Fingerprint, digest
from backstory.model.redaction.redact import Redactor
from backstory.system import files

_SCRUBBED = "scrubbed.json"


def redactor(patterns: tuple[str, ...] | None = None) -> Redactor:
    """With their `patterns`, and whatever they have scrubbed so far."""
    patterns = tuple(settings.load().redact) if patterns is None else patterns
    return _made(patterns, _scrubbed())


def set_scrubbed(strings: Collection[str], wanted: bool) -> bool:
    """Start or stop removing these. Returns whether any was being removed."""
    known = _scrubbed()
    others = [
        each
        for each in known
        if not any(digest(text.encode(), each.salt) == each.digest for text in strings)
    ]
    new = [Fingerprint.of(text, os.urandom(16)) for text in strings if wanted]
    files.replace(made_home() / _SCRUBBED, msgspec.json.encode([*others, *new]))
    return len(others) < len(known)


@lru_cache(maxsize=1)
def _made(patterns: tuple[str, ...], scrubbed: tuple[Fingerprint, ...]) -> Redactor:
    return Redactor(patterns, fingerprints=scrubbed)


def _scrubbed() -> tuple[Fingerprint, ...]:
    path = home() / _SCRUBBED
    try:
        return msgspec.json.decode(files.read(path) or b"[]", type=tuple[Fingerprint, ...])
    except msgspec.DecodeError:
        raise BadSettings(
            f"{path} is damaged, so nothing new is captured.", "Delete it, and scrub again."
        ) from None
