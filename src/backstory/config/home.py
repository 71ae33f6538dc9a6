"""This user's own folder."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("BACKSTORY_HOME") or "~/.backstory").expanduser().absolute()


def made_home() -> Path:
    folder = home()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder
