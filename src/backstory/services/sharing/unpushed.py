"""What waits to be pushed, in as much detail as can be had quickly."""

from collections.abc import Sequence

from msgspec import Struct

from backstory.model import layout
from backstory.services.project import Project
from backstory.services.sharing import outbox
from backstory.services.sharing.links import Link
from backstory.services.sharing.outbox import Preview
from backstory.store import forgotten
from backstory.system import files

_MOST_BYTES = 5 * 2**20


class Rough(Struct):
    sessions: int
    has_knowledge: bool


def waiting(project: Project, linked: Sequence[Link]) -> Preview | Rough:
    """A preview reads all that waits, and the whole graph if any of it does."""
    store, gone = project.store, forgotten.load(project.store)
    has_knowledge = any(link.lacks_knowledge(gone) for link in linked)
    paths = {path for link in linked for path in link.unsent()}
    if sum(size for _, (size, _) in files.stamped(store.root / p for p in paths)) <= _MOST_BYTES:
        return outbox.combined(link.waiting(gone) for link in linked)
    own = (path for path in paths if store.is_own(path) and not layout.is_ledger(path))
    sessions = {name.escaped_session for name in map(layout.history_name, own) if name}
    return Rough(len(sessions), has_knowledge)
