"""Deciding which changed transcripts concern a project, and remembering the answer."""

import os
import re
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from backstory.agents import transcripts
from backstory.agents.base import Identity
from backstory.agents.registry import AGENTS
from backstory.agents.transcripts import Source
from backstory.config import bindings, redaction, settings
from backstory.config.bindings import Binding
from backstory.config.places import Owner, Places, absolute
from backstory.model.errors import BadRecord
from backstory.model.names import project_of_origin
from backstory.services import background
from backstory.services.capturing.importing import Imported, Problem
from backstory.services.capturing.reading import Reading, Rules
from backstory.services.project import Project
from backstory.store.cursors import Cursor, Cursors, Position
from backstory.system.checkouts import checkout_around
from backstory.system.git import Git

_QUICK_BYTES = 2**21


class Plan:
    """One project's share of an import."""

    def __init__(self, project: Project, report: Imported, sources: list[Source], named: bool):
        self.project, self.report, self.sources, self.named = project, report, sources, named
        self.places = Places(project.binding)
        chosen = settings.load()
        self.rules = Rules(project.actor, tuple(chosen.redact), chosen.tool_output_limit, named)
        redaction.redactor(self.rules.patterns)  # A bad one stops us before anything is written.
        saved = {} if named else Cursors(project.state).load([s.path for s in sources])
        self.saved = {
            source.path: cursor
            for source in sources
            if (cursor := saved.get(source.path)) and cursor.version == AGENTS[source.agent].version
        }
        self.advanced: dict[str, Cursor] = {}
        seen = {path: cursor.size for path, cursor in self.saved.items()}
        if sum(abs(source.size - seen.get(source.path, 0)) for source in sources) > _QUICK_BYTES:
            background.not_in_worker()

    def reading(self, source: Source, identity: Identity, places: Places | None) -> Reading:
        """`places` is None for a session that began elsewhere."""
        cursor = self.saved.get(source.path)
        position = cursor.position if cursor else None
        return Reading(source, identity, places or self.places, self.rules, bool(places), position)

    def is_anothers(self, source: Source, identity: Identity) -> bool:
        """Whether it dates from when another project's checkout was in one of our folders."""
        ours, cwd = self.project.binding, f"{absolute(identity.cwd or '/')}/"
        if self.named or not self._rivals:
            return False
        root = max((r for r in self.places.roots if cwd.startswith(f"{r}/")), key=len, default=None)
        rivals = [r for r in self._rivals if (root or ours.root) in (r.root, *r.other_roots)]
        cursor = self.saved.get(source.path)
        if not rivals or (cursor and cursor.position and cursor.position.events):
            return False
        if root and not os.path.exists(root):
            return True
        cloned = min(entry.stat().st_mtime_ns for entry in os.scandir(ours.git_dir))
        # One that has not been seen elsewhere yet read all its transcripts from here.
        read = (Cursors(r.folder).load([source.path]) for r in rivals if r.root == root)
        return source.mtime_ns < cloned or any(
            c.position and c.position.events for found in read for c in found.values()
        )

    def home_of(self, identity: Identity) -> Places | None:
        """How to place the session's paths, if it began in this repository."""
        if not identity.cwd and identity.cwd_sha256:
            identity.cwd = self._folders_by_hash.get(identity.cwd_sha256, "")
        if not identity.cwd:
            return self.places if self.named else None
        cwd = absolute(identity.cwd)
        owner, _ = self.places.folder(cwd)
        if owner is Owner.OURS:
            return self.places
        if self.named:
            checkout = checkout_around(Path(cwd)) if os.path.isdir(cwd) else None
            inside = checkout and f"{cwd}/".startswith(f"{checkout.top}/")
            return Places(self.project.binding, str(checkout.top) if checkout and inside else cwd)
        # A worktree or clone that is gone can still be known by its origin.
        origin = self.project.binding.origin
        gone = owner is Owner.NOBODY and not os.path.exists(cwd)
        if gone and origin and project_of_origin(identity.origin) == origin:
            return Places(self.project.binding, cwd)
        return None

    def is_mentioned(self, source: Source) -> bool:
        cursor = self.saved.get(source.path)
        if cursor and cursor.position:
            return True
        start = cursor.size if cursor and cursor.size < source.size else 0
        try:
            return transcripts.mentions(source, self._needles, start)
        except (OSError, BadRecord):
            return bool(source.archive)  # It may only be busy, so do not rule it out.

    def may_own(self, source: Source) -> bool:
        """For a file that cannot be read: whether it is worth telling this project's user."""
        folders = {f"/{re.sub('[^A-Za-z0-9]', '-', root)}/" for root in self.places.roots}
        return self.named or any(f in source.path for f in folders) or self.is_mentioned(source)

    def note(
        self, source: Source, position: Position | None, problem: str = "", failed: bool = False
    ) -> None:
        if problem:
            self.report.problems.append(Problem(source.path, problem))
        if not self.named:
            # What was locked or forbidden is tried again, since its stamp need not change.
            again = failed if source.archive else not os.access(source.path, os.R_OK)
            stamp = (0, 0) if again else (source.size, source.mtime_ns)
            version = AGENTS[source.agent].version
            self.advanced[source.path] = Cursor(*stamp, version, position, problem)

    @cached_property
    def _rivals(self) -> list[Binding]:
        ours = self.project.binding
        return [
            other
            for other in bindings.load_all()
            if other.project.value != ours.project.value
            and not (other.origin and other.origin == ours.origin)
            and not self.places.roots.isdisjoint((other.root, *other.other_roots))
        ]

    @cached_property
    def _needles(self) -> list[bytes]:
        roots = self.places.roots
        tops = [root for root in roots if not any(root.startswith(f"{other}/") for other in roots)]
        return [os.fsencode(root) for root in tops]

    @cached_property
    def _folders_by_hash(self) -> dict[str, str]:
        git = Git(Path(self.project.binding.git_dir))
        listed = git.run("ls-tree", "-r", "-d", "-z", "--name-only", "HEAD", check=False)
        folders = (
            os.path.normpath(f"{root}/{inside}")
            for root in self.places.roots
            for inside in listed.text.split("\0")
        )
        return {sha256(os.fsencode(folder)).hexdigest(): folder for folder in folders}
