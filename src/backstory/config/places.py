"""Whether a path that an agent recorded lies in a given repository."""

import os
import posixpath
from enum import Enum
from pathlib import Path

from backstory.config.bindings import Binding
from backstory.system.checkouts import checkout_at
from backstory.system.git_dirs import writer_of


class Owner(Enum):
    OURS = "this repository"
    OTHER = "another repository that is set up"
    NOBODY = "anywhere else"


def absolute(path: str, cwd: str = "/") -> str:
    if path[1:3] in (":\\", ":/"):  # Recorded on Windows.
        path = "/" + path.replace("\\", "/")
    return posixpath.normpath(posixpath.join(cwd, path.replace("\0", "")))


class Places:
    """`guest_root` is a folder to treat as the repository's top, whatever is there now."""

    def __init__(self, binding: Binding, guest_root: str = "") -> None:
        self.git_dir = Path(binding.git_dir)
        self.roots = {binding.root, *binding.other_roots}
        self.guest_root = guest_root
        self.known: dict[str, tuple[Owner, str]] = {}

    def folder(self, folder: str) -> tuple[Owner, str]:
        """The owner of an absolute, normalised folder, and if ours its path from our top."""
        found = self.known.get(folder)
        if found is None:
            found = self.known[folder] = self._look(folder)
        return found

    def file(self, path: str) -> tuple[Owner, str]:
        """The owner of a file, and the path to store: relative if it is ours."""
        folder, _, name = path.rpartition("/")
        owner, inside = self.folder(folder or "/")
        if owner is not Owner.OURS:
            return owner, path
        return owner, f"{inside}/{name}" if inside else name

    def _look(self, folder: str) -> tuple[Owner, str]:
        if folder == self.guest_root:
            return Owner.OURS, ""
        if not self.guest_root and (real := os.path.realpath(folder)) != folder:
            return self.folder(real)
        # The nearest repository decides, so one nested in ours, or now at our former path,
        # keeps its own sessions.
        checkout = checkout_at(Path(folder)) if os.access(folder, os.X_OK) else None
        if checkout and not folder.endswith("/.backstory"):
            if checkout.git_dir == self.git_dir:
                return Owner.OURS, ""
            return Owner.OTHER if writer_of(checkout.git_dir) else Owner.NOBODY, ""
        if folder in self.roots:
            return Owner.OURS, ""
        parent, name = posixpath.split(folder)
        if not name or len(folder) > 1024:
            return Owner.NOBODY, ""
        owner, inside = self.folder(parent)
        return owner, posixpath.join(inside, name) if owner is Owner.OURS else ""
