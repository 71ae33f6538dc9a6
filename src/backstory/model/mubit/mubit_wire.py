"""Mubit's HTTP protocol, which the hub speaks too. See docs/mubit.md.

Fields that end in `_json`, and `payload`, are strings that hold JSON. Unknown fields are ignored.
"""

from typing import Any, Final, Literal, NamedTuple

from msgspec import Struct, field

from backstory.model.forgetting import Record

HEALTH: Final = "/v2/core/health"
INGEST: Final = "/v2/control/ingest"
JOBS: Final = "/v2/control/ingest/jobs"
"""Followed by `/<job_id>?run_id=<run>`."""
BATCH_INSERT: Final = "/v2/control/batch_insert"
APPEND: Final = "/v2/control/activities/append"
LIST: Final = "/v2/control/activity"
EXPORT: Final = "/v2/control/activity/export"
QUERY: Final = "/v2/control/query"
SNAPSHOT: Final = "/v2/control/context/snapshot"
DELETE_RUN: Final = "/v2/control/delete_run"
# Only a hub has these. Mubit answers 404.
WHOAMI: Final = "/v2/backstory/whoami"
FORGET: Final = "/v2/backstory/forget"

MOST_ITEMS: Final = 1000
LONGEST_PAGE: Final = 500
LARGEST_BODY: Final = 64 * 2**20
LARGEST_QUERY: Final = 256 * 2**10

HOSTED: Final = "https://api.mubit.ai"
HOSTED_KEY: Final = r"mbt_(?!local_)[^_]+_[^_]+_."
"""How the hosted service's keys begin. A self-hosted Mubit's and a hub's do not."""

DIRECT: Final = "direct_bypass"
ROUTED: Final = "agent_routed"
LANE: Final = "semantic_search"

# Runs

MAIN: Final = "codaph"
PROMPTS: Final = "codaph-prompts"
SUMMARIES: Final = "codaph-sessions"
DIFFS: Final = "codaph-diffs"


class Run(NamedTuple):
    """A project's id has no colon here, or `a:b` could be project `a` and session `b`."""

    prefix: str
    project: str
    session: str = ""

    def __str__(self) -> str:
        return ":".join(filter(None, self))


def run_of(run_id: str) -> Run | None:
    """None if it is no project's."""
    prefix, _, rest = run_id.partition(":")
    project, _, session = rest.partition(":")
    known = prefix in (MAIN, PROMPTS, SUMMARIES, DIFFS)
    return Run(prefix, project, session) if known and project else None


class Failure(Struct):
    error: str = ""


# Writing


class Item(Struct, omit_defaults=True, gc=False):
    """Of an ingest, which needs `content_type`, or of a batch insert."""

    item_id: str
    content_type: str = ""
    text: str = ""
    metadata_json: str = ""
    payload_json: str = ""
    intent: str = ""
    source: str = ""
    upsert_key: str = ""
    occurrence_time: int = 0
    """Unix seconds."""


class IngestRequest(Struct, omit_defaults=True):
    run_id: str
    items: list[Item]
    agent_id: str = ""
    idempotency_key: str = ""
    parallel: bool = False
    skip_reconcile: bool = False


class IngestReply(Struct):
    accepted: bool = False
    job_id: str = ""
    deduplicated: bool = False
    status: str = ""


class Write(Struct):
    memory_type: str = ""
    record_id: str = ""
    success: bool = False
    error: str | None = ""


class Trace(Struct):
    item_id: str = ""
    writes: list[Write] = field(default_factory=list)


class Job(Struct):
    """An item with no trace was stored, if the job is `done` with no `error`."""

    job_id: str = ""
    run_id: str = ""
    status: str = ""
    done: bool = False
    error: str | None = ""
    created_at: str | None = ""
    started_at: str | None = ""
    finished_at: str | None = ""
    ordered: bool = True
    deduplicated: bool = False
    traces: list[Trace] = field(default_factory=list)


class BatchInsertRequest(Struct):
    run_id: str
    items: list[Item]
    deduplicate: bool = False


class ItemResult(Struct):
    item_id: str = ""
    success: bool = False
    node_id: int = 0
    error: str = ""


class BatchInsertReply(Struct):
    success: bool = False
    count: int = 0
    node_ids: list[int] = field(default_factory=list)
    item_results: list[ItemResult] = field(default_factory=list)
    message: str = ""


class Activity(Struct, omit_defaults=True):
    type: str = ""
    payload: str = ""
    ts: str = ""
    agent_id: str = ""
    input_ref: str = ""
    """The session."""
    output_ref: str = ""
    """The event, whose item has the same id."""
    tool_name: str = ""


class AppendRequest(Struct):
    run_id: str
    activity: Activity
    agent_id: str = ""


