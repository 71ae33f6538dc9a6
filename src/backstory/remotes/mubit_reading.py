"""Reading all that a Mubit service holds, or all that is new, in spite of its caps."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import asdict, replace

from backstory.model.errors import RemoteFailed
from backstory.model.events import UNREADABLE
from backstory.model.mubit import mubit_activity
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_records import Metadata
from backstory.model.mubit.mubit_wire import Entry, ListRequest
from backstory.model.stamps import iso, read_stamp
from backstory.remotes.mubit_client import NO_ROUTE, Client, Refused, TooLong

TIMELINE_LIMIT = 1200
OVERLAP_MS = 5 * 60_000
"""How long after its `created_at` an entry may first be listed."""
MOST_PAGES = 20_000
_CROWD = 10

Page = tuple[list[Entry], str | None]
"""With the cursor for a later reading, if it can start after this page."""


def pages(client: Client, request: ListRequest, project: str, is_hub: bool) -> Iterator[Page]:
    """A hub's cursor is a `page_token`."""
    for count, page in enumerate(_pages(client, request, project, is_hub)):
        if count == MOST_PAGES:  # The reader holds the store's lock.
            raise RemoteFailed(
                f"{client.endpoint} gave {MOST_PAGES:,} pages of one list, with no end.",
                hint="Run `backstory pull` again. If this repeats, tell whoever runs it.",
            )
        yield page


def _pages(client: Client, request: ListRequest, project: str, is_hub: bool) -> Iterator[Page]:
    if is_hub:
        for reply in _replies(client, replace(request, project=project)):
            yield reply.entries, reply.resume_token or None
        return
    try:
        yield from _from_mubit(client, request)
    except Refused as error:
        if error.status not in NO_ROUTE:
            raise


def _from_mubit(client: Client, request: ListRequest) -> Iterator[Page]:
    """A cursor is a `created_after`. Pages come from a capped pool, so the window moves up."""
    seen: set[str] = set()
    began, latest = None, read_stamp(request.created_after)
    while True:
        start, count = latest, 0
        for reply in _replies(client, request):
            began = began or client.server_time
            stamps = [read_stamp(entry.created_at) for entry in reply.entries]
            latest, count = max([latest, *stamps]), count + len(stamps)
            yield [entry for entry in reply.entries if entry.id not in seen], None
            seen.update(entry.id for entry in reply.entries)
        if latest == start:
            break
        request = replace(request, created_after=iso(latest))
    if count >= _CROWD:  # More entries may share this one moment than the pool holds.
        yield [entry for entry in _exported(client, request) if entry.id not in seen], None
    until = int(began.timestamp() * 1000) if began else latest
    yield [], iso(max(0, until - OVERLAP_MS))


def _replies(client: Client, request: ListRequest) -> Iterator[wire.ListReply]:
    request, tokens = replace(request, sort="asc", limit=wire.LONGEST_PAGE), {""}
    while True:
        try:
            reply = client.call(wire.LIST, request, wire.ListReply)
        except TooLong:
            if request.limit == 1:
                raise
            request.limit = max(1, request.limit // 8)
            continue
        yield reply
        if reply.next_page_token in tokens or not reply.entries:
            return
        tokens.add(reply.next_page_token)
        request.page_token = reply.next_page_token


def _exported(client: Client, request: ListRequest) -> Iterator[Entry]:
    filters = msgspec.convert(asdict(request) | {"sort": "asc"}, wire.ExportRequest)
    try:
        content = client.call(wire.EXPORT, filters, wire.ExportReply).content
    except Refused as error:
        if error.status not in NO_ROUTE:
            raise
        return
    for line in content.split("\n"):
        try:
            yield msgspec.json.decode(line, type=Entry)
        except UNREADABLE:
            continue


def snapshot(
    client: Client, run: str, limit: int = TIMELINE_LIMIT, refresh: bool = False
) -> wire.SnapshotReply:
    try:
        request = wire.SnapshotRequest(run, limit, refresh)
        return client.call(wire.SNAPSHOT, request, wire.SnapshotReply)
    except Refused as error:
        if error.status != 404:  # A run exists only once something is in it.
            raise
        return wire.SnapshotReply(timeline_available=False)


def in_timeline(reply: wire.SnapshotReply) -> Iterator[tuple[str, Metadata]]:
    found = (
        mubit_activity.in_activity(entry.activity or entry.payload) for entry in reply.timeline
    )
    return filter(None, found)
