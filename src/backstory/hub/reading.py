"""Listing, exporting and snapshots."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import asdict

from backstory.hub import limits, records
from backstory.hub.database import Db, numbers, rows
from backstory.hub.limits import Refused
from backstory.hub.tokens import Caller, Place
from backstory.model import events as ev
from backstory.model.events import UNREADABLE
from backstory.model.mubit import mubit_activity
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit import mubit_wire as wire
from backstory.model.stamps import iso

_END = 2**62
_COMPACT = 200
_IN_SUMMARY = 10
_MICROSECOND = timedelta(microseconds=1)

Cursors = dict[str, Annotated[int, Meta(ge=0, le=_END)]]
"""A page token: the last `seq` that was read, by project. It grants nothing."""


class Held(NamedTuple):
    """The columns of a record that are read back."""

    project: int
    seq: int
    ts: int
    run: str
    item: str
    author: str
    owner: str
    kind: str
    entry_type: str
    agent: str
    source: str
    upsert_key: str
    appended: bool
    content: bytes
    metadata: bytes

    @property
    def created(self) -> str:
        return (ev.EPOCH + self.seq * _MICROSECOND).isoformat(timespec="microseconds")[:-6] + "Z"

    @property
    def text(self) -> str:
        return records.searched_text(self.content, records.metadata_of(self.metadata))


HELD = ", ".join(Held._fields)


def _page(
    db: Db, after: dict[int, int], descending: bool, limit: int, only: str, **values: object
) -> tuple[list[Held], bool]:
    """Records beyond each project's `seq`, and whether there may be more."""
    order, beyond = ("DESC", "<") if descending else ("ASC", ">")
    found = rows(
        db,
        f"""SELECT {HELD}, through FROM (
                SELECT *, sum(size) OVER (ORDER BY seq {order}, project ROWS UNBOUNDED PRECEDING)
                    AS through
                FROM unnest(%(projects)s::integer[], %(seqs)s::bigint[]) AS at (number, last),
                LATERAL (SELECT {HELD}, length(content) + length(metadata) AS size FROM records
                         WHERE project = number AND seq {beyond} last {only}
                         ORDER BY seq {order} LIMIT %(limit)s) AS each
                ORDER BY seq {order}, project LIMIT %(limit)s) AS page
            WHERE through - size < %(bytes)s ORDER BY seq {order}, project""",
        projects=numbers(list(after)),
        seqs=numbers(list(after.values())),
        limit=limit + 1,
        bytes=limits.REPLY_BYTES,
        **values,
    )
    more = len(found) > limit or (bool(found) and found[-1][-1] >= limits.REPLY_BYTES)
    return [Held(*row[:-1]) for row in found[:limit]], more


def listed(db: Db, caller: Caller, request: wire.ListRequest) -> wire.ListReply:
    ids = list(caller.projects)
    only = {
        "seq >= %(since)s": ("since", _moment(request.created_after)),
        "seq <= %(until)s": ("until", _moment(request.created_before)),
        "author = %(author)s": ("author", request.user_id),
        "agent = %(agent)s": ("agent", request.agent_id),
        "entry_type = ANY(%(types)s)": ("types", request.entry_types),
        "beaten != %(current)s": ("current", not request.superseded),
    }
    if request.run_id:
        run = caller.place(request.run_id).run
        ids, only["run = %(run)s"] = [run.project], ("run", str(run))
    elif request.project:
        ids = [request.project]
    descending = request.sort.lower() != "asc"
    known = _cursors(request.page_token)
    cursors = {id_: known.get(id_, _END * descending) for id_ in ids}
    held, more = _page(
        db,
        {caller.project(id_): seq for id_, seq in cursors.items()},
        descending,
        min(request.limit, wire.LONGEST_PAGE) if request.limit > 0 else wire.ListRequest().limit,
        "".join(f" AND {test}" for test, (_, value) in only.items() if value),
        **dict(only.values()),
    )
    names = {number: id_ for id_, number in caller.projects.items()}
    cursors |= {names[it.project]: it.seq for it in held}
    token = urlsafe_b64encode(msgspec.json.encode(cursors)).decode()
    entries = [_entry(it, request.projection == "compact") for it in held]
    return wire.ListReply(entries, token * more, len(entries), token * (not descending))


