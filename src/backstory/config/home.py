"""This user's own folder."""

from pathlib import Path

from backstory.system import wire


def home() -> Path:
    return Path(wire.home())


def made_home() -> Path:
    folder = home()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder
