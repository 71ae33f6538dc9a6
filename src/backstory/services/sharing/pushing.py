"""Sending what a person approved: one commit on the remote's tip, or a new root to forget."""

import random
import time

import msgspec
from msgspec import Struct, field

from backstory.model import history, layout
from backstory.model.errors import BackstoryError, RemoteFailed
from backstory.model.events import FORMAT
from backstory.model.forgetting import Card, Forgotten
from backstory.model.knowledge import graph_rewrites
from backstory.model.knowledge.graph import Graph
from backstory.model.usage import usage_file
from backstory.remotes.git_remote import Outcome
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.sharing import linking, outbox, pulling, remote_graph
from backstory.services.sharing.outbox import Outbox, Preview
from backstory.services.sharing.pulling import Exchange, Pulled
from backstory.services.taking_back import purging
from backstory.services.usage import usage_files
from backstory.store import forgotten as records
from backstory.store import privacy, sync_state
from backstory.store.repository import BRANCH, FETCHED

_ATTEMPTS = 60


class PushPlan(Struct):
    address: str
    remote: str
    project: str
    outbox: Outbox
    preview: Preview
    rewrites: bool
    """The remote's history holds something forgotten, and will be replaced by one commit."""
    confirms_forgetting: bool
    pulled: Pulled
    notes: list[str] = field(default_factory=list)
    """What to know about this remote before agreeing."""

    @property
    def is_empty(self) -> bool:
        return not (self.preview or self.rewrites or self.confirms_forgetting)


class Pushed(Struct):
    commit: str | None = None
    items: int = 0
    """Stored by a Mubit service."""
    rewritten: bool = False
    rewrite_refused: str | None = None
    """The host's reason. The files left the tip, but older commits still hold them."""

    @property
    def is_empty(self) -> bool:
        return not (self.commit or self.items)


def plan(project: Project, progress: Progress = SILENT) -> PushPlan:
    """Pull, and work out what would leave. Raises RemoteRefused if anyone could read it there."""
    with pulling.exchange(project, "preview", progress) as current:
        usage_files.take_in_spool(project)
        tip = current.pull()
        linking.check_destination(project, current.remote)
        forgotten = records.load(project.store)
        waiting, preview = outbox.waiting(project, forgotten, tip)
        sent = project.store.read(layout.card_path(project.store.writer))
        confirms = bool(forgotten) and sent != _card_file(project, forgotten)
        return PushPlan(
            address=current.remote.address,
            remote=current.remote.label,
            project=project.id,
            outbox=waiting,
            preview=preview,
            rewrites=bool(current.tainted),
            confirms_forgetting=confirms,
            pulled=current.pulled,
        )


def push(project: Project, approved: PushPlan, progress: Progress = SILENT) -> Pushed:
    if approved.is_empty:
        return Pushed()
    with pulling.exchange(project, "push", progress) as current:
        if current.remote.address != approved.address:
            raise changed()
        return send(current, approved.outbox, approved.project)


def send(current: Exchange, approved: Outbox, project_id: str) -> Pushed:
    """Forget records and this writer's card go along with anything."""
    project, remote, result = current.project, current.remote, Pushed()
    for attempt in range(_ATTEMPTS):
        tip = current.pull()
        if project.id != project_id:
            raise changed()
        forgotten = records.load(project.store)
        rewrite = bool(current.tainted) and not result.rewrite_refused
        blobs = _cleaned_tip(current, forgotten, tip) | _additions(
            current, forgotten, tip, approved
        )
        message = f"{'Forget' if rewrite else 'Share'} history from {project.actor}"
        commit, differs = current.repository.build(None if rewrite else tip, tip, blobs, message)
        if not differs and not rewrite:
            return result
        outcome = remote.push(commit, tip)
        if outcome is Outcome.LANDED:
            current.repository.set_refs({FETCHED: commit})
            current.take_in(commit)
            sync_state.note_push(project.store)
            return Pushed(commit, 0, rewrite, result.rewrite_refused)
        if outcome is Outcome.RACED or current.fetch() != tip:
            time.sleep(random.uniform(0, min(1.0, 0.05 * (attempt + 1))))
        elif rewrite:
            result.rewrite_refused = remote.last_message
        else:
            break
    raise RemoteFailed(
        f"{remote.label} rejected the push: {remote.last_message}",
        hint="Check that you may push to its main branch, then try again. Your work is waiting.",
    )


