"""The store's own git repository."""

from collections.abc import Collection

from backstory.model import layout
from backstory.store.store import Store
from backstory.system import files
from backstory.system.git import Git

BRANCH = "refs/heads/main"

_QUICK = ("core.compression=1", "core.fsync=committed", "core.fsyncMethod=batch")
# Git streams "big" files straight into one pack, which spares a file and a flush for each.
_ONE_PACK = ("core.bigFileThreshold=1",)
_MANY = 16


class Repository:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.git = Git(store.root / ".git", store.root, store.lock)

    def create(self) -> None:
        self.git.run("init", "--quiet", "--template=", "--initial-branch=main")
        # An absolute work tree would point at the old place once the checkout moves.
        self.git.run("config", "--unset", "core.worktree", check=False)
        self.git.run("config", "core.logAllRefUpdates", "false")

    def clear_leftovers(self) -> None:
        """What a killed git left. Ours inherit the store's lock, so none is still running."""
        for path, _ in files.walk(self.git.git_dir):
            name = path.rpartition("/")[2]
            if name.endswith(".lock") or name.startswith(("tmp_", ".tmp-")):
                (self.git.git_dir / path).unlink()

    def stage(self, paths: Collection[str]) -> None:
        shared = sorted(path for path in paths if not path.startswith(layout.PRIVATE))
        if shared:
            self.git.run(
                *("update-index", "--add", "--remove", "-z", "--stdin"),
                stdin="\0".join(shared).encode(),
                config=_QUICK + _ONE_PACK if len(shared) >= _MANY else _QUICK,
            )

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
