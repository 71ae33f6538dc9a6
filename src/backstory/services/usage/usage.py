"""`usage`: what each person, repository and model used, and what that would cost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product

from msgspec import Struct

from backstory.index.catalogue import Filters
from backstory.model.errors import Busy
from backstory.model.usage.calls import INJECTED, OWN
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.services.usage import usage_sums
from backstory.services.usage.usage_sums import Sums
from backstory.store import spool

DIMENSIONS = ("actor", "project", "team", "model", "agent", "day", "month", "branch", "session")
PERIODS = ("day", "month")


class Figures(Struct):
    """None is unknown. Where only part is unknown, a figure covers the rest."""

    calls: int
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cost_usd: float | None
    unpriced: int
    """Calls whose model has no known price."""
    unrecorded: int
    """Sessions and proxied calls that gave no usage."""

    @property
    def tokens(self) -> int:
        return sum(filter(None, (self.input, self.output, self.cache_read, self.cache_write)))


class Row(Struct):
    labels: tuple[str | None, ...]
    figures: Figures


class Report(Struct):
    rows: list[Row]
    """In order of time, and then the dearest first."""
    total: Figures
    own: Figures
    """The part of the total that went on Backstory's own model calls."""
    injected_tokens: int
    """An estimate of what we told agents. It is part of their input."""
    unpriced_models: list[str]


def report(scope: Sequence[Project], by: Sequence[str], filters: Filters) -> Report:
    for project in scope:
        catch_up(project)
    teams = _teams(scope) if "team" in by else {}
    editors = _editors(scope, filters.file) if filters.file else None
    fine = editors is not None or "session" in by or "branch" in by
    groups = defaultdict[tuple[str, ...], list[Sums]](list)
    parts = defaultdict[str, list[Sums]](list)
    unpriced = set()
    shares = (
        usage_sums.by_day(scope, filters.since, filters.until, fine)
        if fine or "day" in by
        else usage_sums.by_month(scope, filters.since, filters.until)
    )
    for project, day, lines in shares:
        shared = {"project": [project.id], "day": [day], "month": [day[:7]]}
        shared["team"] = teams.get(project, [])
        for labels, sums in lines:
            if (
                (filters.actor and labels.actor.casefold() != filters.actor.casefold())
                or (filters.agent and labels.agent != filters.agent)
                or (editors is not None and labels.session not in editors)
            ):
                continue
            parts[labels.source if labels.source in (OWN, INJECTED) else ""].append(sums)
            if labels.source != INJECTED:
                for key in product(*(shared.get(d) or [getattr(labels, d)] for d in by)):
                    groups[key].append(sums)
                if sums[5]:
                    unpriced.add(labels.model)
    rows = [Row(tuple(k or None for k in key), _figures(sums)) for key, sums in groups.items()]
    rows.sort(key=lambda row: _order(row, by))
    total, own = _figures(parts[""] + parts[OWN]), _figures(parts[OWN])
    return Report(rows, total, own, _figures(parts[INJECTED]).tokens, sorted(unpriced))


def catch_up(project: Project) -> None:
    """Take in what the proxy and our own calls have left, unless another command is at work."""
    if spool.paths(project.store) and not project.store.lock.is_taken():
        from backstory.services.usage import usage_files

        with suppress(Busy), upkeep.changing(project):
            usage_files.take_in_spool(project)


def titles(scope: Sequence[Project], sessions: set[str]) -> dict[str, str]:
    found = (
        session
        for project in scope
        for session in upkeep.read(project, lambda i: list(map(i.catalogue.session, sessions)))
    )
    return {session.id: session.label for session in found if session}


def _figures(parts: Iterable[Sums]) -> Figures:
    calls, *tokens, unpriced, billionths, unrecorded = usage_sums.added(parts)
    a, b, c, d = tokens if calls or not unrecorded else [None] * 4
    cost = billionths / 1e9 if calls > unpriced or not (calls or unrecorded) else None
    return Figures(calls, a, b, c, d, cost, unpriced, unrecorded)


def _order(row: Row, by: Sequence[str]) -> tuple[list[str], float, int, list[str]]:
    names = [label or "" for label in row.labels]
    when = [name for dimension, name in zip(by, names, strict=True) if dimension in PERIODS]
    return when, -(row.figures.cost_usd or 0), -row.figures.tokens, names


def _teams(scope: Sequence[Project]) -> dict[Project, list[str]]:
    from backstory.config import teams
    from backstory.services.scoping import World

    world = World(teams.load())
    return {project: world.teams_of(project) or [""] for project in scope}


def _editors(scope: Sequence[Project], pattern: str) -> set[str]:
    return {
        session
        for project in scope
        for session in upkeep.read(project, lambda i: i.catalogue.sessions_that_edited(pattern))
    }
