"""Keeping a project's passages and vectors up to date, knowledge and the newest first."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from backstory.config import models
from backstory.index import meaning, meaning_writer, passages, text
from backstory.index.embedder import Embedder
from backstory.index.index import Index, damage_detected
from backstory.index.meaning import Meaning
from backstory.index.meaning_writer import MeaningWriter
from backstory.model import events as ev
from backstory.model.errors import IndexDamaged
from backstory.model.events import Event
from backstory.services import upkeep
from backstory.services.browsing.sessions import Transcript
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.system import files

_STEP_PASSAGES = 4000
_STEP_VECTORS = 32


def catch_up(project: Project, progress: Progress = SILENT, in_background: bool = False) -> int:
    """Returns how many passages got a vector. Raises ModelUnavailable once they are indexed."""
    name = models.chosen()
    if name is None:
        with meaning.lock_of(project.meaning).held():
            files.remove_tree(project.meaning)
        return 0
    try:
        return _catch_up(project, name, progress, in_background)
    except IndexDamaged:
        with meaning.lock_of(project.meaning).held():
            files.remove_tree(project.meaning)
        return _catch_up(project, name, progress, in_background)


def _catch_up(project: Project, name: str, progress: Progress, in_background: bool) -> int:
    def index_passages() -> int:
        found = models.present(name)
        while _index_some(project, found.identity if found else None):
            pass
        with _opened(project) as index:
            return int(index.one("SELECT count(*) FROM waiting"))

    waiting, done = index_passages(), 0
    if waiting and not models.present(name):
        models.fetched(name, show_progress=progress is not SILENT)
        waiting = index_passages()
    if not waiting:
        return 0
    model = models.fetched(name, show_progress=False)
    embedder = Embedder(model.weights, model.tokenizer)
    progress.start("Embedding", waiting)
    with ThreadPoolExecutor(1 if in_background else min(8, os.cpu_count() or 1)) as pool:

        def embed(texts: list[str]) -> Iterator[bytes]:
            return (vector.tobytes() for vector in pool.map(embedder, texts))

        while True:
            with _opened(project) as index:
                if index.fact("model") != model.identity:  # It was swapped meanwhile.
                    return done
                count = meaning_writer.embed_some(index, embed, _STEP_VECTORS)
            if not count:
                return done
            done += count
            progress.advance(count)


@contextmanager
def _opened(project: Project) -> Iterator[Meaning]:
    with (
        meaning.lock_of(project.meaning).held(600),
        damage_detected(),
        closing(Meaning(project.meaning)) as index,
    ):
        yield index


def _index_some(project: Project, model: str | None) -> bool:
    """Returns whether more is left."""
    project.close_index()
    upkeep.mend_if_due(project)
    with _opened(project) as index:
        project.close_index()  # A purge may have replaced it before we got the lock.
        catalogue = project.index.catalogue
        version, wanted = catalogue.version(), catalogue.owner_stamps()
        known = index.fact("model")
        if model and known != model:
            if known:
                index.start_over({})
            with index.db:
                index.set_fact("model", model)
        if not meaning_writer.is_consistent(index):
            index.start_over(wanted)
        have = index.stamps()
        gone = have.keys() - wanted.keys()
        stale = [owner for owner, stamp in wanted.items() if have.get(owner) != stamp]
        room = _STEP_PASSAGES
        if gone or stale or index.fact(meaning.CONTEXTS) is None:
            with closing(MeaningWriter(index)) as writer:
                for owner in gone:
                    writer.remove(owner)
                while stale and room > 0:
                    room -= _put(
                        project, project.index, writer, owner := stale.pop(), wanted[owner]
                    )
                writer.commit()
        with index.db:
            index.set_fact("through", None if stale else version)
        return bool(stale)


def _put(project: Project, index: Index, writer: MeaningWriter, owner: str, stamp: int) -> int:
    catalogue = index.catalogue
    if session := catalogue.session(owner):
        found = passages.passages_of(Transcript(project, index, session, checked=False).events())
        tags = [text.tag("session", session.id), text.tag("agent", session.agent)]
        writer.put(owner, stamp, found, tags, first=False)
        return len(found)
    key = catalogue.entity_key(owner)
    for entity in catalogue.entities([key] if key else []).values():
        when = ev.moment_of(entity.written)
        event = Event(ev.id_of(key or 0), ev.KNOWLEDGE, when, entity.actor, text=entity.text)
        tags = [text.tag("session", source) for source in entity.sources]
        writer.put(
            owner,
            stamp,
            passages.passages_of([] if entity.is_retired else [event]),
            tags,
            first=True,
        )
    return 1
