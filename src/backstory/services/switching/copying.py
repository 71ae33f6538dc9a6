"""Copying in what Codaph, `coding` and SpecStory kept. Their files are only read."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from backstory.agents import transcripts
from backstory.agents.base import mappings
from backstory.agents.copies import layout
from backstory.agents.copies.layout import Copy
from backstory.agents.copies.reading import Files
from backstory.agents.transcripts import Source
from backstory.config import redaction, settings
from backstory.index.index import damage_detected
from backstory.model import events as ev
from backstory.model import loose_json
from backstory.model.errors import BadRecord, NewerFormat
from backstory.model.knowledge import coding_knowledge, graph, graph_file, graph_rewrites
from backstory.model.knowledge.graph import Graph
from backstory.model.usage import coding_usage
from backstory.services import upkeep
from backstory.services.capturing.capture import Capture
from backstory.services.capturing.importing import Imported, Problem
from backstory.services.capturing.reading import Rules
from backstory.services.capturing.recording import Recorder
from backstory.services.knowledge import knowledge
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.switching.authors import Authors
from backstory.services.switching.copy_recording import CopyRecorder
from backstory.services.usage import usage_files
from backstory.store import forgotten, privacy
from backstory.store.cursors import Cursor, Cursors
from backstory.system.files import Stamp

_SESSIONS = (layout.SPECSTORY, layout.CODAPH, layout.CODING)


def catch_up(
    project: Project, report: Imported, found: list[tuple[str, Stamp]], progress: Progress
) -> None:
    """Only the files in the checkout that have changed."""
    cursors = Cursors(project.state)
    known = cursors.stamps()
    due = {p: s for p, s in found if known.get(os.fsencode(p)) != (*s, layout.VERSION)}
    if not due:
        return
    every = layout.sorted_out(found, lambda path: path in due and path.endswith(".md"))
    problems = take(project, report, [c for c in every if c.path in due], every, progress)
    readable = {path: stamp for path, stamp in due.items() if os.access(path, os.R_OK)}
    cursors.save(
        {p: Cursor(*s, layout.VERSION, None, problems.get(p, "")) for p, s in readable.items()}
    )


def take(
    project: Project,
    report: Imported,
    changed: Sequence[Copy],
    every: Sequence[Copy],
    progress: Progress,
) -> dict[str, str]:
    """Returns what is wrong with each file."""
    job = _Copying(project, report)
    kinds = {copy.kind for copy in changed}
    if layout.CODAPH_RAW in kinds:
        job.raw_transcripts(changed, every)
    if kinds.intersection(_SESSIONS):
        progress.start("Copying", sum(copy.stamp[0] for copy in changed))
        job.sessions(changed, every, progress)
    if kinds & {layout.GRAPH, layout.ROWS}:
        job.knowledge(every)
    for copy in changed:
        if copy.kind == layout.USAGE:
            job.usage(copy)
    report.transcripts += sum(copy.path not in job.files.unusable for copy in changed)
    report.problems += (Problem(*pair) for pair in job.files.problems.items())
    return job.files.problems


class _Copying:
    def __init__(self, project: Project, report: Imported) -> None:
        self.project, self.report = project, report
        self.files, self.authors, chosen = Files(), Authors(project), settings.load()
        self.rules = Rules(project.actor, tuple(chosen.redact), chosen.tool_output_limit, False)
        self.redactor = redaction.redactor(self.rules.patterns)

    def raw_transcripts(self, changed: Sequence[Copy], every: Sequence[Copy]) -> None:
        """Codaph keeps the lines that it read. They stand in for a transcript that is gone."""
        raws = {Path(c.path).parent.name: c for c in changed if c.kind == layout.CODAPH_RAW}
        known = upkeep.read(self.project, lambda i: list(map(i.catalogue.entries, raws)))
        wanted = {}
        for (session, raw), entries in zip(raws.items(), known, strict=True):
            is_captured = any(entry.header and not entry.header.via for entry in entries)
            if is_captured or self.authors.of_file(raw.path) != self.project.actor:
                continue
            with suppress(OSError, BadRecord):
                source = Source(raw.path, *raw.stamp)
                if (found := transcripts.identify(source)) and found[1].session == session:
                    wanted[session] = source
        for each in self.files.envelopes(every, set(wanted)):
            if each.actor_id and self.authors.named(each.actor_id) != self.project.actor:
                wanted.pop(each.session_id, None)
        if wanted:
            found_there = Imported("", "")
            Capture(True, SILENT).run([(self.project, found_there, list(wanted.values()))])
            self._count(found_there.sessions, found_there.events, found_there.redactions)

    def sessions(self, changed: Sequence[Copy], every: Sequence[Copy], progress: Progress) -> None:
        project, sizes = self.project, {copy.path: copy.stamp[0] for copy in changed}
        with (
            upkeep.changing(project, thorough=True),  # Any session's file may be added to.
            upkeep.indexing(project) as indexer,
            damage_detected(),
        ):
            copies = CopyRecorder(recorder := Recorder(project, indexer), self.rules)
            for retold, path, user_hash, is_from_elsewhere in self.files.sessions(changed, every):
                author = self.authors.hashed(user_hash, path)
                for event in retold.events:
                    event.actor = self.authors.named(event.actor) if event.actor else author
                copies.record(retold, keep_local=is_from_elsewhere)
                progress.advance(sizes.pop(path, 0))
            recorder.secure(recorder.take_unsecured())
            recorder.commit()
        self._count(len(recorder.sessions), recorder.events, recorder.redactions)
        self.report.kept_local += len(copies.others)

    def _count(self, sessions: int, events: int, redactions: int) -> None:
        self.report.sessions += sessions
        self.report.events += events
        self.report.redactions += redactions

    def knowledge(self, every: Sequence[Copy]) -> None:
        parts = defaultdict[str, list[Graph]](lambda: [Graph()])
        stems, project = set(), self.project
        for copy in (c for c in every if c.kind in (layout.GRAPH, layout.ROWS)):
            try:
                parts[copy.kind].append(self._graph_in(copy))
                stems |= {Path(copy.path).stem} if copy.kind == layout.GRAPH else set()
            except (BadRecord, NewerFormat, *ev.UNREADABLE) as error:
                self.files.refuse(copy, f"cannot be read: {error}")
        nodes, rows = (graph.merge_all(parts[kind]) for kind in (layout.GRAPH, layout.ROWS))
        claimed = coding_knowledge.claims(nodes) | coding_knowledge.claims(rows)
        # `coding` names a project after its folder, which each person may name differently.
        spellings = (project.root.name, project.id, project.id.rpartition("/")[2])
        ours = {name for name in claimed if name.casefold() in map(str.casefold, spellings)}
        ours = ours or next((c for c in (claimed & stems, claimed) if len(c) == 1), set())
        if others := sorted(claimed - ours):
            path = next(c.path for c in every if c.kind in (layout.GRAPH, layout.ROWS))
            message = f"left out the knowledge of other projects: {', '.join(others)[:200]}"
            self.files.problems.setdefault(path, message)

        def merged(old: Graph) -> Graph:
            gone = forgotten.load(project.store)
            gone.sessions |= privacy.forgotten_by_user(project.store)
            new = coding_knowledge.brought(nodes, rows, old, ours, project.id, self.redactor)
            # `coding` stamps its insights anew each week, which would undo a scrub.
            unscrubbed = {id_: v for id_, v in new.entities.items() if id_ not in gone.entities}
            kept = graph_rewrites.without_sources(Graph(unscrubbed, new.relations), gone.sessions)
            whole = graph.merge(old, kept)
            written = graph.changed(old, whole).entities
            self.report.knowledge += sum(not whole.entities[id_].deleted for id_ in written)
            return whole

        knowledge.change(project, merged)

    def _graph_in(self, copy: Copy) -> Graph:
        data = self.files.text(copy).encode()
        if copy.kind == layout.ROWS:
            rows = mappings(msgspec.json.decode(loose_json.repaired(data)))
            return coding_knowledge.from_rows(coding_knowledge.TIERS[Path(copy.path).stem], rows)
        whole, left_out = graph_file.parse(data, None)
        if left_out:
            self.files.problems[copy.path] = left_out[0]
        return whole

    def usage(self, copy: Copy) -> None:
        try:
            found = msgspec.json.decode(
                self.files.text(copy), type=coding_usage.UsageFile, strict=False
            )
        except ev.UNREADABLE as error:
            self.files.refuse(copy, f"cannot be read: {error}")
            return
        with upkeep.changing(self.project):
            actor = self.authors.hashed(found.user_hash, copy.path)
            totals = found.totals(actor)
            for total in totals:
                total.agent, total.model = map(self.redactor.text, (total.agent, total.model))
            self.report.usage_days += usage_files.add(
                self.project, totals, local=actor != self.project.actor
            )
