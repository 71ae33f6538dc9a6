"""What each route does, once its caller is known and its body is decoded."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from backstory.hub import answering, jobs, knowledge, limits, reading, writing
from backstory.hub.database import Db
from backstory.hub.embedding import Model
from backstory.hub.limits import Rate, Refused
from backstory.hub.preparing import Preparer
from backstory.hub.tokens import READ, WRITE, Caller, Place
from backstory.hub.writing import Prepared
from backstory.model.errors import BadRecord
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_records import Metadata
from backstory.model.redaction.redact import Redactor


class Hub:
    """All that a process keeps. Everything else is in the database."""

    def __init__(self, redactor: Redactor, requests_per_minute: int) -> None:
        self.redactor, self.rate = redactor, Rate(requests_per_minute)
        self.model: Model | None = None


class Call(NamedTuple):
    hub: Hub
    db: Db
    caller: Caller

    def preparer(self, place: Place, agent: str) -> Preparer:
        def versions(owner: str) -> Iterator[Metadata]:
            yield from knowledge.versions(self.db, place.number, owner)

        if self.hub.redactor.text(run := str(place.run)) != run:
            raise Refused(400, "`run_id` holds a secret.")
        return Preparer(place, self.caller.actor, agent, self.hub.redactor, versions)


class JobRequest(NamedTuple):
    job_id: str
    run_id: str


def ingest(call: Call, request: wire.IngestRequest) -> wire.IngestReply:
    place = call.caller.place(request.run_id)
    id_ = jobs.id_of(call.caller, place, request)
    if not (repeated := jobs.has_succeeded(call.db, place, id_)):
        prepared = _prepared(call.preparer(place, request.agent_id), request.items)
        with call.db.transaction():
            results = _stored(call, place, request.items, prepared)
            jobs.save(call.db, call.caller, place, id_, results)
    return wire.IngestReply(True, str(id_), repeated, jobs.COMPLETED)


def job(call: Call, request: JobRequest) -> wire.Job:
    return jobs.find(call.db, call.caller, request.run_id, request.job_id)


def batch_insert(call: Call, request: wire.BatchInsertRequest) -> wire.BatchInsertReply:
    place = call.caller.place(request.run_id)
    prepared = _prepared(call.preparer(place, ""), request.items)
    with call.db.transaction():
        results = _stored(call, place, request.items, prepared)
    ids = [it.node_id for it in results if it.node_id]
    dropped = sum(it.success for it in results) - len(ids)
    message = f"{dropped} had been forgotten, and were not stored." if dropped else ""
    return wire.BatchInsertReply(all(it.success for it in results), len(ids), ids, results, message)


def append(call: Call, request: wire.AppendRequest) -> wire.AppendReply:
    place = call.caller.place(request.run_id)
    prepared = call.preparer(place, request.agent_id).activity(request.activity)
    with call.db.transaction():
        stored = writing.store(call.db, place.number, [prepared])
    return wire.AppendReply(True, str(stored.seqs.get(prepared[0].key, "")))


def forget(call: Call, request: wire.ForgetRequest) -> wire.ForgetReply:
    """The record is stored as an item, which is how teammates learn of it."""
    place = Place(call.caller.project(request.project), wire.Run(wire.MAIN, request.project))
    item = ours.item(*ours.of_forgetting(request.name, request.record))
    prepared = call.preparer(place, ours.AGENT_ID).item(item)
    with call.db.transaction():
        return wire.ForgetReply(writing.store(call.db, place.number, [prepared]).deleted)


def listing(call: Call, request: wire.ListRequest) -> wire.ListReply:
    return reading.listed(call.db, call.caller, request)


def export(call: Call, request: wire.ExportRequest) -> wire.ExportReply:
    return reading.exported(call.db, call.caller, request)


def snapshot(call: Call, request: wire.SnapshotRequest) -> wire.SnapshotReply:
    return reading.snapshot(call.db, call.caller.place(request.run_id), request.timeline_limit)


def query(call: Call, request: wire.QueryRequest) -> wire.QueryReply:
    return answering.answer(call.db, call.caller.place(request.run_id), request, call.hub.model)


def whoami(call: Call, _: None) -> wire.WhoAmI:
    caller, rate = call.caller, call.hub.rate.per_minute
    stated = wire.Limits(item_bytes=limits.ITEM_BYTES, requests_per_minute=rate)
    projects = list(caller.projects)
    return wire.WhoAmI(caller.actor, projects, WRITE if caller.access == WRITE else READ, stated)


def _prepared(preparer: Preparer, items: Sequence[wire.Item]) -> list[Prepared | str]:
    """For each item, its row or why it has none."""
    if len(items) > wire.MOST_ITEMS:
        raise Refused(400, f"A request can have up to {wire.MOST_ITEMS:,} items. Send fewer.")
    prepared: list[Prepared | str] = []
    for item in items:
        try:
            prepared.append(preparer.item(item))
        except BadRecord as problem:
            prepared.append(problem.message)
    return prepared


def _stored(
    call: Call, place: Place, items: Sequence[wire.Item], prepared: Sequence[Prepared | str]
) -> list[wire.ItemResult]:
    """One that was forgotten counts as a success, or its sender would offer it for ever."""
    good = [it for it in prepared if not isinstance(it, str)]
    seqs = writing.store(call.db, place.number, good).seqs
    return [
        wire.ItemResult(call.hub.redactor.text(item.item_id)[: limits.ID_BYTES], error=it)
        if isinstance(it, str)
        else wire.ItemResult(item.item_id, True, seqs.get(it[0].key, 0))
        for item, it in zip(items, prepared, strict=True)
    ]


class Route(NamedTuple):
    path: str
    handle: Callable[[Call, Any], object]
    body: type | None
    """None for a GET."""
    access: str = READ


ROUTES = [
    Route(wire.INGEST, ingest, wire.IngestRequest, WRITE),
    Route(wire.JOBS + "/{job_id}", job, None),
    Route(wire.BATCH_INSERT, batch_insert, wire.BatchInsertRequest, WRITE),
    Route(wire.APPEND, append, wire.AppendRequest, WRITE),
    Route(wire.FORGET, forget, wire.ForgetRequest, WRITE),
    Route(wire.LIST, listing, wire.ListRequest),
    Route(wire.EXPORT, export, wire.ExportRequest),
    Route(wire.SNAPSHOT, snapshot, wire.SnapshotRequest),
    Route(wire.QUERY, query, wire.QueryRequest),
    Route(wire.WHOAMI, whoami, None),
]
