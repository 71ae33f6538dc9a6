"""Checking a remote commit's files and uniting them with the store's. Needs the lock."""

import os
from collections.abc import Iterator

from backstory.config import bindings
from backstory.config.bindings import JOINED, Choice
from backstory.index.index import damage_detected
from backstory.model import forgetting, graph, graph_file, history, layout, usage_file
from backstory.model.errors import BadRecord, BadUsage, IndexDamaged
from backstory.model.forgetting import Card, Forgotten, Record
from backstory.model.graph import Graph
from backstory.model.names import checked_label
from backstory.services import mending, purging, set_aside, upkeep, usage_files
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.services.pulling import Pulled
from backstory.store import forgotten as records
from backstory.store import knowledge, privacy, sync_state
from backstory.store.repository import BRANCH, PULLED, Difference, Repository
from backstory.store.store import parse_manifest

_HARMLESS = ("readme", "license", "licence")
_MOST_PROBLEMS = 200


def project_of(repository: Repository, tip: str | None) -> str | None:
    """The id that a remote's store has. Raises NewerFormat."""
    try:
        manifest = parse_manifest(repository.file_at(tip, layout.MANIFEST), "The remote")
        return checked_label("a project's id", manifest.project)
    except (BadRecord, BadUsage):
        return None


def is_harmless(path: str) -> bool:
    """What a host offers to put in a new repository."""
    return path in layout.SKELETON or ("/" not in path and path.lower().startswith(_HARMLESS))


