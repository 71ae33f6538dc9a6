"""`.backstory.json`: a committed suggestion of a project id and remotes, and nothing more."""

import json
from pathlib import Path

import msgspec

from backstory.model.errors import BadSettings
from backstory.system import files

NAME = ".backstory.json"


class Suggestion(msgspec.Struct, omit_defaults=True):
    project: str | None = None
    remote: str | None = None
    mubit: str | None = None


def load(root: Path) -> Suggestion:
    path = root / NAME
    if path.is_symlink() or not path.is_file():
        return Suggestion()
    try:
        with path.open("rb") as file:
            return msgspec.convert(json.loads(file.read(2**16)), Suggestion)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadSettings(
            f"{path} cannot be used: {error}.",
            hint='Correct or delete it. It holds {"project": "…", "remote": "…"}.',
        ) from None


def save(root: Path, suggestion: Suggestion) -> None:
    files.replace(root / NAME, msgspec.json.format(msgspec.json.encode(suggestion)) + b"\n", 0o644)
