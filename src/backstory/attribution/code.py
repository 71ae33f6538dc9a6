"""Reading the code's own repository. Nothing here writes to it, locks it or fetches for it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from backstory.model.errors import BadUsage, GitFailed, NotFound
from backstory.system.git import Git, Output

MAX_BYTES = 4 * 2**20
_MOST_RENAMES = 8
# Git allows dates that `datetime` does not. This one is in the year 6325.
_LATEST = 2**37


class Commit(NamedTuple):
    """Where git says that a line came from."""

    id: str
    path: str
    """The file's name then."""
    author: str
    subject: str
    authored: float
    committed: float
    previous: str = ""
    """The file before it, as `commit:path`."""

    @property
    def moment(self) -> datetime:
        return datetime.fromtimestamp(min(self.authored, _LATEST), UTC)


class FileChange(NamedTuple):
    path: str
    old_path: str
    added: list[int]
    removed: list[int]
    """Numbers of lines, in the new file and in the old."""


class Code:
    """One worktree."""

    def __init__(self, top: Path) -> None:
        self.top, self._git = top, Git(top / ".git", top)

    def run(self, *arguments: str, stdin: bytes = b"", as_user: bool = False) -> Output:
        return self._git.run(
            *arguments,
            stdin=stdin,
            config=["core.quotePath=false", "log.showSignature=false"],
            # Flushing after each record would wake the reading thread a thousand times.
            env={"GIT_NO_LAZY_FETCH": "1", "GIT_FLUSH": "0"},
            as_user=as_user,
            check=False,
        )

    def commit(self, revision: str) -> str | None:
        if "\0" in revision:
            return None
        done = self.run("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return None if done.code else done.text

    def known_commit(self, revision: str) -> str:
        if commit := self.commit(revision):
            return commit
        raise NotFound(
            f"Git knows no commit {revision[:80]!r}.",
            hint="Check it with `git log`. A shallow clone needs `git fetch --unshallow`.",
        )

    def last_holder(self, path: str) -> str | None:
        """The last commit that had a file which is not on disk."""
        last = self.run("rev-list", "-1", "HEAD", "--", path).text
        for revision in ("HEAD", f"{last}^") if last else ():
            if not self.run("cat-file", "-e", f"{revision}:{path}").code:
                return self.commit(revision)
        return None

    def text(self, path: str, commit: str | None) -> str:
        """With no commit, the file on disk."""
        if commit:
            about = self.run("cat-file", "--batch-check", stdin=os.fsencode(f"{commit}:{path}\n"))
            kind, size = [b"", b"", *about.out.split()][-2:]
            is_there, is_file = size.isdigit(), kind == b"blob"
        else:
            is_there, is_file = os.path.exists(self.top / path), os.path.isfile(self.top / path)
            size = b"%d" % os.path.getsize(self.top / path) if is_file else b""
        if not is_there:
            place = f"in commit {commit[:8]}" if commit else "here or in git's history"
            raise NotFound(f"There is no file {path[:200]} {place}.", hint="Check the path.")
        if not is_file:
            raise BadUsage(f"{path} is not a file.", hint="Name a file in it.")
        instead = "`backstory sessions --file PATH` lists the sessions that edited it."
        if int(size) > MAX_BYTES:
            raise BadUsage(f"{path} is over {MAX_BYTES >> 20} MiB.", hint=instead)
        if (text := _decoded(self._content(path, commit))) is None:
            raise BadUsage(f"{path} is binary, so it has no lines.", hint=instead)
        return text

    def text_if_any(self, path: str, commit: str | None) -> str:
        """For a path from history, which may be anything, and must not lead out of the checkout."""
        with suppress(OSError, ValueError):
            full = (self.top / path).resolve()
            if commit or (full.is_relative_to(self.top) and full.is_file()):
                return _decoded(self._content(path, commit)) or ""
        return ""

    def _content(self, path: str, commit: str | None) -> bytes:
        if commit:
            return self.run("cat-file", "blob", f"{commit}:{path}").out[:MAX_BYTES]
        with open(self.top / path, "rb") as file:
            return file.read(MAX_BYTES)

    def blame(self, path: str, commit: str | None) -> dict[int, Commit]:
        """By row. Lines that are not committed, or that git cannot trace, are left out."""
        flags = "--incremental", "-w", "--no-textconv", "--no-ignore-revs-file"
        done = self.run("blame", *flags, *filter(None, [commit]), "--", path)
        commits: dict[tuple[str, str], Commit] = {}
        facts: dict[str, dict[str, str]] = {}
        rows = {}
        groups = r"(?ms)^([0-9a-f]{40,}) \d+ (\d+) (\d+)\n(.*?)^filename ([^\n]*)"
        report = done.out.decode(errors="replace")
        for id_, first, count, fields, name in re.findall(groups, report):
            if not id_.strip("0"):
                continue
            if (id_, name) not in commits:
                said = facts.setdefault(id_, {})
                said.update(field.partition(" ")[::2] for field in fields.split("\n"))
                times = float(said["author-time"]), float(said["committer-time"])
                previous = said.get("previous", "").replace(" ", ":", 1)
                commits[id_, name] = Commit(
                    id_, _unquoted(name), said["author"], said["summary"], *times, previous
                )
            start = int(first) - 1
            rows.update(dict.fromkeys(range(start, start + int(count)), commits[id_, name]))
        return rows

    def name_in(self, commit: str, path: str, since: float) -> str | None:
        """What a file that was there at some time was last called, up to a later commit."""
        for _ in range(0 if "\0" in path else _MOST_RENAMES):
            last = self.run("rev-list", "-1", f"--since=@{since:.0f}", commit, "--", path).text
            if not last:
                break
            listed = self.run(
                "diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", last
            )
            fields = listed.text.split("\0")
            if not (renamed := dict(zip(fields[2::3], fields[3::3], strict=False)).get(path)):
                return path
            path = renamed
        return None

    def log(self, *arguments: str) -> list[Commit]:
        done = self.run("log", "-z", "--format=%H%n%an%n%at%n%ct%n%s", *arguments)
        entries = (it.split("\n") for it in done.out.decode(errors="replace").split("\0")[:-1])
        return [
            Commit(id_, "", author, subject, float(authored), float(committed))
            for id_, author, authored, committed, subject, *_ in entries
        ]

    def changes(self, base: str | None, head: str) -> list[FileChange]:
        """With no base, `head` is a first commit. White space is not a change."""
        flags = "-r", "-p", "-U0", "-M", "-w", "--no-commit-id", "--root"
        done = self.run("diff-tree", *flags, *filter(None, [base]), head)
        if done.code:
            raise GitFailed(f"Git could not compare the commits: {done.err}", "Run `git fetch`.")
        return [_change(*file) for file in _files_in(done.out)]

    def uncommitted(self) -> dict[str, str]:
        """The hunks of each tracked file that differs from the last commit."""
        patch = self.run("diff-index", "-p", "-U2", "-M", "--ignore-cr-at-eol", "HEAD").out
        return {path: hunks for path, _, hunks in _files_in(patch)}

    def untracked(self, paths: Sequence[str]) -> list[str]:
        """Those of these files that git does not track, and that the user does not ignore."""
        flags = "-z", "--others", "--exclude-standard"
        listed = self.run("ls-files", *flags, "--", *paths, as_user=True).text if paths else ""
        # For a folder, git lists all that is in it.
        return [path for path in listed.split("\0") if path in paths]

    def changed(self, paths: Iterable[str], since: datetime) -> set[str]:
        """Those of these files that a commit of this branch has changed."""
        flags = "-z", "--format=", "--name-only", "--no-renames", "--full-history"
        names = (path for path in paths if "\0" not in path)
        done = self.run("log", *flags, f"--since=@{since.timestamp():.0f}", "--", *names)
        return set(os.fsdecode(done.out).split("\0"))

    def ever_had(self, path: str, text: str, since: datetime) -> bool:
        """Whether a commit of this branch added or removed the text."""
        wanted = f"--since=@{since.timestamp():.0f}", "--no-textconv", f"-S{text[:200]}"
        return "\0" not in path + text and bool(self.log("-1", *wanted, "--", path))


def _decoded(data: bytes) -> str | None:
    """None for what git would call binary."""
    return None if b"\0" in data[:8000] else data.decode("utf-8-sig", errors="replace")


def _files_in(patch: bytes) -> Iterator[tuple[str, str, str]]:
    """Each text file's path, its path before, and its hunks."""
    for part in patch.decode(errors="replace").split("\ndiff --git "):
        if names := re.search(r"(?m)^--- (.*?)\t?\n\+\+\+ (.*?)\t?\n", part):
            old, new = ("" if n == "/dev/null" else _unquoted(n)[2:] for n in names.groups())
            yield new or old, old or new, part[names.end() :].removesuffix("\n")


def _change(path: str, old_path: str, hunks: str) -> FileChange:
    change = FileChange(path, old_path, [], [])
    headers = r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@"
    for at, count, new_at, new_count in re.findall(headers, hunks):
        change.removed.extend(range(int(at), int(at) + int(count or 1)))
        change.added.extend(range(int(new_at), int(new_at) + int(new_count or 1)))
    return change


def _unquoted(name: str) -> str:
    """Git quotes a name as C would, if it holds a quotation mark or a control character."""
    if not name.startswith('"'):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
