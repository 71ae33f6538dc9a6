"""What `init` bound a checkout to. Later commands use this, whatever their environment.

The writer's id is kept in the checkout's git directory, which survives `git clean` and moves
with the checkout. The rest is in this user's folder, beside the backup.
"""

import os
from pathlib import Path

import msgspec
from msgspec import Struct, field

from backstory.config.home import home, made_home
from backstory.model.errors import BadSettings
from backstory.system import files
from backstory.system.checkouts import Checkout, linked_worktrees
from backstory.system.git_dirs import POINTER, is_copy, writer_of

JOINED = "the shared store"
"""The source of a project id that a remote gave, which outranks any other."""


class Choice(Struct, frozen=True):
    value: str
    source: str


class Binding(Struct):
    writer: str
    root: str
    git_dir: str
    project: Choice
    actor: Choice
    origin: str = ""
    origin_address: str = ""
    clone_of: str = ""
    """For a pull-only clone, which has no checkout: its remote."""
    auto_sync: bool = True
    """Whether hooks act here."""
    shares_sessions: bool = True
    other_roots: list[str] = field(default_factory=list)
    """Worktrees, including removed ones, and the places where the checkout used to be."""

    @property
    def folder(self) -> Path:
        return home() / "stores" / self.writer

    @property
    def has_checkout(self) -> bool:
        return writer_of(self.git_dir) == self.writer


def load(writer: str) -> Binding | None:
    path = home() / "stores" / writer / "binding.json"
    if not (data := files.read(path)):
        return None
    try:
        return msgspec.json.decode(data, type=Binding)
    except msgspec.DecodeError as error:
        raise BadSettings(
            f"{path} is damaged: {error}.",
            hint="Delete that file and run `backstory init` in the repository. Its history stays.",
        ) from None


def load_all() -> list[Binding]:
    found = (load(path.parent.name) for path in home().glob("stores/*/binding.json"))
    return sorted(filter(None, found), key=lambda binding: (binding.project.value, binding.root))


def save(binding: Binding) -> None:
    made_home()
    data = msgspec.json.format(msgspec.json.encode(binding)) + b"\n"
    files.replace(binding.folder / "binding.json", data)
    if not binding.has_checkout:
        files.replace(Path(binding.git_dir, POINTER), f"{binding.writer}\n".encode())


def of_checkout(checkout: Checkout) -> Binding | None:
    """The checkout's binding, brought up to date if the checkout or its worktrees moved."""
    writer = writer_of(checkout.git_dir)
    binding = load(writer) if writer else None
    if binding is None:
        return None
    if is_copy(str(checkout.git_dir), of=binding.git_dir):
        return None
    if binding.git_dir != str(checkout.git_dir) and binding.has_checkout:
        return binding  # The same one, by another path.
    return relocated(binding, checkout)


def relocated(binding: Binding, checkout: Checkout) -> Binding:
    root = checkout.main or (binding.root if os.path.isdir(binding.root) else checkout.top)
    others = {binding.root, *binding.other_roots, *map(str, linked_worktrees(checkout.git_dir))}
    current = msgspec.structs.replace(
        binding,
        root=str(root),
        git_dir=str(checkout.git_dir),
        other_roots=sorted(others - {str(root)}),
    )
    if current != binding or not current.has_checkout:
        save(current)
    return current
