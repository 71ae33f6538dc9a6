"""`import`: bring the agents' transcripts into the stores of the repositories they worked in."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, field

from backstory.agents import transcripts
from backstory.agents.registry import AGENTS
from backstory.agents.transcripts import Source
from backstory.services import upkeep
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.store.cursors import Cursors
from backstory.system import files


class Problem(Struct):
    path: str
    message: str


class Imported(Struct):
    project: str
    root: str
    transcripts: int = 0
    """How many were read, because they are this repository's and had changed."""
    sessions: int = 0
    events: int = 0
    redactions: int = 0
    damaged_lines: int = 0
    unknown_records: int = 0
    restored_files: int = 0
    problems: list[Problem] = field(default_factory=list)


def import_sessions(
    projects: Sequence[Project], full: bool = False, progress: Progress = SILENT
) -> list[Imported]:
    """Import what is new. With `full`, read every transcript again."""
    sources = transcripts.discover(os.environ, Path.home())
    seen = msgspec.msgpack.encode(
        [(os.fsencode(s.path), s.size, s.mtime_ns, AGENTS[s.agent].version) for s in sources]
    )
    reports = [Imported(project.id, str(project.root)) for project in projects]
    work = []
    for project, report in zip(projects, reports, strict=True):
        cursors = Cursors(project.state)
        if full:
            cursors.clear()
        if files.read(cursors.receipt) == seen + upkeep.fingerprint(project):
            continue
        with upkeep.changing(project, progress=progress) as restored:
            report.restored_files = len(restored)
        known = cursors.stamps()
        changed = [
            s
            for s in sources
            if known.get(os.fsencode(s.path)) != (s.size, s.mtime_ns, AGENTS[s.agent].version)
        ]
        work.append((project, report, changed))
    _capture(work, False, progress)
    for project, report, _ in work:
        if not report.problems and not project.store.was_interrupted:
            receipt = seen + upkeep.fingerprint(project)
            files.replace(Cursors(project.state).receipt, receipt, durable=False)
    return reports


def import_files(project: Project, paths: Sequence[Path], progress: Progress = SILENT) -> Imported:
    """Take these transcripts into this project, whatever directory they record."""
    report = Imported(project.id, str(project.root))
    _capture([(project, report, transcripts.at_paths(paths))], True, progress)
    return report


def _capture(
    work: Sequence[tuple[Project, Imported, list[Source]]], named: bool, progress: Progress
) -> None:
    if any(sources for _, _, sources in work):
        # Loaded late, so that an import with nothing new ends sooner.
        from backstory.services.capture import Capture

        Capture(named, progress).run([item for item in work if item[2]])
