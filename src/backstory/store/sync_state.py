"""How syncing has gone: its state and its log."""

import os
from datetime import UTC, datetime

import msgspec
from msgspec import Struct, field

from backstory.model import layout
from backstory.model.errors import BackstoryError
from backstory.store.store import Store
from backstory.system import files

GIT, MUBIT = "git", "mubit"


class SyncState(Struct):
    last_pull: datetime | None = None
    last_attempt: datetime | None = None
    """Where the cooldown runs from."""
    last_push: datetime | None = None
    errors: dict[str, str] = field(default_factory=dict)
    """Of the last attempt, by kind of remote. One's success says nothing about another."""
    problems: dict[str, str] = field(default_factory=dict)
    """Files on the remote that were not taken in, by path."""
    audited_tip: str | None = None
    audited_records: list[str] = field(default_factory=list)
    """The history of `audited_tip` is known to hold nothing that these records forgot."""
    remote_holds_forgotten: bool = False

    @property
    def last_error(self) -> str | None:
        return " ".join(self.errors.values()) or None


def load(store: Store) -> SyncState:
    try:
        return msgspec.json.decode(files.read(store.state / "sync.json"), type=SyncState)
    except msgspec.DecodeError:
        return SyncState()


def save(store: Store, state: SyncState) -> None:
    files.replace(store.state / "sync.json", msgspec.json.encode(state), durable=False)


def note_attempt(
    store: Store, kind: str, failure: BackstoryError | None, pulled: bool = False
) -> None:
    state, now = load(store), datetime.now(UTC)
    state.errors.pop(kind, None)
    if failure:
        state.errors[kind] = os.fsencode(failure.message).decode(errors="replace")
    state.last_attempt, state.last_pull = now, now if pulled else state.last_pull
    save(store, state)


def note_push(store: Store) -> None:
    state = load(store)
    state.last_push = datetime.now(UTC)
    save(store, state)


def log(store: Store, action: str, **facts: object) -> None:
    """Counts and causes only. Text from a session could not be forgotten from here."""
    entry = {"ts": datetime.now(UTC), "action": action, **facts}
    files.append_to_log(store.root / layout.LOG, msgspec.json.encode(entry))
