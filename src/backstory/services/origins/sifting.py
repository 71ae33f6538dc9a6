"""The recorded writes to a file, of which only those that matter are read."""

import os
from collections.abc import Iterator, Sequence

from backstory.attribution.claims import ALIKE, SAME, Evidence
from backstory.attribution.code import Code
from backstory.attribution.sketches import Sketch, sketch_of
from backstory.index import provenance
from backstory.index.index import Index
from backstory.model.writes import Write, writes_of
from backstory.services import upkeep
from backstory.services.origins.evidence import History, Record
from backstory.services.project import Project

BUSY = 20
"""Fewer writes than this are read sooner than they are sketched and stored."""


def sketches_of(history: History, code: Code, path: str) -> list[Sketch]:
    rows = provenance.writes_to(history.catalogue, path)
    # `README.md` is no other name for `docs/README.md` while both are there.
    places = {
        name: SAME if name == path else ALIKE
        for name in {row[0] for row in rows}
        if name == path or name.startswith("/") or not os.path.lexists(code.top / name)
    }
    rows = [row for row in rows if row[0] in places]
    if len(rows) < BUSY:
        records = history.records(key for _, key, *_ in rows)
        return [
            Sketch(key, name, places[name], records[key].event.ts.timestamp())
            for name, key, *_ in rows
            if key in records
        ]
    made = _made(history, [(name, key) for name, key, time, *_ in rows if time is None])
    return [
        Sketch(key, name, places[name], *made.get((name, key), sketch))
        for name, key, *sketch in rows
        if sketch[0] is not None or (name, key) in made
    ]


def evidence_in(history: History, sketches: Sequence[Sketch]) -> Iterator[Evidence]:
    records = history.records(sketch.key for sketch in sketches)
    for key, path, place, time, *_ in sketches:
        for write in _writes_to(path, records[key]) if key in records else ():
            yield Evidence(key, time, write, place)


def prepare(project: Project) -> None:
    """Sketch the writes to busy files before anyone asks, which would slow an import."""

    def look(index: Index) -> None:
        for path, keys in provenance.unsketched(index.catalogue, BUSY):
            _made(History(project, index), [(path, key) for key in keys])

    upkeep.read(project, look)


def _made(history: History, due: list[tuple[str, int]]) -> provenance.Sketches:
    records = history.records(key for _, key in due)
    made = {
        (path, key): (record.event.ts.timestamp(), *sketch_of(_writes_to(path, record)))
        for path, key in due
        if (record := records.get(key))
    }
    if len(made) >= BUSY:
        provenance.keep_sketches(history.catalogue, made)
    return made


def _writes_to(path: str, record: Record) -> list[Write]:
    return [write for write in writes_of(record.event) if write.path == path]
