"""Each day's usage in a set of stores, with every call counted once across all of them.

A day or a month is added up when a report first needs it, and kept until a call or a price changes.
Each store keeps only its own share, so that nothing outlives a `forget` in another store's cache.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import chain, groupby
from math import inf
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


Share = tuple[Project, str, Lines]
"""A store's lines for the period that begins on a date."""


class _Period(NamedTuple):
    """A day or a month that must be added up, or the part of it that is asked for."""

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
) -> Iterator[Share]:
    """Days are the user's own. Only `fine` lines name their session and branch."""
    kept = _Kept(scope, _day_of)
    found, due = kept.sorted_out(since, until, fine)
    yield from found
    for project, day, share in _shares(kept.stores, due):
        detailed = _summed(share, kept.prices)
        coarse = _grouped((Labels(*labels[:4]), sums) for labels, sums in detailed)
        kept.add(project, day, coarse, detailed)
        yield project, day.date, detailed if fine else coarse
    kept.save()


def by_month(
    scope: Sequence[Project], since: datetime | None, until: datetime | None
) -> Iterator[Share]:
    """The days' coarse lines, added up."""
    kept = _Kept(scope, _month_of)
    found, due = kept.sorted_out(since, until, fine=False)
    yield from found
    if not due:
        return
    span = datetime.fromtimestamp(due[0].start), datetime.fromtimestamp(due[-1].end)
    days = defaultdict[tuple[Project, str], Lines](list)
    for project, day, lines in by_day(scope, *span, fine=False):
        days[project, day[:7]] += lines
    for month in due:
        for project in month.stores:
            kept.add(project, month, lines := _grouped(days[project, month.date[:7]]), [])
            yield project, month.date, lines
    kept.save()


def prepare(*scope: Project) -> None:
    """Add up the days and months that a report on these projects would have to."""
    list(by_month(scope, None, None))


class _Kept:
    """The sums that some stores keep for one kind of period."""

    def __init__(
        self, scope: Sequence[Project], period_of: Callable[[date], tuple[date, date]]
    ) -> None:
        self.stores = sorted(scope, key=lambda p: (bool(p.binding.clone_of), p.id, p.store.writer))
        self.prices, self._period_of = Prices(), period_of
        self._name = " ".join([period_of.__name__, *(p.store.writer for p in self.stores)])
        self._fresh = defaultdict[Project, list[tuple[str, str, bytes, bytes, bytes]]](list)

    def sorted_out(
        self, since: datetime | None, until: datetime | None, fine: bool
    ) -> tuple[list[Share], list[_Period]]:
        """What still holds, and what is due, in order."""
        first, last = (since.date() if since else date.min), (until.date() if until else date.max)
        earliest, latest = (
            (since.timestamp() if since else -inf),
            (until.timestamp() if until else inf),
        )

        def look(index: Index) -> tuple[dict[int, bytes], dict[str, tuple[bytes, Lines]]]:
            rows = index.catalogue.calls.sums(self._name, first, last, fine)
            kept = {day: (signature, _decode(lines)) for day, signature, lines in rows}
            return index.catalogue.calls.stamps(), kept

        known = {project: upkeep.read(project, look) for project in self.stores}
        days = {
            d
            for stamps, _ in known.values()
            for d in stamps
            if earliest < (d + 1) * DAY and d * DAY < latest
        }
        found, due = list[Share](), []
        for name, whole in self._periods(days):
            start, end = max(whole[0], earliest), min(whole[1], latest)
            if start >= end:
                continue
            touched = range(int(start // DAY), int(-(-end // DAY)))
            stamps = {p: list(map(known[p][0].get, touched)) for p in self.stores}
            signature = msgspec.msgpack.encode(
                (start, end, [*stamps.values()], self.prices.version)
            )
            kept = {p: known[p][1].get(name, (b"", [])) for p in self.stores if any(stamps[p])}
            if all(made_from == signature for made_from, _ in kept.values()):
                found += ((project, name, lines) for project, (_, lines) in kept.items())
            else:
                due.append(_Period(name, start, end, (start, end) == whole, signature, list(kept)))
        return found, due

    def add(self, project: Project, period: _Period, coarse: Lines, fine: Lines) -> None:
        if period.is_whole:
            both = msgspec.json.encode(coarse), msgspec.json.encode(fine)
            self._fresh[project].append((self._name, period.date, period.signature, *both))

    def save(self) -> None:
        for project, rows in self._fresh.items():
            project.index.catalogue.calls.keep_sums(rows)

    def _periods(self, days: set[int]) -> Iterator[tuple[str, tuple[float, float]]]:
        """The user's that overlap these days in UTC, each with its start and end."""
        dates = {date.fromtimestamp(day * DAY + second) for day in days for second in (0, DAY - 1)}
        for bounds in sorted(set(map(self._period_of, dates))):
            start, end = (datetime.combine(day, time()).timestamp() for day in bounds)
            yield bounds[0].isoformat(), (start, end)


def _day_of(day: date) -> tuple[date, date]:
    return day, day + timedelta(1)


def _month_of(day: date) -> tuple[date, date]:
    return date(day.year, day.month, 1), date(day.year + day.month // 12, day.month % 12 + 1, 1)


def _shares(
    stores: list[Project], due: list[_Period]
) -> Iterator[tuple[Project, _Period, list[Call]]]:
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


def _records(days: list[_Period], index: Index) -> dict[str, list[Call]]:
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
