"""Writing files so that a crash leaves the old content or the new."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

Stamp = tuple[int, int]
"""A file's size, and when it was last changed."""


def stamp_of(path: str | Path) -> Stamp | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size, status.st_mtime_ns


def size_of(path: Path) -> int:
    """A missing file is empty."""
    return (stamp_of(path) or (0, 0))[0]


def stamped(paths: Iterable[str | Path]) -> Iterator[tuple[str, Stamp]]:
    """Those that are regular files, as `walk` gives them."""
    for path in paths:
        with suppress(OSError, ValueError):
            if S_ISREG((status := os.stat(path)).st_mode):
                yield os.fspath(path), (status.st_size, status.st_mtime_ns)


def read(path: Path) -> bytes:
    """A file's content; a missing file is empty."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def read_note(path: Path) -> str:
    """One of our own small text files. If it is damaged, its content then matches nothing."""
    return read(path).decode("ascii", "replace")


def replace(path: Path, data: bytes, mode: int = 0o600, durable: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    if durable:
        flush([path.parent])


def write_at(path: Path, offset: int, data: bytes) -> None:
    """Make `data` the end of the file from `offset` on. Durable only after `flush`."""
    if not offset:
        path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(data)
        file.truncate()


def append_to_log(path: Path, line: bytes) -> None:
    """Past 1 MiB the log starts again, and the one before is kept beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if size_of(path) > 2**20:
        path.replace(path.with_name(f"{path.name}.1"))
    with path.open("ab") as file:
        file.write(line + b"\n")


def flush(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def walk(folder: str | Path, follow_links: bool = False) -> Iterator[tuple[str, Stamp]]:
    """Every regular file below `folder`, which need not exist."""
    waiting, seen = [os.fspath(folder)], set()
    while waiting:
        try:
            entries = list(os.scandir(waiting.pop()))
        except (FileNotFoundError, NotADirectoryError):
            continue
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=follow_links)
            except FileNotFoundError:
                continue
            if entry.is_file(follow_symlinks=follow_links):
                yield entry.path, (status.st_size, status.st_mtime_ns)
            elif entry.is_dir(follow_symlinks=follow_links):
                identity = status.st_dev, status.st_ino
                if identity not in seen:
                    seen.add(identity)
                    waiting.append(entry.path)


def lacks_room(error: BaseException) -> bool:
    """Whether a write failed for want of space. The libraries say so only in words."""
    causes = (os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    return any(words in str(error) for words in (*causes, "disk is full", "disk I/O error"))


def remove_tree(folder: Path) -> None:
    import shutil

    if folder.exists():
        shutil.rmtree(folder)
