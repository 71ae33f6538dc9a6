"""The receipts of ingests. A job is done before its id is given out."""

from collections.abc import Sequence
from uuid import UUID, uuid4

import msgspec

from backstory.hub import limits, records
from backstory.hub.database import Db, numbers, one
from backstory.hub.limits import Refused
from backstory.hub.tokens import Caller, Place
from backstory.model.mubit import mubit_wire as wire

COMPLETED = "completed"


def id_of(caller: Caller, place: Place, request: wire.IngestRequest) -> UUID:
    """A key speaks only for its author, its run and its items, so it cannot hide any others."""
    if not request.idempotency_key:
        return uuid4()
    ids = (item.item_id for item in request.items)
    return UUID(bytes=records.key_of(caller.actor, str(place.run), request.idempotency_key, *ids))


def has_succeeded(db: Db, place: Place, id_: UUID) -> bool:
    query = "SELECT 1 FROM jobs WHERE project = %s AND id = %s AND NOT failed"
    return one(db, query, place.number, id_) is not None


def save(
    db: Db, caller: Caller, place: Place, id_: UUID, results: Sequence[wire.ItemResult]
) -> None:
    traces = [
        wire.Trace(it.item_id, [wire.Write("record", str(it.node_id or ""), it.success, it.error)])
        for it in results
    ]
    db.execute(
        """INSERT INTO jobs VALUES (%s, %s, %s, %s, now(), %s::bigint[], %b, %s)
           ON CONFLICT (project, id) DO UPDATE
           SET seqs = excluded.seqs, traces = excluded.traces, failed = excluded.failed""",
        [
            *(place.number, id_, str(place.run), caller.actor),
            numbers([it.node_id for it in results]),
            msgspec.json.encode(traces),
            not all(it.success for it in results),
        ],
    )


def find(db: Db, caller: Caller, run_id: str, typed: str) -> wire.Job:
    projects = [caller.place(run_id).number] if run_id else list(caller.projects.values())
    try:
        query = """SELECT run, created, traces FROM jobs
                   WHERE project = ANY(%s) AND id = %s AND author = %s"""
        found = one(db, query, projects, UUID(typed), caller.actor)
    except ValueError:
        found = None
    if not found:
        raise Refused(404, f"You have no such job. One is kept for {limits.JOB_HOURS} hours.")
    run, at, traces = found[0], found[1].isoformat(), found[2]
    decoded = msgspec.json.decode(traces, type=list[wire.Trace])
    return wire.Job(typed, run, COMPLETED, True, "", at, at, at, traces=decoded)


def expire(db: Db) -> None:
    db.execute("DELETE FROM jobs WHERE created < now() - %s * interval '1h'", [limits.JOB_HOURS])
