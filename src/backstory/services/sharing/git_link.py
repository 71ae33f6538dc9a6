"""A git remote, as one of a project's links."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from backstory.model import addresses, layout
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge.graph import Graph
from backstory.remotes.git_remote import BRANCH, GitRemote
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.services.sharing import outbox, pulling, remote_graph
from backstory.services.sharing.links import Link, Reach, Told
from backstory.services.sharing.outbox import Outbox, Preview
from backstory.services.sharing.pulling import Pulled
from backstory.store import repository, sync_state
from backstory.store.repository import PULLED, Repository

if TYPE_CHECKING:
    from backstory.services.sharing.pushing import Pushed, PushPlan

_differences: dict[str, tuple[object, frozenset[str]]] = {}


class GitLink(Link):
    kind = sync_state.GIT

    def __init__(self, project: Project, address: str, auto_push: bool) -> None:
        super().__init__(project, addresses.label(address), auto_push)
        self.address, self.repository = address, Repository(project.store)

    @property
    def tip(self) -> str | None:
        return self.repository.ref(PULLED)

    def on_forgetting(self) -> str:
        return "its history may be rewritten"

    def probe(self) -> None:
        GitRemote(self.address, self.repository.git).refs(timeout=20)

    def pull(self, reach: Reach, progress: Progress) -> Pulled:
        return pulling.pull(self.project, progress)

    def plan(self, reach: Reach, progress: Progress) -> "PushPlan":
        from backstory.services.sharing import pushing

        return pushing.plan(self.project, progress)

    def push(self, approved: "PushPlan", progress: Progress) -> "Pushed":
        from backstory.services.sharing import pushing

        return pushing.push(self.project, approved, progress)

    def take_back(self, scrubbed: Graph, progress: Progress) -> Told:
        from backstory.services.sharing import linking, pushing

        with pulling.exchange(self.project, "forget", progress) as current:
            refs = current.remote.refs() or []
            linking.check_destination(self.project, current.remote)
            pushed = pushing.send(current, Outbox(graph=scrubbed), self.project.id)
        refused = pushed.rewrite_refused is not None
        state = "refused" if refused else "rewritten" if pushed.rewritten else "clean"
        return Told(self.label, state, pushed.rewrite_refused, [r for r in refs if r != BRANCH])

    def waiting(self, forgotten: Forgotten) -> Preview:
        return outbox.waiting(self.project, forgotten, self.tip)[1]

    def listed(self, forgotten: Forgotten) -> Outbox:
        return outbox.listed(self.project, forgotten, self.tip)[0]

    def unsent(self) -> frozenset[str]:
        """Git is asked again only when either commit has moved."""
        commits, writer = (
            (self.tip, self.repository.ref(repository.BRANCH)),
            self.project.store.writer,
        )
        known = _differences.get(writer)
        if known is None or known[0] != commits:
            paths = frozenset(c.path for c in self.repository.differences(*commits) if c.new)
            known = _differences[writer] = commits, paths
        return known[1]

    def lacks_knowledge(self, forgotten: Forgotten) -> bool:
        return not self.unsent().isdisjoint(layout.graph_paths(self.project.id))

    def has_any(self, paths: Iterable[str]) -> bool:
        return any(self.repository.file_at(self.tip, path) for path in paths)

    def knowledge(self, forgotten: Forgotten, ours: Graph) -> Graph:
        return forgotten.graph(remote_graph.whole(self.project, self.tip))

    def past_knowledge(self) -> Iterable[bytes]:
        from backstory.services.taking_back import purging

        return (data for _, data in purging.versions(self.project, self.tip)) if self.tip else ()
