"""The chats that Cursor's editor lists in its own database, whose text Backstory cannot read."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import msgspec

from backstory.agents.base import Json, mappings, string
from backstory.agents.database import snapshot
from backstory.model.errors import BadRecord
from backstory.model.events import UNREADABLE
from backstory.system import files

_LISTING = "SELECT value FROM ItemTable WHERE key = 'composer.composerData'"


def chats(env: Mapping[str, str], home: Path, roots: Collection[str]) -> Iterator[tuple[Path, str]]:
    """Each one's database and id, in workspaces opened on `roots`. A draft has no name yet."""
    tops = (
        Path(env.get("XDG_CONFIG_HOME") or home / ".config"),
        home / "Library/Application Support",
    )
    for top in tops:
        for note in sorted(top.glob("Cursor/User/workspaceStorage/*/workspace.json")):
            with suppress(OSError, BadRecord, TypeError, *UNREADABLE):
                folder = string(msgspec.json.decode(files.read(note), type=Json).get("folder"))
                if unquote(folder).removeprefix("file://") not in roots:
                    continue
                with snapshot(str(path := note.with_name("state.vscdb"))) as db:
                    rows = db.execute(_LISTING).fetchall()
                for (value,) in rows:
                    listed = mappings(msgspec.json.decode(value, type=Json).get("allComposers"))
                    yield from (
                        (path, string(c.get("composerId"))) for c in listed if c.get("name")
                    )