def _cleaned_tip(current: Exchange, forgotten: Forgotten, tip: str | None) -> dict[str, str | None]:
    """The tip's files that hold something forgotten, without it."""
    if not current.tainted:
        return {}
    store, repository = current.store, current.repository
    entries = [entry for entry in repository.differences(None, tip) if entry.new in current.tainted]
    blobs = {}
    for entry in entries:
        for _, data in repository.read_blobs([entry.new or ""]):
            # Only lines that the remote already has are replaced, so nothing new leaves.
            ours = store.read(entry.path) if layout.history_name(entry.path) else b""
            new_versions = {event.id: line for event, line in history.events_in(ours)}
            blobs[entry.path] = repository.write_blob(
                purging.cleaned(forgotten, data or b"", new_versions)
            )
    # Totals name no event, so any that no longer hold may be of what was taken back.
    path = layout.usage_path(store.writer)
    if totals := repository.file_at(tip, path):
        kept = usage_file.still_true(totals, store.read(path), store.project, store.writer)
        blobs[path] = repository.write_blob(kept)
    return blobs


def _additions(
    current: Exchange, forgotten: Forgotten, tip: str | None, approved: Outbox
) -> dict[str, str | None]:
    project, store, repository = current.project, current.store, current.repository
    check_still_shared(project, approved)
    blobs = repository.blobs_of([*layout.SKELETON, *forgotten.records])
    blobs[layout.card_path(store.writer)] = repository.write_blob(_card_file(project, forgotten))
    if approved.usage_file:
        blobs[layout.usage_path(store.writer)] = approved.usage_file

    # Quicker than listing the tip. A path that is not among these has been pushed or removed.
    lacking = repository.differences(tip, repository.ref(BRANCH)) if approved.files else []
    shared = {change.path: change.old for change in lacking}
    # Another command may have forgotten, or pushed, some of it since the preview.
    doubtful = [c for c in approved.files if forgotten or shared.get(c.path, "") != c.old]
    blobs |= {change.path: change.new for change in approved.files}
    by_blob = {change.new or "": change for change in doubtful}
    for blob, data in repository.read_blobs(by_blob):
        change = by_blob.pop(blob)
        kept = forgotten.history(data or b"")
        if kept and shared.get(change.path, "") not in (change.old, None):
            there = repository.file_at(tip, change.path)
            kept = history.united(change.path, kept, forgotten.history(there))
        blobs[change.path] = repository.write_blob(kept)
    if by_blob:
        raise changed()

    if approved.graph != Graph() or current.tainted:
        graphs = remote_graph.changed(
            project, forgotten, tip, approved.graph, bool(current.tainted)
        )
        blobs |= {path: repository.write_blob(data) for path, data in graphs.items()}
    return blobs


def check_still_shared(project: Project, approved: Outbox) -> None:
    store, private = project.store, privacy.private_sessions(project.store)
    if any(privacy.placed(store, change.path, private) != change.path for change in approved.files):
        raise changed()
    if graph_rewrites.split(approved.graph, private)[1] != Graph():
        raise changed()


def card(project: Project, forgotten: Forgotten) -> Card:
    return Card(FORMAT, project.id, project.actor, forgotten.names)


def _card_file(project: Project, forgotten: Forgotten) -> bytes:
    return msgspec.json.encode(card(project, forgotten)) + b"\n"


def changed() -> BackstoryError:
    return BackstoryError(
        "The store changed after the preview, so nothing was pushed.",
        hint="Run `backstory push` again.",
    )
