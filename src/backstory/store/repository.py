"""The store's own git repository.

The branch is always one commit on top of the last remote commit that it took in. So what waits
to be pushed is their difference, and no old local commit exists that could carry a secret.
"""

import os
import shlex
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from backstory.model import layout
from backstory.store.store import ATTRIBUTES, Store
from backstory.system import files, wire
from backstory.system.git import Git

BRANCH = "refs/heads/main"
FETCHED = "refs/remotes/origin/main"
PULLED = "refs/backstory/pulled"
"""The remote commit whose files the store has taken in."""

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_SCRATCH = "refs/backstory/scratch"
_QUICK = ("core.compression=1", "core.fsync=committed", "pack.window=0")
_BATCH_BYTES = 32 * 2**20
_MANY = 200
_TIDY_EVERY = 64

Blobs = Mapping[str, str | None]
"""Object ids by path. None removes the path."""


class Difference(NamedTuple):
    path: str
    old: str | None
    new: str | None
    regular: bool
    """False for a link or a submodule."""


class Repository:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.git = Git(store.root / ".git", store.root, store.lock)
        self.tidy_due = store.state / "tidy-due"

    def create(self) -> None:
        if not (self.git.git_dir / "HEAD").exists():
            self.git.run(
                "init", "-q", "--template=", "--initial-branch=main", "--object-format=sha1"
            )
        # An absolute work tree would point at the old place once the checkout moves.
        self.git.run("config", "--unset", "core.worktree", check=False)
        self.configure()

    def configure(self, remote: str | None = None) -> None:
        """Make git safe and conflict-free when it is run by hand. Quick if it already is."""
        driver = f"{shlex.join(wire.command('merge-driver'))} %A %B %P"
        wanted = {
            "core.logAllRefUpdates": "false",
            "core.symlinks": "false",
            "gc.packRefs": "false",
            "pull.rebase": "false",
            "merge.renames": "false",
            "merge.backstory.driver": driver,
        }
        if remote:
            wanted |= {
                "remote.origin.url": remote,
                "remote.origin.fetch": f"+{BRANCH}:{FETCHED}",
                "branch.main.remote": "origin",
                "branch.main.merge": BRANCH,
            }
        note = self.git.git_dir / "backstory-configured"
        if files.read(note) != (summary := ascii(wanted).encode()):
            if not remote:
                self.git.run("config", "--remove-section", "remote.origin", check=False)
            for name, value in wanted.items():
                self.git.run("config", "--replace-all", name, value)
            files.replace(self.git.git_dir / "info/attributes", ATTRIBUTES, durable=False)
            files.replace(note, summary, durable=False)

    def clear_leftovers(self) -> None:
        """What a killed command left. Our gits inherit the store's lock, so none still runs."""
        for path, _ in files.walk(self.git.git_dir):
            name = path.rpartition("/")[2]
            if name.endswith((".lock", ".keep")) or name.startswith(("tmp_", ".")):
                (self.git.git_dir / path).unlink(missing_ok=True)
        self._stage(self.ref(BRANCH))

    def ref(self, name: str) -> str | None:
        if loose := files.read_note(self.git.git_dir / name).strip():
            return loose.replace("\0", "?")  # No argument can hold one.
        return self.git.resolve(name) if (self.git.git_dir / "packed-refs").exists() else None

    def set_refs(self, refs: Mapping[str, str | None]) -> None:
        lines = (f"update {name} {to}\n" if to else f"delete {name}\n" for name, to in refs.items())
        self.git.run("update-ref", "--no-deref", "--stdin", stdin=os.fsencode("".join(lines)))

    def write_blob(self, data: bytes, held: Container[str] = ()) -> str | None:
        """Write a loose object. `git add` takes five times as long to hash and compress it."""
        if not data:
            return None
        import hashlib

        from isal import isal_zlib

        header = b"blob %d\0" % len(data)
        (digest := hashlib.sha1(header, usedforsecurity=False)).update(data)
        if (name := digest.hexdigest()) in held:
            return name
        path = self.git.git_dir / "objects" / name[:2] / name[2:]
        try:
            os.utime(path)  # As git does, so that pruning spares it.
        except FileNotFoundError:
            files.replace(path, isal_zlib.compress(header + data, 1), mode=0o444, durable=False)
            files.flush([path])
        return name

    def blobs_of(self, paths: Iterable[str]) -> dict[str, str | None]:
        """The files as they are now. Nothing under `var/` ever becomes an object."""
        shared, held = [path for path in paths if not layout.is_local(path)], set()
        if len(shared) > _MANY:  # They may well be in a pack, and each loose copy costs a flush.
            every = "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"
            held = set(self.git.run("cat-file", *every, check=False).text.split())
        return {path: self.write_blob(self.store.read(path), held) for path in shared}

    def read_blobs(self, names: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        """The content of each `<id>` or `<commit>:<path>` that exists. None if it is too large."""
        wanted = list(dict.fromkeys(names))
        if not wanted:
            return
        asked = "\n".join(wanted).encode() + b"\n"
        facts = self.git.run("cat-file", "--batch-check", stdin=asked).text.split("\n")
        batch: list[tuple[str, str, int]] = []
        total = 0
        for name, fact in zip(wanted, facts, strict=True):
            if len(words := fact.split()) != 3 or words[1] != "blob":
                continue
            if (size := int(words[2])) > layout.MAX_FILE:
                yield name, None
                continue
            batch.append((name, words[0], size))
            if (total := total + size) > _BATCH_BYTES:
                yield from self._contents(batch)
                batch, total = [], 0
        yield from self._contents(batch)

    def file_at(self, commit: str | None, path: str) -> bytes:
        """Empty if it is missing or too large."""
        name = f"{commit}:{path}"
        return dict(self.read_blobs([name] if commit else [])).get(name) or b""

    def _contents(self, batch: list[tuple[str, str, int]]) -> Iterator[tuple[str, bytes]]:
        if batch:
            asked = "".join(f"{blob}\n" for _, blob, _ in batch).encode()
            output, position = self.git.run("cat-file", "--batch", stdin=asked).out, 0
            for name, _, size in batch:
                start = output.index(b"\n", position) + 1
                yield name, output[start : start + size]
                position = start + size + 1

    def differences(self, old: str | None, new: str | None) -> list[Difference]:
        if old == new:
            return []
        trees = old or _EMPTY_TREE, new or _EMPTY_TREE
        fields = self.git.run("diff-tree", "-r", "-z", "--no-renames", *trees).out.split(b"\0")
        found = []
        for facts, path in zip(fields[::2], fields[1::2], strict=False):
            _, mode, *blobs, _ = facts.decode().split()
            before, after = (blob if blob.strip("0") else None for blob in blobs)
            found.append(Difference(os.fsdecode(path), before, after, mode.startswith("100")))
        return found

    def sizes(self) -> dict[str, int]:
        """The history files in the local commit."""
        head = self.ref(BRANCH)
        folders = "history", layout.USAGE
        listed = self.git.run("ls-tree", "-r", "-l", "-z", head, *folders).out if head else b""
        rows = (row.partition(b"\t") for row in listed.split(b"\0") if row.startswith(b"100"))
        return {os.fsdecode(path): int(facts.split()[3]) for facts, _, path in rows}

    def blobs_since(self, tip: str, known: str | None) -> list[str]:
        """Every version of every file in the history of `tip`, less those of `known`."""
        flags = "--objects", "--no-object-names", "--ignore-missing", "--filter=object:type=blob"
        listed = self.git.run("rev-list", *flags, tip, *([f"^{known}"] if known else []))
        return listed.text.split()

    def build(
        self, parent: str | None, start: str | None, blobs: Blobs, message: str
    ) -> tuple[str, bool]:
        """A commit of the files of commit `start`, changed by `blobs`; and whether they differ."""
        name = "".join(c for c in self.store.actor if c not in "<>").strip() or "backstory"
        who = f"{name} <{self.store.writer}@backstory.invalid> {max(0, int(time.time()))} +0000"
        before = self.git.resolve(f"{start}^{{tree}}") if start else _EMPTY_TREE
        script = [f"commit {_SCRATCH}", "mark :1", f"committer {who}"]
        script += [f"data {len(message.encode())}", message]
        script += [f"from {parent}"] if parent else []
        script += [f'M 040000 {before} ""' if before != _EMPTY_TREE else "deleteall"]
        for path, blob in blobs.items():
            quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
            script.append(f'M 100644 {blob} "{quoted}"' if blob else f'D "{quoted}"')
        script += ["", "get-mark :1", 'ls :1 ""', f"reset {_SCRATCH}", f"from {'0' * 40}", "", ""]
        stdin = "\n".join(script).encode()
        commit, *listing = self.git.run(
            "fast-import", "--quiet", stdin=stdin, config=_QUICK
        ).text.split()
        return commit, (listing[2] if len(listing) > 2 else _EMPTY_TREE) != before

    def commit(self, blobs: Blobs) -> None:
        """Record these changes in the local commit."""
        head, fetched = self.ref(BRANCH), self.ref(FETCHED)
        parent = None
        if head and fetched:
            parent = self.git.run("merge-base", head, fetched, check=False).text or None
        commit, changed = self.build(parent, head, blobs, "Local history")
        if changed:
            self._check_out(commit)
            if int(commit[:4], 16) % _TIDY_EVERY == 0:
                self.tidy_due.touch()
                if not wire.worker_allowed():
                    self.tidy()

    def tidy(self) -> None:
        """Packing can take many seconds, so it is left to the worker if there may be one."""
        self.tidy_due.unlink(missing_ok=True)
        self.git.run("prune", "--expire=1.hour.ago")
        packing = (*_QUICK, "gc.auto=6700", "gc.autoDetach=false")
        self.git.run("gc", "--auto", "--quiet", config=packing)

    def move_onto(self, tip: str | None, blobs: Blobs) -> None:
        """Make the local commit `tip` plus these files, and note that `tip` has been taken in."""
        commit, changed = self.build(tip, tip, blobs, "Local history") if blobs else (tip, False)
        self._check_out(commit if changed else tip, {PULLED: tip, FETCHED: tip})

    def _check_out(self, commit: str | None, more: Mapping[str, str | None] = {}) -> None:
        self.set_refs({BRANCH: commit, **more})
        for name in ("MERGE_HEAD", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE"):
            (self.git.git_dir / name).unlink(missing_ok=True)
        self._stage(commit)

    def _stage(self, commit: str | None) -> None:
        """Git's index is only for people who run git by hand, and refuses some hostile trees."""
        if not commit or self.git.run("read-tree", "--reset", commit, check=False).code:
            (self.git.git_dir / "index").unlink(missing_ok=True)

    def shred(self) -> None:
        """Delete every object that our own three refs do not reach."""
        self.clear_leftovers()
        names = self.git.run("for-each-ref", "--format=%(refname)").text.split()
        self.set_refs({name: None for name in names if name not in (BRANCH, FETCHED, PULLED)})
        files.remove_tree(self.git.git_dir / "logs")
        files.replace(self.git.git_dir / "HEAD", f"ref: {BRANCH}\n".encode())
        (self.git.git_dir / "index").unlink(missing_ok=True)
        self._check_out(self.ref(BRANCH))
        if any((self.git.git_dir / "objects/pack").glob("*.pack")):
            self.git.run("repack", "-a", "-d", "-q", "-n", config=_QUICK)
        self.git.run("prune", "--expire=now")
