"""Private sessions. Their files live under `var/`, where git never looks."""

from collections.abc import Iterable
from urllib.parse import unquote

from backstory.model import history, layout
from backstory.model.names import escape
from backstory.store.store import Store
from backstory.system import files


def private_sessions(store: Store) -> set[str]:
    """A mark is kept in the store, and for the user: one session can work in two repositories."""
    marks = store.listed(layout.PRIVATE_SESSIONS)
    marks += store.listed(layout.PRIVATE_SESSIONS, store.backup)
    return _sessions(marks + store.listed("private", store.user))


def mark(store: Store, sessions: Iterable[str], private: bool) -> None:
    for session in sessions:
        users = store.user / "private" / escape(session)
        if not private:
            users.unlink(missing_ok=True)
        elif not users.exists():
            files.replace(users, b"")
        store.write(layout.PRIVATE_SESSIONS + escape(session), b"\n" if private else b"")


def forgotten_by_user(store: Store) -> set[str]:
    """Sessions never to capture again, in any repository."""
    return _sessions(store.listed("forgotten", store.user))


def mark_forgotten(store: Store, sessions: Iterable[str]) -> None:
    for session in sessions:
        files.replace(store.user / "forgotten" / escape(session), b"")


def _sessions(marks: list[str]) -> set[str]:
    return {unquote(path.rpartition("/")[2]) for path in marks}


def placed(store: Store, path: str, private: set[str]) -> str:
    """Where one of this writer's history files belongs."""
    name = layout.history_name(path)
    if name is None or layout.is_ledger(path) or layout.is_others(path):
        return path
    hidden = not store.shares_sessions or unquote(name.escaped_session) in private
    return layout.PRIVATE * hidden + path.removeprefix(layout.PRIVATE)


def place_all(store: Store, paths: Iterable[str]) -> list[str]:
    """Returns the places that files left, and those that they went to."""
    store.write(layout.KNOWLEDGE_ONLY, b"" if store.shares_sessions else b"\n")
    private = private_sessions(store)
    own = [path for path in paths if store.is_own(path)]
    names = {unquote(name.escaped_session) for path in own if (name := layout.history_name(path))}
    mark(store, private & names, True)
    moved: list[str] = []
    for path in own:
        if (target := placed(store, path, private)) != path and (data := store.read(path)):
            there = store.read(target)
            store.write(target, history.united(target, there, data) if there else data)
            store.write(path, b"")
            moved += path, target
    return moved
