"""Colouring a few lines of code."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Token
from rich.text import Text

from backstory.model.display import inert

# Longer lines are data, and some lexers take very long over them.
_LONGEST = 300
_PREPARED = 20
_STYLES = {
    Token.Comment: "muted",
    Token.Keyword: "syntax.keyword",
    Token.Operator.Word: "syntax.keyword",
    Token.String: "syntax.string",
    Token.Number: "syntax.number",
    Token.Name.Builtin: "code",
    Token.Generic.Heading: "heading",
    Token.Generic.Subheading: "heading",
    **dict.fromkeys(
        (Token.Name.Function, Token.Name.Class, Token.Name.Decorator, Token.Name.Tag), "syntax.name"
    ),
}


def prepare(paths: Iterable[str]) -> None:
    """A language takes a while to load, so a job does this before the screen needs it."""
    for path in islice(paths, _PREPARED):
        _lexer_for(path)


def _lexer_for(path: str) -> Lexer | None:
    name = PurePosixPath(path)
    return _lexer(f"x{name.suffix}" if name.suffix else name.name)


def coloured(path: str, rows: Sequence[str]) -> list[Text]:
    rows = [inert(row).expandtabs(4) for row in rows]
    if not (lexer := _lexer_for(path)) or max(map(len, rows), default=0) > _LONGEST:
        return [Text(row) for row in rows]
    whole = Text(code := "\n".join(rows))
    for start, token, text in lexer.get_tokens_unprocessed(code + "\n"):
        if style := next((_STYLES[t] for t in reversed(token.split()) if t in _STYLES), None):
            whole.stylize(style, start, start + len(text))
    return list(whole.split(allow_blank=True))


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found() if found else None
