"""What every kind of remote does for a project, and which of them it is linked to."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from backstory.config import repos
from backstory.services.progress import Progress
from backstory.services.project import Project

if TYPE_CHECKING:
    from backstory.model.forgetting import Forgotten
    from backstory.model.knowledge.graph import Graph
    from backstory.services.sharing.outbox import Outbox, Preview
    from backstory.services.sharing.pulling import Pulled
    from backstory.services.sharing.pushing import Pushed, PushPlan


class Reach(Struct, frozen=True):
    """How to pull. Git always gives everything, so it needs none of this."""

    trigger: str = "manual"
    refresh: bool = False
    """Read from the start."""
    timeline_limit: int | None = None


class Told(Struct):
    """What became of a forget record at one remote."""

    remote: str
    state: str
    """From best to worst: clean (it never held any), rewritten, deleted, kept (it has no way to
    delete), partly (it has another copy), refused (the rewrite) or waiting."""
    message: str | None = None
    other_refs: list[str] = field(default_factory=list)
    """Branches and tags on the remote that we do not rewrite."""


class Link(ABC):
    """Those that take `progress` hold the lock, use the network, and record how it went."""

    kind: str

    def __init__(self, project: Project, label: str, auto_push: bool) -> None:
        self.project, self.label, self.auto_push = project, label, auto_push

    @abstractmethod
    def on_forgetting(self) -> str:
        """What to tell someone who is about to take something back."""

    @abstractmethod
    def probe(self) -> None:
        """Without the lock, which a remote that hangs would keep from the person's commands."""

    @abstractmethod
    def pull(self, reach: Reach, progress: Progress) -> "Pulled": ...

    @abstractmethod
    def plan(self, reach: Reach, progress: Progress) -> "PushPlan":
        """Pull, and work out what would leave."""

    @abstractmethod
    def push(self, approved: "PushPlan", progress: Progress) -> "Pushed": ...

    @abstractmethod
    def take_back(self, scrubbed: "Graph", progress: Progress) -> Told:
        """Send the forget records and the scrubbed versions of what it had, and nothing else."""

    @abstractmethod
    def waiting(self, forgotten: "Forgotten") -> "Preview":
        """As of the last pull, like the next five."""

    @abstractmethod
    def listed(self, forgotten: "Forgotten") -> "Outbox":
        """What waits. It reads no session."""

    @abstractmethod
    def unsent(self) -> frozenset[str]:
        """The paths that wait, at even less cost."""

    @abstractmethod
    def lacks_knowledge(self, forgotten: "Forgotten") -> bool:
        """`unsent` may list a graph of which the remote has every version."""

    @abstractmethod
    def has_any(self, paths: Iterable[str]) -> bool:
        """Whether anything of these files of ours was pushed."""

    @abstractmethod
    def knowledge(self, forgotten: "Forgotten", ours: "Graph") -> "Graph":
        """Its winning version of each entity, as far as that can be told now."""

    @abstractmethod
    def past_knowledge(self) -> Iterable[bytes]:
        """Files among which is every version of an entity that it holds."""

    def health(self, pending_triggers: list[str]) -> dict[str, Any] | None:
        """What `status` has to say beyond what all remotes have."""
        return None


def of(project: Project) -> list[Link]:
    """Git comes first: joining its store can change the project's id."""
    from backstory.services.sharing.git_link import GitLink

    if project.binding.clone_of:
        return [GitLink(project, project.binding.clone_of, False)]
    answer = repos.answer_for(project.binding)
    found: list[Link] = []
    if answer and answer.remote:
        found.append(GitLink(project, answer.remote, answer.auto_push))
    if answer and answer.mubit:
        from backstory.services.mubit.mubit_link import MubitLink

        found.append(MubitLink(project, answer.mubit))
    return found


def labels(linked: Iterable[Link]) -> str:
    return " and ".join(link.label for link in linked)
