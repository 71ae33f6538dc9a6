"""The bytes of a history file."""

from collections.abc import Iterator

import msgspec

from backstory.model.errors import BadRecord
from backstory.model.events import FORMAT, UNREADABLE, Event, Header, parse_event
from backstory.model.layout import history_name
from backstory.model.names import escape


def header_line(header: Header) -> bytes:
    return msgspec.json.encode(header) + b"\n"


def read_header(path: str, data: bytes, project: str | None) -> tuple[Header, int]:
    """The header and its length. It must agree with the file's name and with `project`."""
    length = data.find(b"\n") + 1
    try:
        header = msgspec.json.decode(data[:length], type=Header)
    except UNREADABLE:
        raise BadRecord("its first line is not a session header") from None
    check_claims(header.format, header.project, project)
    name = history_name(path)
    if not name or (name.escaped_session, name.writer) != (escape(header.session), header.writer):
        raise BadRecord("its header does not match its name")
    return header, length


def check_claims(format_: int, claimed: str, project: str | None) -> None:
    """For any file that names its format and its project."""
    if format_ > FORMAT:
        raise BadRecord("it was written by a newer Backstory; upgrade to read it")
    if project is not None and claimed != project:
        raise BadRecord(f"it belongs to another project, {claimed[:80]!r}")


def whole_lines(data: bytes, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset. An unfinished last line is not one."""
    while end := data.find(b"\n", start) + 1:
        yield start, data[start:end]
        start = end


def events_in(data: bytes) -> Iterator[tuple[Event, bytes]]:
    for _, line in whole_lines(data, data.find(b"\n") + 1):
        if event := parse_event(line):
            yield event, line


def united(path: str, first: bytes, second: bytes) -> bytes:
    """Every intact event of two copies of one file. Empty if neither has a header."""
    headers = []
    for data in (first, second):
        try:
            headers.append(data[: read_header(path, data, None)[1]])
        except BadRecord:
            continue
    if not headers:
        return b""
    copies = [{event.id: line for event, line in events_in(data)} for data in (first, second)]
    order = dict.fromkeys(key for copy in sorted(copies, key=len, reverse=True) for key in copy)
    lines = copies[1] | copies[0]
    return headers[0] + b"".join(lines[key] for key in order)
