"""Capturing the latest of one session, without looking at every transcript."""

import os
from pathlib import Path

from backstory.agents import transcripts
from backstory.agents.registry import AGENTS
from backstory.model.errors import BadUsage, NotFound
from backstory.services import upkeep
from backstory.services.browsing import sessions
from backstory.services.capturing import importing
from backstory.services.project import Project
from backstory.store.cursors import Cursors


def refresh(project: Project, prefix: str) -> None:
    """It takes a whole import to find one that is new, a subagent, or another tool's copy."""
    try:
        _, session = sessions.locate([project], prefix)
    except (NotFound, BadUsage):
        importing.import_sessions([project])
        return
    sources = transcripts.of_session(session.agent, session.id, "", os.environ, Path.home())
    if not sources:
        paths = upkeep.read(project, lambda index: index.catalogue.paths(session.id))
        if any(map(project.store.is_own, paths)):
            importing.import_sessions([project])
        return
    cursors = Cursors(project.state).load([source.path for source in sources])
    read = {(path, c.size, c.mtime_ns, c.version) for path, c in cursors.items()}
    if any((s.path, s.size, s.mtime_ns, AGENTS[s.agent].version) not in read for s in sources):
        report = importing.Imported(project.id, str(project.root))
        importing.import_ended(project, report, {(session.agent, session.id, ""): os.environ})
