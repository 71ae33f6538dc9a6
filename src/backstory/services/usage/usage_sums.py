"""Each day's usage in a set of stores, with every call counted once across all of them.

A day is added up when a report first needs it, and kept until a call or a price changes. Each
store keeps only its own share, so that nothing outlives a `forget` in another store's cache.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple

from backstory.index.index import Index
from backstory.model.events import Tokens
from backstory.model.usage import calls
from backstory.model.usage.calls import DAY, INJECTED, Call
from backstory.model.usage.prices import Rates
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.services.usage.pricing import Prices


class Labels(NamedTuple):
    source: str
    actor: str
    agent: str
    model: str
    session: str = ""
    branch: str = ""


Sums = tuple[int, int, int, int, int, int, int, int]
"""Calls with usage; their four kinds of token; how many of them have no price; what the rest cost,
in billionths of a dollar; and the calls and sessions with no usage."""

Lines = list[tuple[Labels, Sums]]
_decode = msgspec.json.Decoder(Lines).decode


class _Day(NamedTuple):
    """One that must be added up, or the part of it that is asked for."""

    date: str
    start: float
    end: float
    is_whole: bool
    signature: bytes
    stores: list[Project]
    """Those that may have calls in it."""


def added(parts: Iterable[Sums]) -> Sums:
    return tuple(map(sum, zip((0,) * 8, *parts, strict=True)))  # type: ignore[return-value]


def by_day(
    scope: Sequence[Project], since: datetime | None, until: datetime | None, fine: bool
) -> Iterator[tuple[Project, str, Lines]]:
    """Days are the user's own. Only `fine` lines name their session and branch."""
    stores = sorted(scope, key=lambda p: (bool(p.binding.clone_of), p.id, p.store.writer))
    name, prices = " ".join(project.store.writer for project in stores), Prices()
    first, last = (since.date() if since else date.min), (until.date() if until else date.max)

    def look(index: Index) -> tuple[dict[int, bytes], dict[str, tuple[bytes, Lines]]]:
        rows = index.catalogue.calls.sums(name, first, last, fine)
        kept = {day: (signature, _decode(lines)) for day, signature, lines in rows}
        return index.catalogue.calls.stamps(), kept

    known = {project: upkeep.read(project, look) for project in stores}
    due = []
    for day, whole in _local_days({day for stamps, _ in known.values() for day in stamps}):
        start = max(whole[0], since.timestamp()) if since else whole[0]
        end = min(whole[1], until.timestamp()) if until else whole[1]
        if start >= end:
            continue
        touched = range(int(start // DAY), int(-(-end // DAY)))
        stamps = {p: [known[p][0].get(number) for number in touched] for p in stores}
        signature = msgspec.msgpack.encode((start, end, list(stamps.values()), prices.version))
        kept = {p: known[p][1].get(day, (b"", [])) for p in stores if any(stamps[p])}
        if all(made_from == signature for made_from, _ in kept.values()):
            yield from ((project, day, lines) for project, (_, lines) in kept.items())
        else:
            due.append(_Day(day, start, end, (start, end) == whole, signature, list(kept)))
    fresh = defaultdict[Project, list[tuple[str, str, bytes, bytes, bytes]]](list)
    for project, period, share in _shares(stores, due):
        detailed = _summed(share, prices)
        coarse = _grouped((Labels(*labels[:4]), sums) for labels, sums in detailed)
        if period.is_whole:
            both = msgspec.json.encode(coarse), msgspec.json.encode(detailed)
            fresh[project].append((name, period.date, period.signature, *both))
        yield project, period.date, detailed if fine else coarse
    for project, rows in fresh.items():
        project.index.catalogue.calls.keep_sums(rows)


def prepare(*scope: Project) -> None:
    """Add up the days that a report on these projects would have to."""
    list(by_day(scope, None, None, fine=False))


def _local_days(days: set[int]) -> Iterator[tuple[str, tuple[float, float]]]:
    """The user's days that overlap these in UTC, each with its start and end."""
    dates = {date.fromtimestamp(day * DAY + second) for day in days for second in (0, DAY - 1)}
    for day in sorted(dates):
        start, end = (datetime.combine(d, time()).timestamp() for d in (day, day + timedelta(1)))
        yield day.isoformat(), (start, end)


def _shares(stores: list[Project], due: list[_Day]) -> Iterator[tuple[Project, _Day, list[Call]]]:
    """A call that several stores hold is the first one's."""
    # Each look at a store has a fixed cost, and all of history might not fit in memory.
    for _, month in groupby(due, key=lambda day: day.date[:7]):
        days = list(month)
        found = {
            p: upkeep.read(p, partial(_records, [day for day in days if p in day.stores]))
            for p in stores
        }
        for day in days:
            records = {project: found[project].pop(day.date) for project in day.stores}
            holders = {(c.id, c.session): p for p in reversed(records) for c in records[p]}
            shares: dict[Project, list[Call]] = {project: [] for project in records}
            for call in calls.counted(chain(*records.values())):
                if day.start <= call.ts.timestamp() < day.end:
                    shares[holders[call.id, call.session]].append(call)
            yield from ((project, day, share) for project, share in shares.items())


def _records(days: list[_Day], index: Index) -> dict[str, list[Call]]:
    around = index.catalogue.calls.around
    return {day.date: [call for _, call in around(day.start, day.end)] for day in days}


def _summed(share: list[Call], prices: Prices) -> Lines:
    """Calls at the same rates are added up first, and priced together."""
    alike = defaultdict[tuple[tuple[str, ...], Rates | None], list[Call]](list)
    for c in share:
        rates = None if c.source == INJECTED else prices.for_call(c)
        alike[(c.source, c.actor, c.agent, c.model, c.session, c.branch), rates].append(c)
    return _grouped(
        (Labels(*names), _sums(group, rates)) for (names, rates), group in alike.items()
    )


def _sums(group: list[Call], rates: Rates | None) -> Sums:
    counts = [astuple(call.tokens) for call in group if call.tokens]
    t = Tokens(*map(sum, zip(*counts, strict=True)))
    long_cache = sum(
        min(c.long_cache, c.tokens.cache_write) for c in group if c.long_cache and c.tokens
    )
    made = sum(call.count for call in group if call.tokens)
    priced = (0, round(rates.cost(t, long_cache) * 1e9)) if rates else (made, 0)
    unrecorded = len(group) - len(counts)
    return made, t.input, t.output, t.cache_read, t.cache_write, *priced, unrecorded


def _grouped(lines: Iterable[tuple[Labels, Sums]]) -> Lines:
    groups = defaultdict[Labels, list[Sums]](list)
    for labels, sums in lines:
        groups[labels].append(sums)
    return [(labels, added(parts)) for labels, parts in groups.items()]