def exported(db: Db, caller: Caller, request: wire.ExportRequest) -> wire.ExportReply:
    asked = wire.ListRequest(**asdict(request), limit=wire.LONGEST_PAGE)
    content, count = bytearray(), 0
    while True:
        page = listed(db, caller, asked)
        content += msgspec.json.Encoder().encode_lines(page.entries)
        count += len(page.entries)
        if len(content) > wire.LARGEST_BODY:
            most = wire.LARGEST_BODY // 2**20
            raise Refused(413, f"An export can have up to {most} MiB. Page through {wire.LIST}.")
        if not page.next_page_token:
            return wire.ExportReply("jsonl", content.decode(), count)
        asked.page_token = page.next_page_token


def snapshot(db: Db, place: Place, limit: int) -> wire.SnapshotReply:
    """The latest events, oldest first. The summary is drawn from them, and never stored."""
    limit = min(limit, limits.TIMELINE) if limit > 0 else wire.SnapshotRequest("").timeline_limit
    run, start = str(place.run), {place.number: _END}
    held, _ = _page(db, start, True, limit, "AND run = %(run)s AND in_timeline", run=run)
    authors = Counter(it.author for it in held)
    prompts = [it for it in held if it.kind == ev.PROMPT][:_IN_SUMMARY]
    summary = wire.Summary(
        f"The latest {len(held):,} events, by {', '.join(sorted(authors))}." if held else "",
        progress=[f"{it.author}: {' '.join(it.text[:_COMPACT].split())}" for it in prompts],
        updated_at=held[0].created if held else "",
    )
    timeline = [_timeline_entry(it) for it in reversed(held)]
    return wire.SnapshotReply(wire.Scope(run), summary, control_status={}, timeline=timeline)


def _entry(held: Held, compact: bool) -> wire.Entry:
    content = held.content.decode()
    if not content and (metadata := records.metadata_of(held.metadata)).backstory:
        content = ours.item(held.item, metadata).text
    return wire.Entry(
        id=str(held.seq),
        run_id=held.run,
        actor_user_id=held.author,
        agent_id=held.agent,
        entry_type=held.entry_type,
        content=content[:_COMPACT] if compact else content,
        source=held.source,
        created_at=held.created,
        metadata_json=held.metadata.decode(),
        reference_id=held.item,
        upsert_key=held.upsert_key,
    )


def _timeline_entry(held: Held) -> wire.TimelineEntry:
    activity = mubit_activity.activity(
        held.run, held.item, records.metadata_of(held.metadata), whole=False
    )
    if not activity and held.appended and held.entry_type == records.ACTIVITY:
        activity = msgspec.json.decode(held.metadata, type=wire.Activity)
    elif not activity:
        text = msgspec.json.encode({"text": held.content.decode()}).decode()
        activity = wire.Activity(held.entry_type, text, iso(held.ts), output_ref=held.item)
    payload = msgspec.json.encode(activity).decode()
    return wire.TimelineEntry(
        str(held.seq), activity.type, held.run, held.agent, held.created, payload
    )


def _cursors(token: str) -> Cursors:
    try:
        return msgspec.json.decode(urlsafe_b64decode(token), type=Cursors) if token else {}
    except UNREADABLE:
        raise Refused(400, "`page_token` is not one of this hub's. Start with none.") from None


def _moment(text: str) -> int | None:
    """As a `seq`."""
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text.upper())
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - ev.EPOCH) // _MICROSECOND or 1
    except ValueError:
        raise Refused(400, "A time must be like 2026-03-14T09:30:00Z.") from None
