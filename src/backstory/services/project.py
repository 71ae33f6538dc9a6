"""A set-up repository: its binding, its store and its index."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from backstory.config import bindings
from backstory.config.bindings import Binding
from backstory.model import layout
from backstory.model.errors import BadUsage, IndexBehind, NotSetUp
from backstory.model.events import Event, key_of, parse_event
from backstory.store.store import Store
from backstory.system.checkouts import Checkout, checkout_around, checkout_at

if TYPE_CHECKING:
    from backstory.index.catalogue import Location
    from backstory.index.index import Index


class Project:
    def __init__(self, binding: Binding, worktree: Path | None = None) -> None:
        self.binding = binding
        self.root, self.state = Path(binding.root), binding.folder
        self.worktree = worktree or self.root
        """Where the person or agent is working, which may be on another branch than `root`."""
        self.meaning = self.state / "meaning"
        self.store = Store(
            self.root / layout.STORE,
            self.state,
            binding.writer,
            self.id,
            self.actor,
            binding.shares_sessions,
        )

    @property
    def id(self) -> str:
        return self.binding.project.value

    @property
    def actor(self) -> str:
        return self.binding.actor.value

    def reload(self) -> None:
        """Take in what another command changed while this one waited for the lock."""
        self.close_index()
        binding = bindings.load(self.binding.writer)
        if binding is None:
            raise NotSetUp(f"The history of {self.root} was purged.", hint="Run `backstory init`.")
        self.binding, store = binding, self.store
        store.project, store.actor, store.shares_sessions = (
            self.id,
            self.actor,
            binding.shares_sessions,
        )

    @cached_property
    def index(self) -> "Index":
        """Raises IndexDamaged. Reach it through `upkeep`, which rebuilds it then."""
        from backstory.index.index import Index

        return Index(self.state / "index")

    def event_at(self, key: int, place: "Location") -> Event:
        """Read from the store, where the index says that it is."""
        event = parse_event(self.store.read_part(place.path, place.offset, place.length))
        if event is None or key_of(event.id) != key:
            raise IndexBehind(f"{place.path} changed after it was indexed.")
        return event

    def close_index(self) -> None:
        if index := self.__dict__.pop("index", None):
            index.close()

    def discard_index(self) -> None:
        (self.state / "index/catalogue.db").unlink(missing_ok=True)


def checkout_of(cwd: Path) -> Checkout:
    if checkout := checkout_around(cwd):
        return checkout
    raise NotSetUp(
        f"{cwd} is not in a git repository.",
        hint="Go to the repository where you use your agent, or pass --cwd.",
    )


def project_at(cwd: Path) -> Project:
    checkout = checkout_of(cwd)
    if binding := bindings.of_checkout(checkout):
        return Project(binding, checkout.top)
    raise NotSetUp(f"Backstory is not set up in {checkout.top}.", hint="Run `backstory init`.")


def not_checked_out(project: str, consequence: str) -> BadUsage:
    return BadUsage(
        f"{project} is not checked out here, so {consequence}.",
        hint="Clone it and run `backstory init` there.",
    )


def all_projects() -> list[Project]:
    """Every set-up repository whose checkout is still where it was last seen."""
    projects = []
    for known in bindings.load_all():
        checkout = checkout_at(Path(known.root)) if known.has_checkout else None
        if checkout and (binding := bindings.of_checkout(checkout)):
            projects.append(Project(binding))
    return projects


def every_project() -> list[Project]:
    """The set-up repositories, then the pull-only clones."""
    return [*all_projects(), *(Project(b) for b in bindings.load_all() if b.clone_of)]
