"""Finding transcripts, telling whose they are, and reading their bytes."""

import io
import mmap
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from backstory.agents.base import Identity, Json, Reader
from backstory.agents.registry import AGENTS
from backstory.model import loose_json
from backstory.model.errors import BadRecord, NotFound
from backstory.model.events import SUBAGENT, UNREADABLE
from backstory.model.names import MAX_NAME, escape
from backstory.system import files

MAX_RECORD = 64 * 2**20
BLANK = BOM_UTF8 + b" \t\r\n"
_BUFFER = 2**17
_WINDOW, _OVERLAP = 2**24, 4096
# This many unreadable lines in a row are not a transcript.
_GIVE_UP = 1000
_NO_TRANSCRIPTS = r"/(\.backstory|\.git|node_modules)/"
_decode = msgspec.json.Decoder(Json).decode


class Source(Struct, gc=False):
    """A transcript: a file, or one session in an archive. Its size and time change when it does."""

    path: str
    """In an archive, `ARCHIVE#SESSION`."""
    size: int
    mtime_ns: int
    agent: str = ""
    archive: str = ""
    """Equal to `path` if the archive's sessions could not be listed."""
    problem: str = ""
    """Why they could not."""


def discover(env: Mapping[str, str], home: Path) -> list[Source]:
    return [
        source for agent in AGENTS.values() for source in _sources(agent, agent.find(env, home))
    ]


def of_session(
    agent: str, session: str, path: str, env: Mapping[str, str], home: Path
) -> list[Source]:
    """What `discover` gives for one session and its subagents. `path` is a hint, or empty."""
    if agent not in AGENTS or not re.fullmatch(r"\w[\w.:-]{0,199}", session):
        return []
    reader = AGENTS[agent]
    nearby = list(files.stamped(reader.near(session, path, env, home)))
    by_session: dict[str, list[Source]] = {}
    children: dict[str | None, set[str]] = {}
    for source in _sources(reader, nearby or files.stamped([path]), session):
        try:
            found = identify(source)
        except (OSError, BadRecord):
            found = agent, Identity(session)  # It may be ours, and capture will name the cause.
        if found:
            by_session.setdefault(found[1].session, []).append(source)
            if found[1].relation == SUBAGENT:
                children.setdefault(found[1].parent, set()).add(found[1].session)
    family = [session]
    for member in family:
        family += sorted(children.pop(member, ()))
    return [source for member in family for source in by_session.pop(member, ())]


def at_paths(paths: Iterable[Path]) -> list[Source]:
    """The files that a person named, and the likely transcripts in the folders."""
    found: dict[str, files.Stamp] = {}
    companions = "|".join(agent.companions for agent in AGENTS.values() if agent.companions)
    for path in paths:
        if path.is_dir():
            found |= {
                name: stamp
                for name, stamp in files.walk(path, follow_links=True)
                if not re.search(companions, name)
                and not re.search(_NO_TRANSCRIPTS, name.removeprefix(str(path)))
                and any(agent.is_transcript(name) for agent in AGENTS.values())
            }
        elif path.is_file() and (stamp := files.stamp_of(path)):
            found[str(path)] = stamp
        else:
            raise NotFound(f"There is no file or folder at {path}.", hint="Check the path.")
    sources = []
    for name, stamp in found.items():
        if stamp[0]:
            agent = next((agent for agent in AGENTS.values() if agent.is_archive(name)), None)
            sources += _archived(agent, name, stamp, "") if agent else [Source(name, *stamp)]
    return sources


def _sources(
    agent: type[Reader], found: Iterable[tuple[str, files.Stamp]], family: str = ""
) -> Iterator[Source]:
    for path, stamp in found:
        if stamp[0] and agent.is_archive(path):
            yield from _archived(agent, path, stamp, family)
        elif stamp[0] and agent.is_transcript(path):
            yield Source(path, *stamp, agent.name)


