"""Code and diffs, with colour and line numbers."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class, get_all_lexers
from pygments.token import Token, _TokenType

from backstory.model import diffs
from backstory.model.display import counted
from backstory.web.pages.tree import Content, Node, h

WIDEST = 2000
# Longer lines are data, and some lexers take very long over them.
_WIDEST_COLOURED = 300
# A transcript chooses the language, and must not be able to choose a slow one among hundreds.
_COMMON = frozenset(
    """bash c clojure cpp csharp css dart docker elixir go graphql haskell html ini java javascript
    json jsx kotlin lua make php powershell protobuf python ruby rust scala scss sql swift terraform
    toml tsx typescript vue xml yaml zig""".split()
)
_SIGNS = {"+": "added", "-": "removed"}
_CLASSES = {
    Token.Comment: "remark",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.String: "string",
    Token.Number: "number",
    **dict.fromkeys(
        (Token.Name.Function, Token.Name.Class, Token.Name.Decorator, Token.Name.Tag), "name"
    ),
}


def lexer_for(path: str) -> Lexer | None:
    name = PurePosixPath(path)
    return lexer_called(f"*{name.suffix}" if name.suffix else name.name)


def lexer_called(name: str) -> Lexer | None:
    """By a language's alias, or a file pattern such as `*.py`."""
    return _lexer(found) if (found := _languages().get(name.lower())) else None


def coloured(lexer: Lexer | None, rows: Sequence[str]) -> list[list[Content]]:
    rows = [row.removesuffix("\r") for row in rows]
    if lexer is None:
        return [_plain(row) for row in rows]
    code = "".join((row if len(row) <= _WIDEST_COLOURED else "") + "\n" for row in rows)
    lines: list[list[tuple[str, str]]] = [[]]
    for _, token, text in lexer.get_tokens_unprocessed(code):
        style = _class_of(token)
        for number, piece in enumerate(text.split("\n")):
            lines += [[]] if number else []
            if lines[-1] and lines[-1][-1][0] == style:
                piece = lines[-1].pop()[1] + piece
            lines[-1].append((style, piece))
    lines += [[] for _ in rows[len(lines) :]]
    return [
        [h("span", text, classes=style) if style else text for style, text in line if text]
        if "".join(text for _, text in line) == row
        else _plain(row)
        for row, line in zip(rows, lines, strict=False)
    ]


def diff(path: str, hunks: str, start: int, stop: int) -> Node:
    """These lines of it."""
    rows = hunks.split("\n")[:stop]
    numbers, rows = list(_numbers(rows))[start:], rows[start:]
    codes = coloured(lexer_for(path), ["" if row[:1] in "@\\" else row[1:] for row in rows])
    lines = [
        h(".line.hunk", h("code", row[:WIDEST]))
        if row.startswith(("@", "\\"))
        else h(".line", h("code", code), classes=_SIGNS.get(row[:1], ""), data_number=number)
        for row, number, code in zip(rows, numbers, codes, strict=True)
    ]
    return h(".diff", lines[1:] if rows[:1] == ["@@"] else lines)


def _numbers(rows: Sequence[str]) -> Iterator[int | None]:
    """Each line's number in the file, where the agent recorded it."""
    old = new = 0
    for row in rows:
        if row.startswith("@"):
            old, new = diffs.first_numbers(row)
        yield (old if row.startswith("-") else new) or None
        if new and not row.startswith(("@", "\\")):
            old, new = old + (row[:1] != "+"), new + (row[:1] != "-")


def _plain(row: str) -> list[Content]:
    if len(row) <= WIDEST:
        return [row]
    return [row[:WIDEST], h("span.remark", f" … {counted(len(row) - WIDEST, 'more character')}")]


@cache
def _languages() -> dict[str, str]:
    """Pygments' own search by file name loads every language that might match, and its plugins."""
    return {
        key.lower(): name
        for name, aliases, patterns, _ in get_all_lexers(plugins=False)
        if not _COMMON.isdisjoint(aliases)
        for key in (*aliases, *patterns)
    }


@cache
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class(name)
    return found() if found else None


@lru_cache(maxsize=512)
def _class_of(token: _TokenType) -> str:
    return next((_CLASSES[t] for t in reversed(token.split()) if t in _CLASSES), "")
