"""One writer's store, and the backup that mirrors what only this writer holds."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from zlib import crc32

import msgspec

from backstory.model import history, layout
from backstory.model.errors import BadRecord, NewerFormat
from backstory.model.events import FORMAT, UNREADABLE
from backstory.system import files
from backstory.system.files import Stamp
from backstory.system.locks import Lock

IGNORED = b"var/\n.*.tmp\n"
ATTRIBUTES = b"* -text -filter merge=backstory\n"
_HISTORY: tuple[str, ...] = ("history", layout.PRIVATE + "history", layout.USAGE)
_HISTORY += (layout.OTHERS + "history", layout.OTHERS + layout.USAGE)


class Manifest(msgspec.Struct):
    format: int
    project: str


def parse_manifest(data: bytes, where: str) -> Manifest:
    try:
        version = msgspec.json.decode(data, type=dict).get("format")
        if isinstance(version, int) and version > FORMAT:
            raise NewerFormat(
                f"{where} has format {version}, and this Backstory reads up to {FORMAT}.",
                hint="Upgrade Backstory. Nothing was changed.",
            )
        return msgspec.json.decode(data, type=Manifest)
    except UNREADABLE as error:
        raise BadRecord(f"{where} has a damaged {layout.MANIFEST}: {error}.") from None


def _put(path: Path, data: bytes, durable: bool) -> None:
    if not data:
        path.unlink(missing_ok=True)
    elif files.size_of(path) != len(data) or files.read(path) != data:
        files.replace(path, data, durable=durable)


class Store:
    """Paths are relative to the store. Changing anything needs `lock`."""

    def __init__(
        self, root: Path, state: Path, writer: str, project: str, actor: str, shares_sessions: bool
    ) -> None:
        self.root, self.state, self.backup = root, state, state / "backup"
        self.user = state.parent.parent
        self.writer, self.project, self.actor = writer, project, actor
        self.shares_sessions = shares_sessions
        self.lock = Lock(state / "lock")
        self.shred_due = state / "shred-due"
        """Exists while git may hold objects that were forgotten."""
        self._unfinished = state / "unfinished"
        # Every read looks at these, and joining paths costs more than that.
        self._manifest, self._branch = root / layout.MANIFEST, root / ".git/refs/heads/main"

    def manifest(self) -> Manifest | None:
        """None if it is missing or damaged. Raises NewerFormat."""
        try:
            return parse_manifest(files.read(self._manifest), str(self.root))
        except BadRecord:
            return None

    def is_whole(self) -> bool:
        manifest = self.manifest()
        return (
            manifest is not None
            and manifest.project == self.project
            and os.path.exists(f"{self.root}/.git/HEAD")
            and self.backup.exists()
        )

    def lay_out(self) -> None:
        """Write the files that every store has."""
        self.root.mkdir(mode=0o700, exist_ok=True)
        self.backup.mkdir(parents=True, exist_ok=True)
        manifest = self.manifest()
        if manifest is None or manifest.project != self.project:
            self.write(layout.MANIFEST, msgspec.json.encode(Manifest(FORMAT, self.project)) + b"\n")
        self.write(".gitignore", IGNORED)
        self.write(".gitattributes", ATTRIBUTES)

    def mark(self) -> str:
        """Changes with the branch, the knowledge and the settings, even if edited by hand."""
        head = files.read(self._branch)
        return ascii((head, self.graph_stamps(self.root), self.project, self.shares_sessions))

    def graph_paths(self) -> tuple[str, ...]:
        """The shared files, and last the private one. Most need not exist."""
        return *layout.graph_paths(self.project), layout.PRIVATE + layout.graph_path(self.project)

    def graph_stamps(self, top: Path) -> int:
        """Changes with any of them."""
        start = len(folder := f"{top}/{layout.GRAPHS}")
        shared = sorted((path[start:], stamp) for path, stamp in files.walk(folder))
        hidden = files.stamp_of(f"{top}/{self.graph_paths()[-1]}")
        return crc32(ascii((shared, hidden)).encode())

    def other_shared(self, graph: Iterable[str] | None = None) -> list[str]:
        """The shared files that are not history. Of the graph's, all or those given."""
        graph = layout.graph_paths(self.project) if graph is None else graph
        records = filter(layout.is_forget_record, self.listed(layout.FORGOTTEN, self.backup))
        cards = filter(layout.is_card, self.listed(layout.WRITERS))
        totals = (layout.usage_path(path.stem) for path in self.root.glob(f"{layout.USAGE}*.json"))
        usage = filter(layout.is_usage_file, totals)
        return [*layout.SKELETON, *graph, *records, *cards, *usage]

    def listed(self, folder: str, under: Path | None = None) -> list[str]:
        top = under or self.root
        start = len(str(top)) + 1
        return sorted(
            path[start:] for path, _ in files.walk(top / folder) if not path.endswith(".tmp")
        )

    @property
    def was_interrupted(self) -> bool:
        return self._unfinished.exists()

    def begin(self) -> None:
        if not self.was_interrupted:
            files.replace(self._unfinished, b"")

    def finish(self) -> None:
        self._unfinished.unlink(missing_ok=True)

    def is_own(self, path: str) -> bool:
        return f".{self.writer}." in path

    def is_own_work(self, path: str) -> bool:
        """This writer's file, and no local copy of someone else's session."""
        return self.is_own(path) and not layout.is_others(path)

    def history(self, under: Path | None = None) -> dict[str, Stamp]:
        top = under or self.root
        start = len(str(top)) + 1
        return {
            path[start:]: stamp
            for folder in _HISTORY
            for path, stamp in files.walk(top / folder)
            if path.endswith(".jsonl")
        }

    def month_folders(self) -> list[Path]:
        return sorted(month for folder in _HISTORY for month in (self.root / folder).glob("*/*"))

    def read(self, path: str) -> bytes:
        return files.read(self.root / path)

    def read_part(self, path: str, offset: int, length: int) -> bytes:
        try:
            with open(f"{self.root}/{path}", "rb", buffering=0) as file:
                return os.pread(file.fileno(), length, offset)
        except FileNotFoundError:
            return b""

    def append(self, path: str, offset: int, data: bytes) -> None:
        """Safe only after `secure`, and for a new file `flush_folders`."""
        files.write_at(self.root / path, offset, data)

    def secure(self, path: str) -> bytes:
        """Bring a file's backup up to date and make it durable. Returns the content."""
        data = self.read(path)
        saved = files.size_of(self.backup / path)
        files.write_at(self.backup / path, saved, data[saved:])
        self.flush([path])
        return data

    def write(self, path: str, data: bytes) -> None:
        """Replace a file, or with no data remove it. What a pull restores has no backup."""
        theirs = path.endswith(".jsonl") and not self.is_own(path)
        theirs |= layout.is_usage_file(path) and path != layout.usage_path(self.writer)
        backed_up = not (theirs or path in layout.SKELETON or path.startswith(layout.WRITERS))
        for top in (self.backup, self.root) if backed_up else (self.root,):
            _put(top / path, data, durable=backed_up)

    def write_together(self, contents: Mapping[str, bytes]) -> None:
        """For files that records move between: either the store or the backup always has all."""
        for top in (self.backup, self.root):
            for path, data in contents.items():
                _put(top / path, data, durable=True)

    def flush(self, paths: Iterable[str]) -> None:
        """Only the backup's copies: after a power cut, the store is mended from those."""
        files.flush(self.backup / path for path in paths)

    def flush_folders(self, paths: Iterable[str]) -> None:
        self.flush({str(folder) for path in paths for folder in Path(path).parents})

    def rekey(self) -> None:
        """Make this writer's files name the project that the store now belongs to."""
        for path in filter(self.is_own, self.history()):
            data = self.read(path)
            try:
                header, length = history.read_header(path, data, None)
            except BadRecord:
                continue
            if header.project != self.project:
                header.project = self.project
                self.write(path, history.header_line(header) + data[length:])

    def mend(self, paths: Iterable[str]) -> list[str]:
        """Make each own file and its backup hold all that either does. Returns those restored."""
        restored, mended = [], []
        for path in filter(self.is_own, paths):
            kept, spare = self.read(path), files.read(self.backup / path)
            if not kept or not spare:
                whole = kept or spare
                whole = whole[: whole.rfind(b"\n") + 1]
            elif kept == spare and kept.endswith(b"\n"):
                whole = kept
            else:
                whole = history.united(path, kept, spare)
            for top, content in ((self.backup, spare), (self.root, kept)):
                if not whole:
                    (top / path).unlink(missing_ok=True)
                elif content != whole:
                    files.replace(top / path, whole, durable=False)
            if whole:
                mended.append(path)
            if len(whole) > len(kept):
                restored.append(path)
        self.flush(mended)
        self.flush_folders(mended)
        return restored
