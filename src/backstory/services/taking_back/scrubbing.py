"""`scrub`: taking one string back from this writer's events and from the knowledge."""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain

import msgspec

from backstory.config import redaction
from backstory.index.index import Index
from backstory.learning import extraction_prose
from backstory.model import history, layout
from backstory.model.errors import BadUsage, NotFound
from backstory.model.events import id_from
from backstory.model.knowledge import graph, graph_rewrites
from backstory.model.knowledge.graph import Graph
from backstory.model.redaction.fingerprints import is_distinctive
from backstory.model.redaction.redact import Redactor
from backstory.services import mending, upkeep
from backstory.services.browsing import sessions
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.sharing import links, remote_graph
from backstory.services.taking_back import set_aside
from backstory.services.taking_back.forgetting import (
    Receipt,
    Target,
    catch_up,
    new_record,
    new_target,
    tell_remotes,
)
from backstory.store import forgotten as records
from backstory.store import knowledge

SHORTEST, LONGEST = 4, 65_536
_TELLING = 20
_KEPT = ("id", "kind", "ts", "call", "change", "about", "tokens")


def plan_scrub(project: Project, secret: str) -> list[tuple[Project, Target]]:
    """For this project, and any other that holds part of a session with the string."""
    here = _plan(project, secret)
    others = {p.store.writer: p for s in here.sessions for p in sessions.other_holders(project, s)}
    for other in others.values():
        catch_up(other)
    return [(project, here), *((other, _plan(other, secret)) for other in others.values())]


def _plan(project: Project, secret: str) -> Target:
    if not SHORTEST <= len(secret) <= LONGEST:
        raise BadUsage(
            f"The string to scrub must have {SHORTEST} to {LONGEST:,} characters.",
            hint="Give it on standard input: backstory scrub --yes < file",
        )
    if secret in project.actor:
        raise BadUsage(
            "Your name here holds that string, and the record of the scrub would repeat it.",
            hint="Take another first: backstory setup --actor NAME",
        )
    store, rewrite = project.store, _rewriter(secret)

    def look(index: Index) -> Target:
        target = new_target(project, {}, 0)
        for path in store.history():
            entry = index.catalogue.entry(path)
            if not entry or not entry.header or layout.is_ledger(path):
                continue
            if _scrubbed(store.read(path), secret, rewrite)[1]:
                session = index.catalogue.session(entry.header.session)
                if _is_ours(project, path):
                    target.sessions[entry.header.session] = (
                        rewrite(session.title) if session else ""
                    )
                else:
                    target.teammates_sessions[entry.header.session] = ", ".join(entry.tally.work)
        target.knowledge = len(_versions_holding(project, secret)[0])
        return target

    return upkeep.read(project, look)


def scrub(project: Project, secret: str, target: Target, progress: Progress = SILENT) -> Receipt:
    store, rewrite = project.store, _rewriter(secret)
    with upkeep.changing(project, progress=progress):
        if is_distinctive(secret):
            redaction.set_scrubbed(_forms(secret), True)
        replaced: dict[str, str] = {}
        rewritten, changed = {}, set[str]()
        ours = [path for path in store.history() if _is_ours(project, path)]
        for path in (*ours, *store.listed(layout.SET_ASIDE)):
            # A record would take a teammate's own events away, with no new version to replace them.
            actor = project.actor if layout.is_others(path) else None
            data, new_ids = _scrubbed(store.read(path), secret, rewrite, actor)
            if new_ids:
                rewritten[path] = data
                changed |= new_ids.keys()
                replaced |= {old: new for old, new in new_ids.items() if old != new}
        forgotten, rewrite = records.load(store), _rewriter(secret, *_as_quoted(secret))
        old = knowledge.load(store, forgotten)
        cutoffs, labels = _versions_holding(project, secret)

        def clean(whole: Graph, now_ms: int = 0) -> Graph:
            return graph_rewrites.relabelled(
                graph_rewrites.scrub(whole, rewrite, now_ms=now_ms), labels
            )

        new = clean(old, round(datetime.now(UTC).timestamp() * 1000))
        approved = {
            link.label: _for_remote(link.knowledge(forgotten, old), old, new, clean)
            for link in links.of(project)
        }
        for survivors in (new, *approved.values()):
            for entity in filter(None, (graph.entity(survivors, id_) for id_ in cutoffs)):
                cutoffs[entity.id] = min(cutoffs[entity.id], entity.updated - 1)
        receipt = Receipt(project.id, list(target.sessions), len(changed), len(cutoffs))
        receipt.teammates_sessions = target.teammates_sessions
        store.begin()
        # New versions go in beside the old, and then the record removes the old. A crash between
        # the two leaves an event doubled until the next scrub, but never lost.
        for path, data in rewritten.items():
            store.write(path, data)
        knowledge.save(store, new)
        set_aside.scrub_knowledge(project, rewrite)
        if replaced or cutoffs or labels:
            gone = {"replaced": replaced, "entities": cutoffs, "relations": sorted(labels)}
            records.add(store, new_record(project, **gone))
        # Deleted knowledge can linger in the index and in git objects that nothing reaches.
        store.shred_due.touch()
        mending.mend(project, True, progress)
    # With nothing new too: an earlier scrub may not have reached the remote.
    return tell_remotes(project, receipt, approved, progress) if records.load(store) else receipt


