"""`status`, `projects` and `index`: what is set up, and what is stored."""

import os
from collections import Counter
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from backstory.config import bindings, models
from backstory.index import meaning
from backstory.index.index import Index, damage_detected
from backstory.index.meaning import Meaning
from backstory.model.display import counted
from backstory.model.errors import IndexDamaged
from backstory.services import background, upkeep
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.sharing import syncing
from backstory.store.cursors import Cursors


class Status(Struct):
    project: str
    project_source: str
    actor: str
    actor_source: str
    writer: str
    root: str
    store: str
    backup: str
    sessions: int
    agents: dict[str, int]
    last_activity: datetime | None
    problems: int
    search: str
    """`hybrid`, `embedding` while vectors are still to come, or `keyword` if they are off."""
    worker: int | None
    sync: syncing.SyncStatus


class KnownProject(Struct):
    project: str
    root: str
    actor: str
    present: bool
    """False if the checkout has moved or gone. Its backup is kept."""
    backup: str
    other_roots: list[str]


def status(project: Project) -> Status:
    sync = syncing.status(project)

    def look(index: Index) -> Status:
        binding, agents = project.binding, index.catalogue.sessions_by_agent()
        return Status(
            project=project.id,
            project_source=binding.project.source,
            actor=project.actor,
            actor_source=binding.actor.source,
            writer=binding.writer,
            root=binding.root,
            store=str(project.store.root),
            backup=str(project.store.backup),
            sessions=sum(agents.values()),
            agents=agents,
            last_activity=index.catalogue.last_activity(),
            problems=len(index.catalogue.problems())
            + len(transcript_problems(project))
            + len(sync.problems),
            search=_search_state(project, index),
            worker=background.worker_pid(),
            sync=sync,
        )

    return upkeep.read(project, look)


def _search_state(project: Project, index: Index) -> str:
    if not models.chosen():
        return "keyword"
    if not meaning.exists(project.meaning):
        return "embedding"
    with suppress(IndexDamaged), damage_detected(), closing(Meaning(project.meaning)) as passages:
        if passages.fact("through") == index.catalogue.version() and not passages.has_waiting():
            return "hybrid"
    return "embedding"


def known_projects() -> list[KnownProject]:
    return [
        KnownProject(
            project=binding.project.value,
            root=binding.root,
            actor=binding.actor.value,
            present=binding.has_checkout,
            backup=str(binding.folder / "backup"),
            other_roots=binding.other_roots,
        )
        for binding in bindings.load_all()
        if not binding.clone_of
    ]


def reindex(project: Project, rebuild: bool, progress: Progress = SILENT) -> int:
    """Returns the number of events indexed."""
    with upkeep.changing(project, rebuild, progress, thorough=True):
        return project.index.catalogue.event_count()


def unread_sessions(project: Project) -> list[str]:
    """A sentence for each place where an agent keeps sessions in a form that is not read."""
    from backstory.agents.registry import AGENTS

    roots = {project.binding.root, *project.binding.other_roots}
    return [
        f"{agent.label} keeps {counted(number, 'session')} of this repository in a form that "
        f"Backstory does not read: {place}"
        for agent in AGENTS.values()
        for place, number in Counter(agent.unread(os.environ, Path.home(), roots).values()).items()
    ]


def transcript_problems(project: Project) -> list[tuple[str, str]]:
    return [
        (path, problem)
        for path, problem in Cursors(project.state).problems()
        if os.path.exists(path) or os.path.isfile(path.rpartition("#")[0])
    ]
