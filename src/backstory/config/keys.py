"""API keys, each kept for the one address that it was given for."""

from pathlib import Path

import msgspec

from backstory.config.home import home, made_home
from backstory.model.errors import BadSettings
from backstory.system import files

_NAME = "keys.json"


def _all(path: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(files.read(path) or b"{}", type=dict[str, str])
    except msgspec.DecodeError:
        raise BadSettings(f"{path} is damaged.", "Delete it, and set your keys again.") from None


def key_for(url: str, folder: Path | None = None) -> str | None:
    """The user's, unless a store's `folder` has one of its own."""
    return (_all(folder / _NAME).get(url) if folder else None) or _all(home() / _NAME).get(url)


def save(url: str, key: str | None, folder: Path | None = None) -> None:
    path = (folder or made_home()) / _NAME
    keys = {address: value for address, value in (_all(path) | {url: key}).items() if value}
    files.replace(path, msgspec.json.encode(keys), mode=0o600)
