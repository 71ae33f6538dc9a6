"""Calls that we measured ourselves wait here, a file each, so that recording one takes no lock."""

import os
from pathlib import Path

import msgspec

from backstory.model.usage import calls
from backstory.model.usage.calls import Call
from backstory.store.store import Store
from backstory.system import files


def add(store: Store, call: Call, durable: bool = True) -> None:
    if store.state.exists():  # Or it was purged meanwhile.
        path = store.state / "spool" / f"{os.urandom(8).hex()}.json"
        files.replace(path, msgspec.json.encode(call), durable=durable)


def paths(store: Store) -> list[Path]:
    return [store.state / path for path in store.listed("spool", store.state)]


def read(waiting: list[Path]) -> list[Call]:
    return list(filter(None, (calls.parse(files.read(path)) for path in waiting)))
