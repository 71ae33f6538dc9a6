"""API keys, each kept for the one address that it was given for."""

import msgspec

from backstory.config.home import home, made_home
from backstory.model.errors import BadSettings
from backstory.system import files


def _all() -> dict[str, str]:
    try:
        return msgspec.json.decode(files.read(home() / "keys.json") or b"{}", type=dict[str, str])
    except msgspec.DecodeError:
        raise BadSettings(
            f"{home() / 'keys.json'} is damaged.", "Delete it, and set your keys again."
        ) from None


def key_for(url: str) -> str | None:
    return _all().get(url)


def save(url: str, key: str | None) -> None:
    keys = {address: value for address, value in (_all() | {url: key}).items() if value}
    files.replace(made_home() / "keys.json", msgspec.json.encode(keys), mode=0o600)
