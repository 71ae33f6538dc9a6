"""`installed.json`: what we put outside our own folders, so that `uninstall` takes just that.

It holds no copy of an agent's settings, which may have keys in them.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Struct, field

from backstory.config.home import home, made_home
from backstory.model.names import HOOK_PROGRAM
from backstory.system import files
from backstory.system.locks import Lock


class Installed(Struct):
    agents: dict[str, str] = field(default_factory=dict)
    """The agent whose hooks each file holds."""
    scripts: set[str] = field(default_factory=set)
    """Git hooks that serve more than one repository."""
    made: set[str] = field(default_factory=set)
    """Files and folders that were not there before."""
    empty: dict[str, list[str]] = field(default_factory=dict)
    """Keys of each settings file that were there before, with nothing in them."""
    hidden: set[str] = field(default_factory=set)
    """Files of ours in a checkout, which its git directory's `exclude` lists."""
    programs: set[str] = field(default_factory=set)
    """What our entries run, under each path that this folder has had."""
    mcp: dict[str, str] = field(default_factory=dict)
    """The Python that each agent's entry starts."""
    left: set[str] = field(default_factory=set)
    """The writers of repositories that no longer want the MCP entries."""

    def write(self, path: Path, data: bytes, mode: int = 0o600) -> None:
        """Through any link, and keeping an existing file's mode."""
        self.made |= {str(p) for p in (path, *path.parents) if not (p.exists() or p.is_symlink())}
        real = path.resolve()
        if real.exists():
            mode = real.stat().st_mode & 0o7777
            real.open("ab").close()  # Replacing it would get round its being read-only.
        files.replace(real, data, mode)
        real.chmod(mode)

    def remove(self, path: Path) -> None:
        """And the folders that were made for it, if nothing else is in them."""
        path.unlink(missing_ok=True)
        self.made.discard(str(path))
        with suppress(OSError):
            for folder in (folder for folder in path.parents if str(folder) in self.made):
                folder.rmdir()
                self.made.remove(str(folder))


def program() -> Path:
    """Its path stays the same whichever installation it starts."""
    return home() / "bin" / HOOK_PROGRAM


def file_name(suffix: str) -> str:
    """For a file that is all ours. Each `BACKSTORY_HOME` has its own."""
    usual = home() == Path.home() / ".backstory"
    return f"backstory{'' if usual else f'-{crc32(bytes(home())):08x}'}{suffix}"


def load() -> Installed:
    try:
        record = msgspec.json.decode(files.read(home() / "installed.json"), type=Installed)
    except msgspec.DecodeError:
        record = Installed()  # Our entries can still be found where they would go now.
    record.programs.add(str(program()))
    return record


@contextmanager
def edited() -> Iterator[Installed]:
    path = home() / "installed.json"
    with Lock(made_home() / "installed.lock").held():
        record = load()
        try:
            yield record
        finally:
            if (data := msgspec.json.encode(record, order="sorted")) != files.read(path):
                files.replace(path, data)
