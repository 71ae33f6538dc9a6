"""Checking a remote commit's files and uniting them with the store's. Needs the lock."""

from collections.abc import Iterator

from backstory.config import bindings
from backstory.config.bindings import JOINED, Choice
from backstory.model import history, layout
from backstory.model.errors import BadRecord, BadUsage
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph
from backstory.model.names import checked_label
from backstory.model.usage import usage_file
from backstory.services import mending, upkeep
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.services.sharing.pulling import Pulled
from backstory.services.sharing.uniting import FOREIGN, TOO_LARGE, Uniting
from backstory.services.taking_back import purging
from backstory.services.usage import usage_files
from backstory.store import forgotten as records
from backstory.store.knowledge import GraphFiles, Merged
from backstory.store.repository import BRANCH, PULLED, Difference, Repository
from backstory.store.store import parse_manifest

_HARMLESS = ("readme", "license", "licence")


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


class Intake(Uniting):
    def __init__(self, project: Project, pulled: Pulled, progress: Progress) -> None:
        super().__init__(project, pulled, progress)
        self.repository = Repository(project.store)

    def take_in(self, tip: str | None) -> set[str]:
        """Returns the objects in the remote's history that hold something forgotten."""
        store, repository = self.store, self.repository
        before = repository.ref(PULLED)
        changes = repository.differences(before, tip)
        if any(change.path == layout.MANIFEST for change in changes):
            self._join(project_of(repository, tip))
        store.begin()
        arrived = self._sorted_out(changes)
        named = [c for c in arrived if layout.is_forget_record(c.path)]
        self.take_records(self._contents([c for c in named if self.is_new_record(c.path)]))
        forgotten = records.load(store)
        self.take_cards(self._contents([c for c in arrived if layout.is_card(c.path)]))
        self._take_usage([c for c in arrived if layout.is_usage_file(c.path)])
        graphs = set(store.graph_paths())
        merged = self._take_graph([c for c in arrived if c.path in graphs], forgotten)
        sessions = [c for c in arrived if layout.history_name(c.path)]
        if len(sessions) > 1:
            self.progress.start("Pulling", len(sessions))
        written = self.take_history(self._contents(sessions), forgotten)
        for path in (c.path for c in changes if not c.new and layout.history_name(c.path)):
            if not store.is_own(path) and store.read(path):
                self.problems[path] = "was deleted on the remote, and is kept here"
        self.report(change.path for change in changes)
        self.index(written, merged)
        # Each file that differs on either side now stands as it is here.
        ours = repository.differences(before, repository.ref(BRANCH))
        paths = {c.path for c in (*changes, *ours)}.union(merged.paths if merged else ())
        self.mend_files(histories := set(filter(layout.history_name, paths)))
        blobs = repository.blobs_of({*histories, *store.other_shared(graphs & paths)})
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
            known = path in layout.graph_paths(self.project.id) or layout.history_name(path)
            if layout.is_local(path) or not (
                known
                or layout.is_forget_record(path)
                or layout.is_card(path)
                or layout.is_usage_file(path)
            ):
                self.problems[path] = FOREIGN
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
                    self.problems[path] = TOO_LARGE
                else:
                    yield path, data

    def _take_usage(self, changes: list[Difference]) -> None:
        for path, data in self._contents(changes):
            try:
                usage_file.check(path, data, self.project.id)
            except BadRecord as error:
                self.problems[path] = error.message
                continue
            self.pulled.usage += data != self.store.read(path)
            self.store.write(path, data)

    def _take_graph(self, changes: list[Difference], forgotten: Forgotten) -> Merged | None:
        new = [pair for pair in self._contents(changes) if pair[1] != self.store.read(pair[0])]
        if not new:
            return None
        ours, theirs = GraphFiles(self.store, forgotten), []
        for path, data in new:
            try:
                part, left_out = ours.news_in(path, data)
            except BadRecord as error:
                self.problems[path] = error.message
                continue
            if left_out:
                self.problems[path] = f"{len(left_out)} records were left out. {left_out[0]}"
            theirs.append(part)
        return self.take_graph(ours, graph.merge_all(theirs)) if theirs else None

    def note_shortfall(self, path: str, theirs: bytes, forgotten: Forgotten) -> None:
        """It is no fault to have less than another remote has given us."""
        before = forgotten.history(self.repository.file_at(self.repository.ref(PULLED), path))
        if history.united(path, theirs, before) != theirs:
            self.problems[path] = "has damaged or missing lines; what is intact is kept"
