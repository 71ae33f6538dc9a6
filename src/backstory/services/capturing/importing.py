"""`import`: bring the agents' transcripts into the stores of the repositories they worked in."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from backstory.agents import plugins, transcripts
from backstory.agents.copies import layout as copies
from backstory.agents.registry import AGENTS
from backstory.model import layout
from backstory.services import background
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.system import files


class Problem(Struct):
    path: str
    message: str


class Imported(Struct):
    project: str
    root: str
    transcripts: int = 0
    """How many were read, because they are this repository's and had changed."""
    agents: set[str] = field(default_factory=set)
    sessions: int = 0
    events: int = 0
    redactions: int = 0
    damaged_lines: int = 0
    unknown_records: int = 0
    restored_files: int = 0
    knowledge: int = 0
    usage_days: int = 0
    kept_local: int = 0
    """Sessions of other people's, from other tools' files. No push shares them."""
    problems: list[Problem] = field(default_factory=list)


def import_sessions(
    projects: Sequence[Project],
    full: bool = False,
    progress: Progress = SILENT,
    env: Mapping[str, str] = os.environ,
) -> list[Imported]:
    """Import what is new. With `full`, read every transcript again."""
    sources = transcripts.discover(env, Path.home())
    seen = msgspec.msgpack.encode(
        [(os.fsencode(s.path), s.size, s.mtime_ns, AGENTS[s.agent].version) for s in sources]
    )
    reports = [Imported(project.id, str(project.root)) for project in projects]
    behind = []
    for project, report in zip(projects, reports, strict=True):
        there = copies.in_checkouts([project.binding.root, *project.binding.other_roots])
        receipt = seen + ascii((copies.VERSION, there)).encode()
        if full or files.read(project.state / layout.RECEIPT) != receipt + _fingerprint(project):
            behind.append((project, report, there, receipt))
    if any(there for _, _, there, _ in behind):
        background.not_in_worker()
    if behind:
        # Loaded late, so that an import with nothing new ends sooner.
        from backstory.services.capturing.capture import Capture

        Capture(False, progress).catch_up([each[:2] for each in behind], sources, full)
    for project, report, there, receipt in behind:
        if there:  # After the agents' own transcripts, which are the fuller.
            from backstory.services.switching import copying

            copying.catch_up(project, report, there, progress)
        if not report.problems and not project.store.was_interrupted:
            receipt += _fingerprint(project)
            files.replace(project.state / layout.RECEIPT, receipt, durable=False)
    for report in reports[:1]:
        report.problems += (Problem(*fault) for fault in plugins.FAULTS.items())
    return reports


def import_ended(
    project: Project, report: Imported, turns: Mapping[tuple[str, str, str], Mapping[str, str]]
) -> None:
    """Only these sessions: each an agent, an id and any path, with the agent's variables."""
    from backstory.services.capturing.capture import Capture

    sources: dict[str, transcripts.Source] = {}
    for (agent, session, path), env in turns.items():
        with suppress(OSError, ValueError):  # A hook can be given anything.
            found = transcripts.of_session(agent, session, path, env, Path.home())
            sources |= {source.path: source for source in found}
    Capture(False, SILENT).run([(project, report, list(sources.values()))])


def _fingerprint(project: Project) -> bytes:
    """Changes if a history file comes or goes. Damage inside one is mended when it is read."""
    store = project.store
    months = [files.stamp_of(folder) for folder in store.month_folders()]
    indexed = (project.state / "index/catalogue.db").exists()
    state = project.id, store.is_whole(), store.was_interrupted, indexed, store.mark(), months
    return ascii(state).encode()


def is_remote(typed: str) -> bool:
    """An address, or the path of a bare repository."""
    path = Path(typed).expanduser()
    if os.path.exists(path):
        return (path / "objects").is_dir() and (path / "HEAD").is_file()
    return bool(re.match(r"[\w+]+://|[^/@]+@[^/:]+:", typed))


def import_files(project: Project, paths: Sequence[Path], progress: Progress = SILENT) -> Imported:
    """Take these files into this project, whatever directory they record."""
    from backstory.services.capturing.capture import Capture

    report = Imported(project.id, str(project.root))
    found = copies.at_paths(paths)
    taken = {copy.path for copy in found}
    sources = [source for source in transcripts.at_paths(paths) if source.path not in taken]
    Capture(True, progress).run([(project, report, sources)])
    if found:
        from backstory.services.switching import copying

        # Those tools keep indexes and settings beside their history.
        report.problems = [p for p in report.problems if not p.path.endswith(".json")]
        copying.take(project, report, found, found, progress)
    report.problems += (Problem(*fault) for fault in plugins.FAULTS.items())
    return report