def _archived(agent: type[Reader], path: str, stamp: files.Stamp, family: str) -> list[Source]:
    try:
        sessions = agent.sessions_in(path, family)
    except (OSError, BadRecord) as error:
        return [Source(path, *stamp, agent.name, path, cause(error))]
    return [Source(f"{path}#{session}", *stamp, agent.name, path) for session, stamp in sessions]


def cause(error: OSError | BadRecord) -> str:
    return getattr(error, "strerror", None) or str(error)


def archived_records(source: Source, saved: bytes = b"") -> Iterator[bytes]:
    if source.problem:
        raise BadRecord(source.problem)
    session = source.path.removeprefix(f"{source.archive}#")
    return AGENTS[source.agent].records_in(source.archive, session, saved)


@contextmanager
def opened(path: str, offset: int = 0) -> Iterator[IO[bytes]]:
    """The transcript's content from `offset` on. Raises BadRecord if compressed data is damaged."""
    with open(path, "rb", buffering=_BUFFER) as file:
        if not path.endswith(".zst"):
            file.seek(offset)
            yield file
            return
        import zstandard

        try:
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            stream.seek(offset)
            yield io.BufferedReader(stream, _BUFFER)
        except zstandard.ZstdError as error:
            raise BadRecord(f"cannot be decompressed ({error})") from None


def lines(file: IO[bytes]) -> Iterator[tuple[bytes | None, int]]:
    """Each line with its length. One past `MAX_RECORD` is None, and is never held in memory."""
    while line := file.readline(MAX_RECORD):
        length = len(line)
        if length < MAX_RECORD or line.endswith(b"\n"):
            yield line, length
            continue
        while not line.endswith(b"\n") and (line := file.readline(_BUFFER)):
            length += len(line)
        yield None, length


def identify(source: Source) -> tuple[str, Identity] | None:
    """The agent and session of a transcript, judged by its content."""
    if source.size > MAX_RECORD and source.path.endswith(".json") and not source.archive:
        raise BadRecord(f"is over {MAX_RECORD >> 20} MiB, the limit for one JSON document")
    records = partial(_records, source)
    for name in [source.agent] if source.agent else AGENTS:
        if identity := AGENTS[name].identify(Path(source.path), records):
            if len(escape(identity.session)) > MAX_NAME:
                raise BadRecord(f"has a session id longer than {MAX_NAME} characters")
            return name, identity
    return None


def mentions(source: Source, needles: Iterable[bytes], start: int) -> bool:
    """Whether the file holds any of `needles` after `start`. Far quicker than reading it."""
    if source.archive:
        return any(needle in record for record in archived_records(source) for needle in needles)
    if source.path.endswith(".zst"):
        with opened(source.path) as file:
            return any(needle in line for line, _ in lines(file) if line for needle in needles)
    with open(source.path, "rb") as raw:
        if not os.fstat(raw.fileno()).st_size:
            return False
        with mmap.mmap(raw.fileno(), 0, prot=mmap.PROT_READ) as content:
            for offset in range(max(0, start - _OVERLAP), len(content), _WINDOW):
                if any(content.find(n, offset, offset + _WINDOW + _OVERLAP) >= 0 for n in needles):
                    return True
                content.madvise(mmap.MADV_DONTNEED)
    return False


def _records(source: Source) -> Iterator[Json]:
    if source.archive:
        yield from filter(None, map(decoded, archived_records(source)))
        return
    with opened(source.path) as file:
        unreadable = 0
        for number, (line, _) in enumerate(lines(file)):
            if line and number < 5 and line.strip(BLANK) == b"{":  # One indented document.
                line += file.read(MAX_RECORD)
            if line and (record := decoded(line)) is not None:
                unreadable = 0
                yield record
            elif (unreadable := unreadable + 1) > _GIVE_UP:
                return


def decoded(line: bytes) -> Json | None:
    try:
        return loose_json.decoded(_decode, line)
    except UNREADABLE:
        return None