class AppendReply(Struct):
    success: bool = False
    event_id: str = ""


# Reading


class ExportRequest(Struct, omit_defaults=True):
    run_id: str = ""
    """Empty for every visible run."""
    user_id: str = ""
    agent_id: str = ""
    entry_types: list[str] = field(default_factory=list)
    created_after: str = ""
    """RFC 3339, inclusive, as is `created_before`."""
    created_before: str = ""
    sort: str = "desc"


class ListRequest(ExportRequest, omit_defaults=True):
    limit: int = 100
    page_token: str = ""
    exclude_derived: bool = False
    projection: str = "full"
    project: str = ""
    """Only a hub reads it: with no `run_id`, every run of this project. Our client pulls so."""
    superseded: bool = False
    """Only a hub reads it: with the versions of knowledge that lost, which `scrub` must search."""


class Entry(Struct, gc=False):
    id: str = ""
    run_id: str = ""
    user_id: str = ""
    actor_user_id: str = ""
    agent_id: str = ""
    entry_type: str = ""
    content: str = ""
    source: str = ""
    importance: str = ""
    created_at: str = ""
    metadata_json: str = ""
    reference_id: str = ""
    """A hub gives the item's id here."""
    referenceable: bool = False
    upsert_key: str = ""
    retrieval_mode: str = ""
    origin_entry_type: str = ""


class ListReply(Struct):
    entries: list[Entry] = field(default_factory=list)
    next_page_token: str = ""
    total_visible: int = 0
    resume_token: str = ""
    """From a hub, sorting `asc`: the `page_token` from which a later pull goes on with no gap."""


class ExportReply(Struct):
    format: str = "jsonl"
    content: str = ""
    entry_count: int = 0


class QueryRequest(Struct, omit_defaults=True):
    run_id: str
    query: str
    mode: str = ""
    direct_lane: str = ""
    limit: int = 0
    include_linked_runs: bool = False
    evidence_only: bool = False
    prefer_current_run: bool = False
    entry_types: list[str] = field(default_factory=list)
    min_timestamp: int = 0
    max_timestamp: int = 0


class Evidence(Struct):
    id: str = ""
    content: str = ""
    source: str = ""
    score: float = 0
    run_id: str = ""
    entry_type: str = ""
    metadata_json: str = ""
    reference_id: str = ""
    is_stale: bool = False


class QueryReply(Struct):
    final_answer: str = ""
    evidence: list[Evidence] = field(default_factory=list)
    citations: list[int] = field(default_factory=list)
    """Indexes into `evidence`, from 0."""
    confidence: float = 0
    mode: str = ""
    degraded: bool = False
    consulted_runs: list[str] = field(default_factory=list)
    routing_summary: str = ""


class SnapshotRequest(Struct):
    run_id: str
    timeline_limit: int = 500
    refresh: bool = False


class Scope(Struct):
    run_id: str = ""
    linked_run_ids: list[str] = field(default_factory=list)


class Summary(Struct):
    summary: str = ""
    facts: list[str] = field(default_factory=list)
    uncertainties: list[str] = field(default_factory=list)
    blockers: list[str] = field(default_factory=list)
    progress: list[str] = field(default_factory=list)
    next_actions: list[str] = field(default_factory=list)
    updated_at: str = ""


class TimelineEntry(Struct, omit_defaults=True):
    id: str = ""
    type: str = ""
    run_id: str = ""
    agent_id: str = ""
    created_at: str = ""
    payload: Any = ""
    """An `Activity` as JSON. A reader also accepts it as an object, wrapped, or in `activity`."""
    activity: Any = None


class SnapshotReply(Struct):
    scope: Scope | None = None
    snapshot: Summary | None = None
    agents: list[Any] = field(default_factory=list)
    promotions: list[Any] = field(default_factory=list)
    control_status: dict[str, Any] | None = None
    timeline: list[TimelineEntry] = field(default_factory=list)
    timeline_available: bool = True


# The hub's own


class Limits(Struct):
    items: int = MOST_ITEMS
    """In one request."""
    body_bytes: int = LARGEST_BODY
    item_bytes: int = LARGEST_BODY
    """Of one item's text and metadata."""
    requests_per_minute: int = 0
    """0 if there is no limit."""


class WhoAmI(Struct):
    actor: str
    projects: list[str]
    """`*` stands for all."""
    access: Literal["read", "write"]
    limits: Limits = field(default_factory=Limits)


class ForgetRequest(Struct):
    project: str
    record: Record
    name: str = ""
    """The record's 32 hexadecimal digits, so that it is one record however it reaches someone."""


class ForgetReply(Struct):
    deleted: int = 0
