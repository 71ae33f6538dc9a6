"""Checking what any remote gave, and uniting it with the store's files. Needs the lock."""

import os
from collections.abc import Collection, Iterable

from backstory.model import forgetting, history, layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Card, Forgotten, Record
from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Graph
from backstory.services import drift, mending, upkeep
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.services.sharing.pulling import Pulled
from backstory.services.taking_back import set_aside
from backstory.store import privacy, sync_state
from backstory.store.knowledge import GraphFiles, Merged

Files = Iterable[tuple[str, bytes]]

FOREIGN = "is not a file of this project's store"
TOO_LARGE = f"is over {layout.MAX_FILE >> 20} MiB"
_MOST_PROBLEMS = 200


class Uniting:
    def __init__(self, project: Project, pulled: Pulled, progress: Progress) -> None:
        self.project, self.store = project, project.store
        self.pulled, self.progress = pulled, progress
        self.problems: dict[str, str] = {}
        self._sessions: set[str] = set()

    def is_new_record(self, path: str) -> bool:
        """A record never changes, so one that we have is not read again."""
        return not (self.store.backup / path).exists()

    def take_records(self, new: Files) -> None:
        """Before anything else is taken in, so that only what was here already is set aside."""
        if count := self._take_claims(Record, new):
            self.pulled.forgotten += count
            mending.mend(self.project, progress=self.progress)
            self.pulled.set_aside = set_aside.listed(self.project)
            self.store.begin()

    def take_cards(self, cards: Files) -> None:
        self._take_claims(Card, cards)

    def _take_claims(self, kind: type[Record] | type[Card], arrived: Files) -> int:
        count = 0
        for path, data in arrived:
            try:
                forgetting.parse(kind, data, self.project.id)  # type: ignore[type-var]
            except BadRecord as error:
                self.problems[path] = error.message
                continue
            self.store.write(path, data)
            count += 1
        return count

    def take_graph(self, ours: GraphFiles, theirs: Graph) -> Merged | None:
        try:
            merged = ours.merge(theirs)
        except BadRecord as error:
            self.problems[layout.graph_path(self.project.id)] = error.message
            return None
        self.pulled.knowledge += len(graph.changed(merged.before, merged.after).entities)
        return merged

    def place_of(self, path: str, private: set[str]) -> str:
        return privacy.placed(self.store, path, private) if self.store.is_own(path) else path

    def mend_files(self, paths: Collection[str]) -> None:
        """Or one that was cut short would take the place of its backup, or of its commit."""
        drift.mend_files(self.project, paths, self.progress)
        self.store.begin()

    def take_history(self, arrived: Files, forgotten: Forgotten) -> list[str]:
        """Returns the paths that were written."""
        store, written, before = self.store, [], len(self._sessions)
        private = privacy.private_sessions(store)
        for path, data in arrived:
            self.progress.advance(1)
            target = self.place_of(path, private)
            if store.is_own(path):
                self.mend_files([target])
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
                self.note_shortfall(path, theirs, forgotten)
            if whole != kept:
                store.write(target, whole)
                written.append(target)
                if not layout.is_ledger(path):
                    self._sessions.add(header.session)
        self.pulled.sessions += len(self._sessions) - before
        return written

    def note_shortfall(self, path: str, theirs: bytes, forgotten: Forgotten) -> None:
        """The remote's copy of a teammate's file is damaged, or has less than ours."""

    def index(self, written: list[str], merged: Merged | None) -> None:
        if not written and not merged:
            return
        self.progress.start(
            "Indexing", sum(os.path.getsize(self.store.root / path) for path in written)
        )
        with (
            upkeep.rebuilding_if_damaged(self.project, self.progress),
            upkeep.indexing(self.project) as indexer,
        ):
            indexer.catch_up(written, self.progress.advance)
            if merged:
                indexer.set_knowledge(merged.after, merged.is_whole)
            indexer.commit()

    def report(self, arrived: Iterable[str]) -> None:
        """A problem stays on record until the file changes again."""

        def shown(path: str) -> str:
            return os.fsencode(path).decode(errors="replace")[:300]

        found = {shown(path): problem for path, problem in self.problems.items()}
        self.pulled.problems |= found
        state = sync_state.load(self.store)
        changed = set(map(shown, arrived))
        problems = {
            path: why for path, why in state.problems.items() if path not in changed
        } | found
        state.problems = dict(list(problems.items())[-_MOST_PROBLEMS:])
        sync_state.save(self.store, state)
