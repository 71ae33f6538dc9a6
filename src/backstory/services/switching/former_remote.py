"""Reading `coding`'s `X-history` remote. Nothing is ever written to it."""

import tempfile
from pathlib import Path

from backstory.agents.copies import layout
from backstory.config import repos
from backstory.model import addresses
from backstory.model.errors import NotFound
from backstory.model.names import escape
from backstory.remotes.git_remote import GitRemote
from backstory.services import upkeep
from backstory.services.capturing.importing import Imported
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.services.switching import copying
from backstory.system import files
from backstory.system.git import Git


class _Source(GitRemote):
    def tip(self) -> str:
        """The commit of its main branch, whatever that is called."""
        done = self._run("ls-remote", "backstory-remote", "HEAD", "main", "master", timeout=60)
        if done.code:
            raise self.failure(done)
        return done.text.partition("\t")[0]

    def check_out(self, commit: str) -> None:
        done = self._run(
            "fetch", "--quiet", "--no-tags", "backstory-remote", "+refs/heads/*:refs/theirs/*"
        )
        if done.code:
            raise self.failure(done)
        self.git.run("checkout", "--quiet", "--detach", commit, config=["core.symlinks=false"])


def was_read(project: Project, address: str) -> bool:
    return _note(project, address).exists()


def _note(project: Project, address: str) -> Path:
    return project.state / "read-from" / escape(addresses.canonical(address))[-200:]


def read(project: Project, report: Imported, typed: str, full: bool, progress: Progress) -> None:
    """Its files are not redacted yet, so they are checked out only for as long as this takes."""
    address = repos.resolved(typed, Path.cwd())
    seen = _note(project, address)
    with tempfile.TemporaryDirectory(prefix="backstory-") as scratch:
        top = Path(scratch).resolve()
        source = _Source(address, Git(top / ".git", top))
        source.git.run("init", "--quiet")
        state = f"{(tip := source.tip())} {layout.VERSION}".encode()
        if state == files.read(seen) and not full:
            return
        if tip:
            source.check_out(tip)
        if not (copies := layout.at_paths([top])):
            raise NotFound(
                f"{source.label} holds nothing of `coding`'s or SpecStory's.",
                hint="To share through it, run `backstory init --remote` with it.",
            )
        upkeep.mend_if_due(project)
        copying.take(project, report, copies, copies, progress)
    for problem in report.problems:
        problem.path = problem.path.replace(str(top), source.label)
    files.replace(seen, state, durable=False)
