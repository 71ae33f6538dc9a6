"""Readers that other packages register under the entry point group `backstory.agents`."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import GeneratorType
from typing import Any
from zlib import crc32

import msgspec

from backstory.agents.base import Reader
from backstory.model.errors import BadRecord
from backstory.system import files, wire

GROUP = "backstory.agents"
FAULTS: dict[str, str] = {}
"""What went wrong with a reader in this process, by its entry point."""

# What stands in for the answer of a method that is asked about everyone's files, and fails.
_ASKED = {
    "find": (),
    "near": (),
    "is_transcript": False,
    "is_archive": False,
    "identify": None,
    "unread": {},
}


def add_to(agents: dict[str, type[Reader]]) -> None:
    for target in _targets():
        from pkgutil import resolve_name

        try:
            reader = resolve_name(target)
            if not issubclass(reader, Reader) or not re.fullmatch(r"[a-z][\w-]{0,39}", reader.name):
                raise TypeError("it is not a Reader with a lower-case name")
            if reader.name in agents:
                raise ValueError(f"another reader is called {reader.name}")
            msgspec.convert([reader.label, reader.version], tuple[str, int])
            reader.state_type()
            re.compile(reader.companions)
            agents[reader.name] = _guarded(reader, target)
        except (Exception, SystemExit) as error:
            FAULTS[target] = f"cannot be loaded ({error!r})"


def may_exist() -> bool:
    """Whether a process that started now might have other readers than the built-in ones."""
    return bool(os.environ.get("PYTHONPATH") or _targets())


def _targets() -> list[str]:
    """Asking `importlib.metadata` takes longer than a whole import, so its answer is kept.

    Installing or removing a package changes the time of its folder on the path.
    """
    folders = sys.path[0 if sys.flags.safe_path else 1 :]  # The first may be any repository.
    key = ascii([(folder, files.stamp_of(folder)) for folder in folders])
    cache = Path(wire.home(), f"cache/readers-{crc32(ascii(folders).encode()):08x}")
    with suppress(OSError):
        known, *targets = files.read(cache).decode(errors="replace").split("\n")
        if known == key:
            return targets
    from importlib.metadata import distributions

    targets = []
    for package in distributions(path=folders):
        with suppress(Exception):  # Its metadata is damaged.
            targets += (point.value for point in package.entry_points.select(group=GROUP))
    targets = sorted(set(targets))
    with suppress(OSError):
        if os.path.isdir(wire.home()):
            files.replace(cache, "\n".join([key, *targets]).encode(), durable=False)
    return targets


def _guarded(reader: type[Reader], target: str) -> type[Reader]:
    """The same reader, whose failures cost only its own transcripts."""

    def asked(name: str) -> Callable[..., Any]:
        def method(*arguments: Any) -> Any:
            try:
                found = getattr(reader, name)(*arguments)
                if name == "identify" and found:
                    reader(found)
                return list(found) if isinstance(found, GeneratorType) else found
            except NotImplementedError:
                return _ASKED[name]
            except Exception as error:
                FAULTS[target] = f"failed in {name} ({error!r})"
                return _ASKED[name]

        return staticmethod(method)

    def stopped(error: Exception) -> BadRecord:
        return BadRecord(f"stopped its reader, {target} ({error!r})")

    def reading(name: str, *expected: type[Exception]) -> Callable[..., Any]:
        def method(*arguments: Any) -> Any:
            try:
                return getattr(reader, name)(*arguments)
            except expected:
                raise
            except Exception as error:
                raise stopped(error) from error

        return method

    def records_in(*arguments: Any) -> Iterator[bytes]:
        try:
            yield from reader.records_in(*arguments)
        except Exception as error:
            raise stopped(error) from error

    methods = {name: asked(name) for name in _ASKED}
    methods["feed"] = reading("feed", BadRecord, ValueError, TypeError, AttributeError)
    methods["flush"] = reading("flush", BadRecord)
    methods["sessions_in"] = staticmethod(reading("sessions_in", BadRecord))
    methods["records_in"] = staticmethod(records_in)
    return type(reader.__name__, (reader,), methods)
