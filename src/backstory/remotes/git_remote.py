"""A git repository that a team shares history through."""

import os
import subprocess
from enum import Enum
from pathlib import Path

from backstory.model import addresses
from backstory.model.errors import RemoteFailed
from backstory.model.names import host_and_path
from backstory.system.git import Git, Output

BRANCH = "refs/heads/main"

_NAME = "backstory-remote"
_CONFIG = (
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=30",
    "pack.window=2",
    "pack.compression=1",
    "fetch.prune=false",
    "fetch.writeCommitGraph=false",
    "transfer.fsckObjects=false",
    "fetch.fsckObjects=false",
)
_DENIED = ("Authentication failed", "could not read Username", "Permission denied", "error: 403")
_MISSING = ("not found", "does not appear to be a git repository", "could not be found")
_CONTENDED = ("stale info", "cannot lock ref", "failed to update ref", "incorrect old value")


class Outcome(Enum):
    LANDED = "landed"
    RACED = "raced"
    REFUSED = "refused"


class GitRemote:
    def __init__(self, address: str, git: Git) -> None:
        self.address, self.git = address, git
        self.label = addresses.label(address)
        self.path = addresses.local_path(address)
        self.last_message = ""

    def destinations(self) -> set[str]:
        """Where reads and pushes really go, after the user's `insteadOf` rules."""
        listed = self._run("remote", "-v").text.splitlines()
        rows = (row.partition("\t") for row in listed)
        return {url.rpartition(" (")[0] for name, _, url in rows if name == _NAME} or {self.address}

    def refs(self, timeout: float = 60) -> list[str] | None:
        """The names of its refs. None if there is no such repository."""
        done = self._run("ls-remote", "--refs", _NAME, timeout=timeout)
        if not done.code:
            return [line.partition("\t")[2] for line in done.text.splitlines()]
        if any(words in done.err for words in _MISSING):
            return None
        raise self.failure(done)

    def create(self) -> None:
        """Make it, private."""
        if self.path:
            folder = Path(self.path)
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise RemoteFailed(
                    f"{folder} exists and is not a git repository.", hint="Give a new path."
                )
            folder.mkdir(parents=True, exist_ok=True)
            Git(folder).run("init", "-q", "--bare", "--initial-branch=main", "--object-format=sha1")
            return
        host, name = host_and_path(self.address) or ("", "")
        # Only on a host that `gh` is signed in to, so that it sends no token elsewhere.
        try:
            for command in (
                ["gh", "auth", "status", "--hostname", host],
                ["gh", "repo", "create", "--private", "--", f"{host}/{name}"],
            ):
                subprocess.run(
                    command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True
                )
        except (OSError, subprocess.SubprocessError):
            raise RemoteFailed(
                f"{self.label} does not exist or is hidden from you, and `gh` could not create it.",
                hint="Create it as a private, empty repository, or ask for access. Then try again.",
            ) from None

    def fetch(self, into: str) -> bool:
        """Bring its branch into a local ref. False if it has no such branch yet."""
        flags = "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"
        done = self._run("fetch", *flags, "--no-auto-gc", _NAME, f"+{BRANCH}:{into}")
        if done.code and "couldn't find remote ref" not in done.err:
            raise self.failure(done)
        return not done.code

    def push(self, commit: str, expected: str | None) -> Outcome:
        """Move its branch to `commit`, only if it is still at `expected`."""
        flags = "--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"
        lease = f"--force-with-lease={BRANCH}:{expected or ''}"
        done = self._run("push", *flags, lease, _NAME, f"{commit}:{BRANCH}")
        if not done.code:
            return Outcome.LANDED
        if "rejected]" not in done.text:
            raise self.failure(done)
        said = [
            line.removeprefix("remote:").strip()
            for line in done.err.splitlines()
            if line.startswith("remote:")
        ]
        said += [
            line.rpartition("\t")[2] for line in done.text.splitlines() if line.startswith("!")
        ]
        self.last_message = self._safe(" ".join(filter(None, said)))
        raced = any(words in self.last_message for words in _CONTENDED)
        return Outcome.RACED if raced else Outcome.REFUSED

    def failure(self, done: Output) -> RemoteFailed:
        cause = self._safe(" ".join(done.err.splitlines()[:2]).replace("fatal: ", ""))
        if any(words in done.err for words in _DENIED):
            return RemoteFailed(
                f"{self.label} refused your credentials: {cause}",
                hint="Check that git itself can reach it, then try again. Your work is waiting.",
            )
        return RemoteFailed(
            f"{self.label} cannot be reached: {cause}",
            hint="Try again when it is reachable; your work is waiting. If it is gone for good, "
            "run `backstory init --remote URL`.",
        )

    def _safe(self, text: str) -> str:
        return text.replace(self.address, self.label)[:500]

    def _run(self, *arguments: str, timeout: float = 1800) -> Output:
        # In the environment, because other users can read a command line.
        env = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"remote.{_NAME}.url",
            "GIT_CONFIG_VALUE_0": self.address,
            "GIT_ALLOW_PROTOCOL": "file:http:https:ssh:git+ssh",
            "GIT_TERMINAL_PROMPT": os.environ.get("GIT_TERMINAL_PROMPT", str(int(os.isatty(0)))),
        }
        return self.git.run(
            *arguments, config=_CONFIG, env=env, as_user=True, check=False, timeout=timeout
        )
