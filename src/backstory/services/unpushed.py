"""What waits to be pushed, in as much detail as can be had quickly."""

from msgspec import Struct

from backstory.model import layout
from backstory.services import outbox
from backstory.services.outbox import Preview
from backstory.services.project import Project
from backstory.store import forgotten
from backstory.store.repository import BRANCH, PULLED, Repository
from backstory.system import files

_MOST_BYTES = 5 * 2**20


class Rough(Struct):
    sessions: int
    has_knowledge: bool


def waiting(project: Project) -> Preview | Rough:
    """A preview reads all that waits, and the whole graph if any of it does."""
    store, repository = project.store, Repository(project.store)
    tip = repository.ref(PULLED)
    paths = [each.path for each in repository.differences(tip, repository.ref(BRANCH)) if each.new]
    if sum(size for _, (size, _) in files.stamped(store.root / p for p in paths)) <= _MOST_BYTES:
        return outbox.waiting(project, forgotten.load(store), tip)[1]
    own = (path for path in paths if store.is_own(path) and not layout.is_ledger(path))
    sessions = {name.escaped_session for name in map(layout.history_name, own) if name}
    return Rough(len(sessions), layout.graph_path(project.id) in paths)
