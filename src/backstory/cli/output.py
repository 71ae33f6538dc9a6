"""Writing to the terminal. Anything that did not come from us goes through `styled` or `line`."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from textwrap import fill, wrap
from typing import Any

import click

from backstory.model.errors import BackstoryError, BadUsage, Unconfirmed

_caller: dict[int, tuple[int, int]] = {}
"""While the worker runs a command: the size of each of the caller's terminals, by descriptor."""
_unread: list[Any] = []
"""Streams that can no longer be written."""


@contextmanager
def for_terminals(sizes: dict[int, tuple[int, int]]) -> Iterator[None]:
    _caller.update(sizes)
    try:
        yield
    finally:
        _caller.clear()


def _terminal(stream: Any) -> os.terminal_size | None:
    if measures := _caller.get(2 if stream is sys.stderr else 1):
        return os.terminal_size(measures)
    with suppress(OSError):
        return os.get_terminal_size(stream.fileno())
    return None


def wants_colour(stream: Any = None) -> bool:
    on_terminal = bool(_terminal(stream or sys.stdout))
    return on_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


@contextmanager
def writing(stream: Any) -> Iterator[None]:
    """A reader may leave, as `head` does. The command then ends its work, and exits as it would."""
    try:
        yield
        stream.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        _unread.append(stream)
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if error.errno == errno.ENOSPC:
            raise


def is_read() -> bool:
    return sys.stdout not in _unread


def styled(text: object, **style: Any) -> str:
    from backstory.model.display import inert

    safe = inert(str(text))
    return click.style(safe, **style) if style and safe else safe


def line(text: object, **style: Any) -> str:
    """Like `styled`, for a field that must not start a line of its own."""
    return styled(str(text).replace("\n", " ").replace("\t", " "), **style)


def say(text: str = "", error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    with writing(stream):
        click.echo(text, err=error, color=wants_colour(stream))


def warn(message: str) -> None:
    _remark(message, "Warning: ", fg="yellow")


def _remark(text: str, label: str = "", **style: Any) -> None:
    """A terminal would break it inside words. A `command` stays whole, to be copied."""
    text = label + styled(text)
    if (terminal := _terminal(sys.stderr)) and (width := terminal.columns):
        glued = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), text)
        rows = (
            fill(row, width, break_long_words=False, break_on_hyphens=False)
            for row in glued.split("\n")
        )
        text = "\n".join(rows).replace("\0", " ")
    heading = label.strip()
    say(styled(heading, **style) + text.removeprefix(heading), error=True)


def failure(error: BackstoryError, as_json: bool) -> None:
    if as_json:
        message, hint = (t.encode(errors="replace").decode() for t in (error.message, error.hint))
        report(error={"kind": error.kind, "message": message, "hint": hint})
        return
    _remark(error.message, "Error: ", fg="red", bold=True)
    if error.hint:
        _remark(error.hint)


def report(whole: object = None, /, **fields: object) -> None:
    """Print one JSON object: the fields of the struct `whole`, and `fields`."""
    import msgspec

    body = msgspec.structs.asdict(whole) if isinstance(whole, msgspec.Struct) else {}
    with writing(sys.stdout):
        sys.stdout.buffer.write(msgspec.json.encode({"schema": 1, **body, **fields}) + b"\n")


def stop_asking(context: click.Context, _param: click.Parameter, given: bool) -> None:
    context.meta["no_ask"] = given


def can_ask() -> bool:
    context = click.get_current_context(silent=True)
    refused = context is not None and context.meta.get("no_ask")
    return not refused and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str, yes: bool, otherwise: str = "Pass --yes to go on.") -> None:
    """Go on only with the person's word. With no terminal, that takes a flag."""
    if yes:
        return
    if not can_ask():
        raise Unconfirmed(question, otherwise)
    if not click.confirm(styled(question), err=True):
        say("Nothing was changed.", error=True)
        raise click.exceptions.Exit(1)


def secret(prompt: str, longest: int = 2000) -> str:
    """Typed unseen, or read from standard input."""
    if sys.stdin.isatty():
        return str(click.prompt(line(prompt), hide_input=True, err=True))
    return piped(longest)


def piped(longest: int) -> str:
    """All of standard input. Cut or garbled, it would be stored, or sought, as another string."""
    data = sys.stdin.buffer.read(most := 4 * longest + 8)
    if len(data) == most:
        raise BadUsage(f"Standard input is past the limit of {longest:,} characters.", "Give less.")
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode("utf-8-sig")
    raise BadUsage("Standard input is not text in UTF-8.", "Save it as UTF-8, and try again.")


def lines_typed() -> Iterator[str]:
    """Standard input's, each as it comes."""
    while is_read() and (row := sys.stdin.buffer.readline()):
        yield row.decode("utf-8-sig", "replace").strip()


def size() -> os.terminal_size:
    measured = _terminal(sys.stdout) or os.terminal_size((200, 50))
    return os.terminal_size((measured.columns or 80, measured.lines or 24))


def page(lines: Iterable[str]) -> None:
    """Print lines, through the pager if they overflow the terminal."""
    rest = (part for text in lines for part in text.split("\n"))
    if not sys.stdout.isatty():
        while is_read() and (chunk := list(islice(rest, 1000))):
            say("\n".join(chunk))
        return
    first = list(islice(rest, size().lines - 1))
    more = list(islice(rest, 1))
    if not more:
        say("\n".join(first))
        return
    os.environ.setdefault("LESS", "FRX")
    click.echo_via_pager((f"{text}\n" for text in chain(first, more, rest)), color=wants_colour())


def table(
    headings: Sequence[str],
    rows: Sequence[Sequence[object]],
    right: Sequence[str] = (),
    optional: Sequence[str] = (),
    indent: str = "",
) -> Iterator[str]:
    """The last column is cut to fit, after the `optional` ones have been dropped in turn."""
    from rich.cells import cell_len

    cells = [list(headings), *([line(cell) for cell in row] for row in rows)]
    widths = {i: max(cell_len(row[i]) for row in cells) for i in range(len(headings) - 1)}

    def room() -> int:
        return size().columns - len(indent) - sum(width + 2 for width in widths.values())

    for heading in optional:
        if room() < 36:
            del widths[headings.index(heading)]
    last = max(room(), 16)
    for number, row in enumerate(cells):
        parts = []
        for i, width in widths.items():
            gap = " " * (width - cell_len(row[i]))
            parts.append(gap + row[i] if headings[i] in right else row[i] + gap)
        parts.append(clipped(row[-1], last))
        if number:
            yield indent + "  ".join([styled(parts[0], fg="yellow"), *parts[1:]])
        else:
            yield indent + styled("  ".join(parts), dim=True)


Field = tuple[str, str, str]
"""A label, a value and a remark."""


def field_lines(fields: Sequence[Field]) -> Iterator[str]:
    width = max(len(label) for label, _, _ in fields)
    room = max(20, size().columns - width - 5)
    for label, value, remark in fields:
        aside = f"({line(remark)})" if remark else ""
        rows = wrap(line(value), room, break_long_words=False, break_on_hyphens=False) or [""]
        if aside and len(rows[-1]) + len(aside) >= room:
            rows.append(styled(aside, dim=True))
        elif aside:
            rows[-1] += " " + styled(aside, dim=True)
        for number, row in enumerate(rows):
            yield f"  {styled(('' if number else label).ljust(width), dim=True)}  {row}"


def clipped(text: str, width: int) -> str:
    from rich.cells import cell_len, set_cell_size

    return (
        text
        if cell_len(text[: width + 1]) <= width
        else set_cell_size(text[: width + 1], width - 1) + "…"
    )
