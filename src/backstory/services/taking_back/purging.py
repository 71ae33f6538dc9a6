"""Removing what was forgotten from this machine, and finding it in the remote's history."""

from collections.abc import Iterable, Iterator, Mapping

from backstory.model import layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph_file
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.services.taking_back import set_aside
from backstory.store import forgotten as records
from backstory.store import sync_state
from backstory.store.repository import PULLED, Repository
from backstory.system import files


def is_due(project: Project, forgotten: Forgotten, changed: Iterable[str]) -> bool:
    """Whether a record is new, or something forgotten has come back."""
    if not forgotten:
        return False
    if files.read_note(project.state / "applied").split() != forgotten.names:
        return True
    paths = [*changed, *project.store.graph_paths()]
    return any(cleaned(forgotten, data) is not data for data in map(project.store.read, paths))


def note_applied(project: Project, forgotten: Forgotten) -> None:
    if forgotten:
        files.replace(project.state / "applied", "\n".join(forgotten.names).encode())


def purge_files(project: Project, forgotten: Forgotten) -> None:
    """Purge history files. What only a teammate's record forgets of ours is set aside instead."""
    store = project.store
    files.replace(store.shred_due, b"")
    (project.state / "applied").unlink(missing_ok=True)
    own_paths = records.authored(store)
    ours = Forgotten({path: r for path, r in forgotten.records.items() if path in own_paths})
    for path in store.history():
        data = store.read(path)
        if (kept := forgotten.history(data)) is data:
            continue
        is_session = store.is_own_work(path) and not layout.is_ledger(path)
        if is_session and (spared := ours.history(data)) != kept:
            set_aside.keep_history(project, path, spared)
        store.write(path, kept)
    set_aside.keep_knowledge(project, ours, forgotten)
    for path in {*store.listed(layout.SET_ASIDE), *store.listed(layout.SET_ASIDE, store.backup)}:
        store.write(path, cleaned(ours, files.read(store.backup / path) or store.read(path)))
    files.remove_tree(store.root / layout.DAMAGED)
    # Whatever else is here came by hand, or is a write that a crash cut short.
    for top in (store.root, store.backup):
        for name, (size, _) in list(files.walk(top)):
            path = name[len(str(top)) + 1 :]
            if path.startswith((".git/", layout.SET_ASIDE)) and not path.endswith(".tmp"):
                continue
            if path.endswith(".tmp"):
                (top / path).unlink()
            elif (
                not layout.history_name(path)
                and path not in store.graph_paths()
                and size <= layout.MAX_FILE
            ):
                data = files.read(top / path)
                if cleaned(forgotten, data) is not data:
                    (top / path).unlink()


def cleaned(forgotten: Forgotten, data: bytes, new_versions: Mapping[str, bytes] = {}) -> bytes:
    """Any file without what is forgotten: the same object if that is nothing."""
    if not (b'"nodes"' in data and forgotten.may_be_in_graph(data)):
        return forgotten.history(data, new_versions)
    try:
        whole = graph_file.parse(data, None)[0]
    except BadRecord:
        return forgotten.history(data, new_versions)
    kept = forgotten.graph(whole)
    return data if kept == whole else graph_file.dump(kept)


def audit(project: Project, forgotten: Forgotten, tip: str | None) -> set[str]:
    """The objects in the history of `tip` that hold something forgotten."""
    if not forgotten and not project.store.shred_due.exists():
        return set()
    state = sync_state.load(project.store)
    known = state.audited_tip if state.audited_records == forgotten.names else None
    tainted = set()
    if tip and tip != known:
        found = versions(project, tip, known)
        tainted = {blob for blob, data in found if cleaned(forgotten, data) is not data}
    if tainted:
        files.replace(project.store.shred_due, b"")
    elif tip:
        state.audited_tip, state.audited_records = tip, forgotten.names
    state.remote_holds_forgotten = bool(tainted) or (not tip and state.remote_holds_forgotten)
    sync_state.save(project.store, state)
    return tainted


def versions(project: Project, tip: str, known: str | None = None) -> Iterator[tuple[str, bytes]]:
    repository = Repository(project.store)
    found = repository.read_blobs(repository.blobs_since(tip, known))
    return ((blob, data) for blob, data in found if data)


def shred(project: Project) -> None:
    """Leave no forgotten object in the store's git repository."""
    store, repository = project.store, Repository(project.store)
    store.begin()
    pulled = repository.ref(PULLED)
    # While the remote's history holds any, we keep none of that history, and fetch it each time.
    tip = None if audit(project, records.load(store), pulled) else pulled
    repository.move_onto(tip, repository.blobs_of([*store.other_shared(), *store.history()]))
    repository.shred()
    store.shred_due.unlink()
    upkeep.finish(project)
