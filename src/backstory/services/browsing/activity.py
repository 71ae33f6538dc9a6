"""How much has happened, and when, without reading any session."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time

from backstory.config import teams
from backstory.index import counts
from backstory.index.catalogue import Catalogue
from backstory.services import selection, upkeep
from backstory.services.project import Project


def by_day(scope: Sequence[Project], since: date) -> Counter[str]:
    """How many sessions began on each of the user's days."""
    start = datetime.combine(since, time()).timestamp()
    return _added(scope, lambda catalogue: counts.sessions_by_day(catalogue, start))


def by_agent(scope: Sequence[Project]) -> Counter[str]:
    return _added(scope, Catalogue.sessions_by_agent)


def knowledge(scope: Sequence[Project]) -> int:
    return _added(scope, lambda catalogue: {"": counts.knowledge(catalogue)}).total()


def knowledge_by_team() -> dict[str, int]:
    """Whether or not it is selected."""
    found = {}
    for name in teams.load().teams:
        found[name] = knowledge(members := selection.projects([name]))
        for project in members:
            project.close_index()
    return found


def _added(
    scope: Sequence[Project], count: Callable[[Catalogue], Mapping[str, int]]
) -> Counter[str]:
    """Checkouts of one project hold much the same, so the fuller one stands."""
    projects: dict[str, Counter[str]] = {}
    for project in scope:
        found = Counter(upkeep.read(project, lambda index: count(index.catalogue)))
        projects[project.id] = projects.get(project.id, Counter()) | found
    return sum(projects.values(), Counter())
