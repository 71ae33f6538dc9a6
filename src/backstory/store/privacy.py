"""Private sessions. Their files live under `var/`, where git never looks."""

from collections.abc import Iterable
from urllib.parse import unquote

from backstory.model import history, layout
from backstory.model.names import escape
from backstory.store.store import Store


def private_sessions(store: Store) -> set[str]:
    marks = {
        *store.listed(layout.PRIVATE_SESSIONS),
        *store.listed(layout.PRIVATE_SESSIONS, store.backup),
    }
    return {unquote(path.rpartition("/")[2]) for path in marks}


def mark(store: Store, sessions: Iterable[str], private: bool) -> None:
    for session in sessions:
        store.write(layout.PRIVATE_SESSIONS + escape(session), b"\n" if private else b"")


def placed(store: Store, path: str, private: set[str]) -> str:
    """Where one of this writer's history files belongs."""
    name = layout.history_name(path)
    if name is None:
        return path
    hidden = not store.shares_sessions or unquote(name.escaped_session) in private
    return layout.PRIVATE * hidden + path.removeprefix(layout.PRIVATE)


def place_all(store: Store, paths: Iterable[str]) -> None:
    private = private_sessions(store)
    mark(store, private, True)
    for path in filter(store.is_own, paths):
        if (target := placed(store, path, private)) != path and (data := store.read(path)):
            there = store.read(target)
            store.write(target, history.united(target, there, data) if there else data)
            store.write(path, b"")
