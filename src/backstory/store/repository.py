"""The store's own git repository."""

import hashlib
from collections.abc import Iterable, Mapping

from isal import isal_zlib

from backstory.model import layout
from backstory.store.store import Store
from backstory.system import files
from backstory.system.git import Git

BRANCH = "refs/heads/main"

_QUICK = ("core.compression=1", "core.fsync=committed")


def index_info(blobs: Mapping[str, str | None]) -> bytes:
    """Input for `git update-index -z --index-info`. None removes a path."""
    entries = (
        f"100644 {blob}\t{path}\0" if blob else f"0 {'0' * 40}\t{path}\0"
        for path, blob in blobs.items()
    )
    return "".join(entries).encode()


class Repository:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.git = Git(store.root / ".git", store.root, store.lock)

    def create(self) -> None:
        self.git.run(
            "init", "--quiet", "--template=", "--initial-branch=main", "--object-format=sha1"
        )
        # An absolute work tree would point at the old place once the checkout moves.
        self.git.run("config", "--unset", "core.worktree", check=False)
        self.git.run("config", "core.logAllRefUpdates", "false")

    def clear_leftovers(self) -> None:
        """What a killed git left. Ours inherit the store's lock, so none is still running."""
        for path, _ in files.walk(self.git.git_dir):
            name = path.rpartition("/")[2]
            if name.endswith(".lock") or name.startswith(("tmp_", ".")):
                (self.git.git_dir / path).unlink()

    def stage(self, paths: Iterable[str]) -> None:
        """Stage these files as they are now, or their absence."""
        self.stage_blobs({p: self.blob_of(p) for p in paths if not p.startswith(layout.PRIVATE)})

    def stage_blobs(self, blobs: Mapping[str, str | None]) -> None:
        if blobs:
            self.git.run("update-index", "-z", "--index-info", stdin=index_info(blobs))

    def blob_of(self, path: str) -> str | None:
        data = self.store.read(path)
        return self.write_blob(data) if data else None

    def write_blob(self, data: bytes) -> str:
        """Write a loose object. `git add` takes five times as long to hash and compress it."""
        content = b"blob %d\0" % len(data) + data
        name = hashlib.sha1(content, usedforsecurity=False).hexdigest()
        path = self.git.git_dir / "objects" / name[:2] / name[2:]
        if not path.exists():
            files.replace(path, isal_zlib.compress(content, 1), mode=0o444, durable=False)
            files.flush([path])
        return name

    def commit(self, actor: str, message: str) -> bool:
        """Commit what is staged, if it differs from the last commit."""
        tree = self.git.run("write-tree", config=_QUICK).text
        known = self.git.run("rev-parse", BRANCH, f"{BRANCH}^{{tree}}", check=False)
        head, head_tree = known.text.split() if not known.code else (None, None)
        if tree == head_tree:
            return False
        self.git.run("update-ref", BRANCH, self.commit_tree(tree, head, actor, message))
        return True

    def commit_tree(self, tree: str, parent: str | None, actor: str, message: str) -> str:
        name = "".join(c for c in actor if c not in "<>").strip(" .,:;\"'\\") or "backstory"
        email = f"{self.store.writer}@backstory.invalid"
        env = {
            f"GIT_{role}_{part}": value
            for role in ("AUTHOR", "COMMITTER")
            for part, value in (("NAME", name), ("EMAIL", email))
        }
        parents = ("-p", parent) if parent else ()
        return self.git.run(
            "commit-tree", *parents, "-m", message, tree, env=env, config=_QUICK
        ).text
