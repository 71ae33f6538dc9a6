"""Keeping this writer's usage files current.

A shared session carries its own calls. Every other call goes into a ledger, one for each day.
"""

import msgspec

from backstory.index.index import damage_detected
from backstory.model import history, layout
from backstory.model.events import FORMAT, Header
from backstory.model.usage import calls, usage_file
from backstory.model.usage.calls import DAY, Call
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.store import forgotten as records
from backstory.store import spool
from backstory.store.repository import Repository


def refresh(project: Project) -> dict[str, str | None]:
    """Needs the lock and a committed index. Returns the blobs to commit."""
    store, tables = project.store, project.index.catalogue.calls
    waiting = spool.paths(store)

    def own(day: int) -> list[tuple[str, Call]]:
        return list(tables.around(day * DAY, (day + 1) * DAY, store.writer))

    with damage_detected(), upkeep.indexing(project) as indexer:
        unshared = spool.read(waiting)
        for day in tables.due():
            found = own(day)
            unshared += (c for path, c in found if layout.is_local(path) and c.day == day)
            unshared += calls.withdrawals([c for _, c in found if not c.tokens and c.day == day])
            tables.set_own(day, usage_file.day_lines(day, calls.counted(c for _, c in found)))
        indexer.catch_up(ledgers := _append(project, unshared))
        for day in tables.due():
            tables.set_own(day, usage_file.day_lines(day, calls.counted(c for _, c in own(day))))
        indexer.commit()
        days = tables.own()
    path = layout.usage_path(store.writer)
    # An empty one is still written over an old one, because a missing file deletes nothing.
    if days or (store.backup / path).exists():
        store.write(path, usage_file.dump(project.id, store.writer, days))
    for taken in waiting:
        taken.unlink(missing_ok=True)
    return Repository(store).blobs_of([path, *ledgers])


def take_in_spool(project: Project) -> None:
    """Needs the lock, on a project that is in step."""
    if spool.paths(project.store):
        project.store.begin()
        Repository(project.store).commit(refresh(project))
        upkeep.finish(project)


def add(project: Project, new: list[Call], local: bool) -> int:
    """Needs the lock, on a project that is in step. Returns how many ledgers lacked any."""
    project.store.begin()
    with damage_detected(), upkeep.indexing(project) as indexer:
        indexer.catch_up(ledgers := _append(project, new, layout.OTHERS * local))
        indexer.commit()
    repository = Repository(project.store)
    repository.commit(repository.blobs_of(ledgers) | refresh(project))
    upkeep.finish(project)
    return len(ledgers)


def _append(project: Project, unshared: list[Call], under: str = "") -> list[str]:
    """Returns the ledgers that lacked any of these calls."""
    store, changed = project.store, []
    gone = records.load(store).events if unshared else set()
    days: dict[int, dict[str, Call]] = {}
    for call in unshared:
        days.setdefault(call.day, {})[call.id] = call
    for day, wanted in days.items():
        name = f"calls-{usage_file.date_of(day)}"
        path = under + layout.ledger_path(name, store.writer, usage_file.date_of(day))
        header = history.header_line(Header(FORMAT, project.id, name, "backstory", store.writer))
        store.mend([path])  # Or one that was cut short would take the place of its backup.
        kept = history.united(path, header, store.read(path))
        known = {event.id for event, _ in history.events_in(kept)}
        if new := [wanted[id_].anonymous() for id_ in sorted(wanted.keys() - known - gone)]:
            store.write(path, kept + msgspec.json.Encoder().encode_lines(new))
            changed.append(path)
    return changed