def allow(secret: str) -> None:
    """Stop removing it from what is captured later."""
    if not redaction.set_scrubbed(_forms(secret), False):
        raise NotFound("That string is not being kept out.", hint="Check how you typed it.")


def _for_remote(theirs: Graph, old: Graph, new: Graph, clean: Callable[[Graph], Graph]) -> Graph:
    """Its own versions, scrubbed. An edit that was never pushed goes on waiting."""
    changed = graph.delta(theirs, clean(theirs))
    same = {
        id_: new.entities[id_]
        for id_ in changed.entities
        if id_ in new.entities and old.entities.get(id_) == theirs.entities.get(id_)
    }
    return Graph({**changed.entities, **same}, changed.relations)


def _is_ours(project: Project, path: str) -> bool:
    """This writer's, or this person's from another machine or an earlier installation."""
    entry = project.index.catalogue.entry(path)
    return project.store.is_own(path) or bool(entry and entry.tally.work.keys() == {project.actor})


def _scrubbed(
    data: bytes, secret: str, rewrite: Callable[[str], str], actor: str | None = None
) -> tuple[bytes, dict[str, str]]:
    """The file with a new version after each event that holds the secret, and their ids.

    Given an `actor`, anyone else's events are rewritten in place, and keep their ids.
    """
    if not _may_hold(data, secret):
        return data, {}
    lines, new_ids = [data[: data.find(b"\n") + 1]], {}
    for event, line in history.events_in(data):
        fields = msgspec.json.decode(line)
        clean = {
            name: graph_rewrites.rewritten(value, rewrite) if name not in _KEPT else value
            for name, value in fields.items()
        }
        if clean == fields or actor in (None, event.actor):
            lines.append(line)
        if clean != fields:
            if actor in (None, event.actor):
                clean["id"] = id_from(event.id)
            new_ids[event.id] = clean["id"]
            lines.append(msgspec.json.encode(clean) + b"\n")
    return b"".join(lines), new_ids


def _as_quoted(secret: str) -> list[str]:
    """An insight holds a message's sentences, tidied, and perhaps only some of the string's."""
    pieces = [sentence for line in extraction_prose.paragraphs(secret) for sentence in line]
    return [
        piece for piece in pieces if len(piece) >= min(_TELLING, max(SHORTEST, len(secret) - 8))
    ]


def _forms(secret: str) -> set[str]:
    """Inside a diff, each line of the string begins with a sign."""
    plain = secret.replace("\r\n", "\n")
    return {secret, *(plain.replace("\n", f"\n{sign}") for sign in ("", "+", "-", " "))}


def _rewriter(secret: str, *also: str) -> Callable[[str], str]:
    forms = {*_forms(secret), *also}
    redactor = Redactor(literals=sorted(forms))
    return lambda text: redactor.text(text) if any(form in text for form in forms) else text


def _may_hold(data: bytes, secret: str) -> bool:
    return msgspec.json.encode(secret.split("\n")[0].rstrip("\r"))[1:-1] in data


def _versions_holding(project: Project, secret: str) -> tuple[dict[str, int], set[str]]:
    """Here or on a remote: the stamp of each entity's last such version, and others' labels."""
    store = project.store
    past = (data for link in links.of(project) for data in link.past_knowledge())
    stamps: dict[str, int] = {}
    labels = set()
    forms = secret, *_as_quoted(secret)
    rewrite = _rewriter(*forms)
    for data in chain(map(store.read, store.graph_paths()), past):
        if b'"nodes"' in data and any(_may_hold(data, form) for form in forms):
            old = remote_graph.parsed(project, data)
            changes = graph.changed(old, clean := graph_rewrites.scrub(old, rewrite, now_ms=0))
            for triple in old.relations.keys() & changes.relations:
                labels.add(graph_rewrites.label(triple, old.relations[triple]))
            for id_ in changes.entities:
                if id_ in old.entities and id_ not in clean.entities:  # Its id holds the string.
                    labels.add(graph_rewrites.label(id_, old.entities[id_]))
                elif entity := graph.entity(old, id_):
                    stamps[id_] = max(entity.updated, stamps.get(id_, 0))
    return stamps, labels
