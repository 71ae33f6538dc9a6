"""Each day's usage in a set of stores, with every call counted once across all of them.

A day is added up when a report first needs it, and kept until a call or a price changes. Each
store keeps only its own share, so that nothing outlives a `forget` in another store's cache.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import msgspec

from backstory.index.index import Index
from backstory.model import calls
from backstory.model.calls import DAY, INJECTED, Call
from backstory.services import upkeep
from backstory.services.pricing import Prices
from backstory.services.project import Project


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


def added(parts: Iterable[Sums]) -> Sums:
    return tuple(map(sum, zip((0,) * 8, *parts, strict=True)))  # type: ignore[return-value]


def by_day(
    scope: Sequence[Project], since: datetime | None, until: datetime | None, fine: bool
) -> Iterator[tuple[Project, str, Lines]]:
    """Days are the user's own. Only `fine` lines name their session and branch."""
    stores = sorted(scope, key=lambda p: (bool(p.binding.clone_of), p.id, p.store.writer))
    name, prices = " ".join(project.store.writer for project in stores), Prices()

    def look(index: Index) -> tuple[dict[int, bytes], dict[str, tuple[bytes, bytes]]]:
        return index.catalogue.calls.stamps(), index.catalogue.calls.sums(name, fine)

    known = {project: upkeep.read(project, look) for project in stores}
    fresh = defaultdict[Project, list[tuple[str, str, bytes, bytes, bytes]]](list)
    for day, whole in _local_days({day for stamps, _ in known.values() for day in stamps}):
        start = max(whole[0], since.timestamp()) if since else whole[0]
        end = min(whole[1], until.timestamp()) if until else whole[1]
        if start >= end:
            continue
        touched = range(int(start // DAY), int(-(-end // DAY)))
        stamps = {p: [known[p][0].get(number) for number in touched] for p in stores}
        signature = msgspec.msgpack.encode((start, end, list(stamps.values()), prices.version))
        kept = {p: known[p][1].get(day, (b"", b"")) for p in stores if any(stamps[p])}
        if all(made_from == signature for made_from, _ in kept.values()):
            yield from ((project, day, _decode(lines)) for project, (_, lines) in kept.items())
            continue
        for project, share in _shares(list(kept), start, end).items():
            detailed = _grouped(_line(call, prices) for call in share)
            coarse = _grouped((Labels(*labels[:4]), sums) for labels, sums in detailed)
            if (start, end) == whole:
                encode = msgspec.json.encode
                fresh[project].append((name, day, signature, encode(coarse), encode(detailed)))
            yield project, day, detailed if fine else coarse
    for project, rows in fresh.items():
        project.index.catalogue.calls.keep_sums(rows)


def prepare(project: Project) -> None:
    """Add up the days that a report on this project alone would have to."""
    list(by_day([project], None, None, fine=False))


def _local_days(days: set[int]) -> Iterator[tuple[str, tuple[float, float]]]:
    """The user's days that overlap these in UTC, each with its start and end."""
    dates = {date.fromtimestamp(day * DAY + second) for day in days for second in (0, DAY - 1)}
    for day in sorted(dates):
        start, end = (datetime.combine(d, time()).timestamp() for d in (day, day + timedelta(1)))
        yield day.isoformat(), (start, end)


def _shares(stores: list[Project], start: float, end: float) -> dict[Project, list[Call]]:
    """A call that several stores hold is the first one's."""

    def look(index: Index) -> list[Call]:
        return [call for _, call in index.catalogue.calls.around(start, end)]

    records = {project: upkeep.read(project, look) for project in stores}
    holders = {(c.id, c.session): p for p in reversed(stores) for c in records[p]}
    shares: dict[Project, list[Call]] = {project: [] for project in stores}
    for call in calls.counted(call for found in records.values() for call in found):
        if start <= call.ts.timestamp() < end:
            shares[holders[call.id, call.session]].append(call)
    return shares


def _line(call: Call, prices: Prices) -> tuple[Labels, Sums]:
    labels = Labels(call.source, call.actor, call.agent, call.model, call.session, call.branch)
    if not (t := call.tokens):
        return labels, (0, 0, 0, 0, 0, 0, 0, 1)
    prompt = 0 if call.whole_run else t.prompt
    rates = None if call.source == INJECTED else prices.rates(call.model, prompt, call.ts)
    priced = (0, round(rates.cost(t, call.long_cache) * 1e9)) if rates else (1, 0)
    return labels, (1, t.input, t.output, t.cache_read, t.cache_write, *priced, 0)


def _grouped(lines: Iterable[tuple[Labels, Sums]]) -> Lines:
    groups = defaultdict[Labels, list[Sums]](list)
    for labels, sums in lines:
        groups[labels].append(sums)
    return [(labels, added(parts)) for labels, parts in groups.items()]
