"""Noticing history files that changed behind our back, without looking at all of them.

Both need the lock, mend the project if they find any, and return the files that were restored.
Damage inside a file that neither looks at is found by a read of it, by `index` and by `doctor`.
"""

from collections.abc import Collection

import msgspec

from backstory.index.database import EACH, as_json
from backstory.services import upkeep
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.system import files

_Folders = dict[str, tuple[files.Stamp | None, int]]
"""The stamp of each month's folder, and how many files it had then."""


def mend_files(project: Project, paths: Collection[str], progress: Progress = SILENT) -> list[str]:
    """For files that are about to be added to, moved or committed."""
    query = f"SELECT path, size, mtime_ns FROM files WHERE path IN {EACH}"
    known = {}
    with upkeep.rebuilding_if_damaged(project, progress):
        rows = project.index.catalogue.db.execute(query, (as_json(paths),))
        known = {row[0]: row[1:] for row in rows}
    top = project.store.root
    if all(files.stamp_of(f"{top}/{path}") == known.get(path) for path in paths):
        return []
    return _mend(project, progress)


def mend_folders(project: Project, progress: Progress = SILENT) -> list[str]:
    """A file that comes, goes or is replaced changes its folder's stamp."""
    store, restored = project.store, []
    with upkeep.rebuilding_if_damaged(project, progress):
        catalogue = project.index.catalogue
        seen = msgspec.msgpack.decode(catalogue.fact("folders") or b"\x80", type=_Folders)
        now: _Folders = {}
        doubted: list[str] = []
        for folder in store.month_folders():
            name, stamp = str(folder.relative_to(store.root)), files.stamp_of(folder)
            if name in seen and seen[name][0] == stamp:
                now[name] = seen[name]
            else:
                paths = [path for path in store.listed(name) if path.endswith(".jsonl")]
                now[name] = stamp, len(paths)
                doubted += paths
        if sum(count for _, count in now.values()) == catalogue.one("SELECT count(*) FROM files"):
            restored = mend_files(project, doubted, progress)
        else:
            restored = _mend(project, progress)
        catalogue = project.index.catalogue
        with catalogue.db:
            catalogue.set_fact("folders", msgspec.msgpack.encode(now))
    return restored


def _mend(project: Project, progress: Progress) -> list[str]:
    from backstory.services import mending

    return mending.mend(project, progress=progress)
