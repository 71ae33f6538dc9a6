"""Getting items and activity onto a Mubit service, once each."""

import time
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from backstory.model.errors import RemoteFailed
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_wire import Activity, Item
from backstory.remotes import mubit_client, mubit_reading
from backstory.remotes.mubit_client import Client, Refused, Unsure

_BATCH_ITEMS, _BATCH_BYTES = 500, 4 * 2**20
_BAD_ITEM = (400, 413, 422)
_TRIES = 3
_MOST_FRUITLESS = 40
_JOB_PATIENCE = 120


def size_of(item: Item) -> int:
    return len(item.text.encode()) + len(item.metadata_json.encode())


def ingest(
    client: Client, run: str, items: Sequence[Item], salt: str, limits: wire.Limits
) -> Iterator[tuple[Item, str | None]]:
    """Each item once its fate is known: with None if it is stored, or else with the reason.

    A repeated request has the same idempotency key, and so gets the same job. After a job fails,
    its id goes into the next key, or the server would answer with that failure for ever.
    """
    waiting = [(batch, salt, 1) for batch in _batches(items, limits)][::-1]
    fruitless = 0.0
    while waiting:
        batch, salt, tries = waiting.pop()
        job, is_old, failures = _attempt(client, run, batch, salt)
        yield from ((item, None) for item in batch if item.item_id not in failures)
        failed = [item for item in batch if item.item_id in failures]
        fruitless = fruitless + (0.1 if is_old else 1) if len(failed) == len(batch) else 0
        if fruitless > _MOST_FRUITLESS:
            raise RemoteFailed(
                f"{client.endpoint} stores nothing: {failures[failed[0].item_id]}",
                hint="Try again later. Your work is waiting.",
            )
        if not failed:
            continue
        if is_old or len(failed) < len(batch):
            waiting.append((failed, job, tries))
        elif half := len(failed) // 2:  # One bad item can fail them all.
            waiting += [(failed[half:], job or salt, tries), (failed[:half], job or salt, tries)]
        elif job and tries < _TRIES:
            waiting.append((failed, job, tries + 1))
        else:
            yield failed[0], failures[failed[0].item_id]


def _batches(items: Sequence[Item], limits: wire.Limits) -> Iterator[list[Item]]:
    # Escaping the metadata again can double it.
    most, room = min(_BATCH_ITEMS, limits.items), min(_BATCH_BYTES, limits.body_bytes // 3)
    batch: list[Item] = []
    size = 0
    for item in items:
        if batch and (len(batch) >= most or size + size_of(item) > room):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch


def _attempt(
    client: Client, run: str, batch: list[Item], salt: str
) -> tuple[str, bool, dict[str, str]]:
    """The job's id, whether an earlier request made it, and why each item that failed did."""
    ids = [item.item_id for item in batch]
    key = records.digest("\n".join([run, salt, *ids]).encode())
    request = wire.IngestRequest(run, batch, records.AGENT_ID, key, skip_reconcile=True)
    try:
        reply = client.call(wire.INGEST, request, wire.IngestReply)
    except Refused as error:
        if error.status not in _BAD_ITEM:
            raise
        return "", False, dict.fromkeys(ids, error.message)
    job = _finished(client, run, reply.job_id) if reply.job_id else wire.Job(error="no job")
    if job.error or job.status == "failed":
        failures = dict.fromkeys(ids, client.safe(job.error or job.status))
    else:
        failures = {
            trace.item_id: client.safe(write.error or "not stored")
            for trace in job.traces
            for write in trace.writes
            if not write.success
        }
    return reply.job_id, reply.deduplicated, failures


def _finished(client: Client, run: str, job_id: str) -> wire.Job:
    """Accepted does not mean stored."""
    deadline, wait = time.monotonic() + _JOB_PATIENCE, 0.025
    while time.monotonic() < deadline:
        try:
            path = f"{wire.JOBS}/{quote(job_id, safe='')}"
            job = client.call(path, None, wire.Job, {"run_id": run})
        except Refused as error:
            if error.status != 404:
                raise
            return wire.Job(error="the job was lost")
        if job.done:
            return job
        time.sleep(wait)
        wait = min(0.3, 2 * wait)
    raise RemoteFailed(
        f"{client.endpoint} has not stored what it accepted {_JOB_PATIENCE} seconds ago.",
        hint="Run `backstory push` later; nothing will be doubled.",
    )


def append(client: Client, run: str, activity: Activity) -> None:
    """An append has no idempotency key, so after a broken reply the timeline is asked first."""
    request = wire.AppendRequest(run, activity, records.AGENT_ID)
    for attempt in range(2 * _TRIES):
        try:
            if client.call(wire.APPEND, request, wire.AppendReply, repeatable=False).success:
                return
        except Unsure:
            told = mubit_reading.in_timeline(mubit_reading.snapshot(client, run))
            if any(id_ == activity.output_ref for id_, _ in told):
                return
        mubit_client.pause(attempt)
    raise RemoteFailed(
        f"{client.endpoint} did not add an event to its timeline.",
        hint="Try again later. Your work is waiting.",
    )