class Intake:
    def __init__(self, project: Project, pulled: Pulled, progress: Progress) -> None:
        self.project, self.store = project, project.store
        self.repository = Repository(project.store)
        self.pulled, self.progress = pulled, progress
        self.problems: dict[str, str] = {}

    def take_in(self, tip: str | None) -> set[str]:
        """Returns the objects in the remote's history that hold something forgotten."""
        store, repository = self.store, self.repository
        before = repository.ref(PULLED)
        changes = repository.differences(before, tip)
        if any(change.path == layout.MANIFEST for change in changes):
            self._join(project_of(repository, tip))
        store.begin()
        arrived = self._sorted_out(changes)
        new_records = self._take_records([c for c in arrived if layout.is_forget_record(c.path)])
        if new_records:
            # Before anything else is taken in, so that only what was here already is set aside.
            mending.mend(self.project, progress=self.progress)
            self.pulled.set_aside = set_aside.listed(self.project)
            store.begin()
        forgotten = records.load(store)
        for path, data in self._contents([c for c in arrived if layout.is_card(c.path)]):
            if self._parses(Card, path, data):
                store.write(path, data)
        self._take_usage([c for c in arrived if layout.is_usage_file(c.path)])
        whole = self._take_graph([c for c in arrived if c.path in store.graph_paths()], forgotten)
        written = self._take_history([c for c in arrived if layout.history_name(c.path)], forgotten)
        for path in (c.path for c in changes if not c.new and layout.history_name(c.path)):
            if not store.is_own(path) and store.read(path):
                self.problems[path] = "was deleted on the remote, and is kept here"
        self._report(changes)
        self._index(written, whole)
        # Each file that differs on either side now stands as it is here.
        ours = repository.differences(before, repository.ref(BRANCH))
        paths = {c.path for c in (*changes, *ours) if layout.history_name(c.path)}
        blobs = repository.blobs_of({*paths, *store.other_shared()})
        blobs |= usage_files.refresh(self.project)
        repository.move_onto(tip, {path: blob for path, blob in blobs.items() if blob})
        upkeep.finish(self.project)
        return purging.audit(self.project, forgotten, tip)

    def _join(self, theirs: str | None) -> None:
        """The first id that the remote shows becomes ours. After that it cannot change ours."""
        binding = self.project.binding
        if theirs is None or binding.project == Choice(theirs, JOINED):
            return
        if binding.project.source == JOINED:
            self.problems[layout.MANIFEST] = f"now names another project, {theirs!r}"
            return
        renamed, binding.project = theirs != self.project.id, Choice(theirs, JOINED)
        bindings.save(binding)
        if renamed:
            self.pulled.joined = theirs
            self.project.reload()
            mending.mend(self.project, progress=self.progress)

    def _sorted_out(self, changes: list[Difference]) -> list[Difference]:
        """The new versions of regular files with names that we know."""
        accepted = []
        for change in changes:
            path = change.path
            if not change.new or is_harmless(path):
                continue
            if path.startswith(layout.USAGE) and self.store.writer in path:
                continue  # Only we speak for what we used.
            known = path == layout.graph_path(self.project.id) or layout.history_name(path)
            if path.startswith("var/") or not (
                known
                or layout.is_forget_record(path)
                or layout.is_card(path)
                or layout.is_usage_file(path)
            ):
                self.problems[path] = "is not a file of this project's store"
            elif not change.regular:
                self.problems[path] = "is a link or a submodule"
            else:
                accepted.append(change)
        return accepted

    def _contents(self, changes: list[Difference]) -> Iterator[tuple[str, bytes]]:
        paths: dict[str, list[str]] = {}
        for change in changes:
            paths.setdefault(change.new or "", []).append(change.path)
        for blob, data in self.repository.read_blobs(paths):
            for path in paths[blob]:
                if data is None:
                    self.problems[path] = f"is over {layout.MAX_FILE >> 20} MiB"
                else:
                    yield path, data

    def _parses(self, kind: type[Record] | type[Card], path: str, data: bytes) -> bool:
        try:
            forgetting.parse(kind, data, self.project.id)  # type: ignore[type-var]
        except BadRecord as error:
            self.problems[path] = error.message
        return path not in self.problems

    def _take_records(self, changes: list[Difference]) -> int:
        """A record never changes, so one that we have is not read again."""
        new = [change for change in changes if not (self.store.backup / change.path).exists()]
        count = 0
        for path, data in self._contents(new):
            if self._parses(Record, path, data):
                self.store.write(path, data)
                count += 1
        self.pulled.forgotten += count
        return count

    def _take_usage(self, changes: list[Difference]) -> None:
        for path, data in self._contents(changes):
            try:
                usage_file.check(path, data, self.project.id)
            except BadRecord as error:
                self.problems[path] = error.message
                continue
            self.pulled.usage += data != self.store.read(path)
            self.store.write(path, data)

    def _take_graph(self, changes: list[Difference], forgotten: Forgotten) -> Graph | None:
        for path, data in self._contents(changes):
            if data == self.store.read(path):
                break
            ours = knowledge.load(self.store, forgotten)
            try:
                theirs, left_out = graph_file.parse(data, self.project.id, ours)
                whole = graph.merge(ours, forgotten.graph(theirs))
                knowledge.save(self.store, whole)
            except BadRecord as error:
                self.problems[path] = error.message
                break
            if left_out:
                self.problems[path] = f"{len(left_out)} records were left out. {left_out[0]}"
            self.pulled.knowledge += len(graph.changed(ours, whole).entities)
            return whole
        return None

    def _take_history(self, changes: list[Difference], forgotten: Forgotten) -> list[str]:
        store, written, sessions = self.store, [], set()
        private = privacy.private_sessions(store)
        if len(changes) > 1:
            self.progress.start("Pulling", len(changes))
        for path, data in self._contents(changes):
            self.progress.advance(1)
            target = privacy.placed(store, path, private) if store.is_own(path) else path
            if (kept := store.read(target)) == data:
                continue
            try:
                header, _ = history.read_header(path, data, self.project.id)
            except BadRecord as error:
                self.problems[path] = error.message
                continue
            theirs = forgotten.history(data)
            # Where two copies of an event differ, its own writer's stands.
            whole = history.united(
                path, *((kept, theirs) if store.is_own(path) else (theirs, kept))
            )
            if whole != theirs and not store.is_own(path):
                self.problems[path] = "has damaged or missing lines; what is intact is kept"
            if whole != kept:
                store.write(target, whole)
                written.append(target)
                if not layout.is_ledger(path):
                    sessions.add(header.session)
        self.pulled.sessions += len(sessions)
        return written

    def _index(self, written: list[str], whole: Graph | None) -> None:
        if not written and whole is None:
            return
        self.progress.start(
            "Indexing", sum(os.path.getsize(self.store.root / path) for path in written)
        )
        try:
            with damage_detected(), upkeep.indexing(self.project) as indexer:
                indexer.catch_up(written, self.progress.advance)
                if whole is not None:
                    indexer.set_knowledge(whole)
                indexer.commit()
        except IndexDamaged:
            mending.mend(self.project, True, self.progress)
            self.store.begin()

    def _report(self, changes: list[Difference]) -> None:
        """A problem stays on record until the file changes again."""

        def shown(path: str) -> str:
            return os.fsencode(path).decode(errors="replace")[:300]

        found = {shown(path): problem for path, problem in self.problems.items()}
        self.pulled.problems |= found
        state = sync_state.load(self.store)
        changed = {shown(change.path) for change in changes}
        problems = {
            path: why for path, why in state.problems.items() if path not in changed
        } | found
        state.problems = dict(list(problems.items())[-_MOST_PROBLEMS:])
        sync_state.save(self.store, state)
