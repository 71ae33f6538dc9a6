"""An agent's Markdown. HTML, images and addresses stay text, so nothing is fetched or followed."""

from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from backstory.web.pages import code
from backstory.web.pages.tree import Content, Node, h

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["autolink", "reference"])
_DEEPEST = 40


def markdown(text: str) -> Node:
    return h(".prose", _drawn(_PARSER.parse(text)))


def _drawn(tokens: Sequence[Token]) -> list[Content]:
    levels: list[list[Content]] = [[]]
    opened: list[Token] = []
    for token in tokens:
        if token.nesting > 0:
            levels.append([])
            opened.append(token)
        elif token.nesting < 0:
            inside, opening = levels.pop(), opened.pop()
            # Emphasis can nest without end, and the browser's stack cannot.
            levels[-1] += inside if len(levels) > _DEEPEST else [_around(opening, inside)]
        else:
            levels[-1].append(_leaf(token))
    return levels[0]


def _around(token: Token, inside: list[Content]) -> Content:
    if token.hidden:
        return inside
    if token.tag == "a":
        address = _PARSER.normalizeLinkText(str(token.attrs["href"]))
        is_remote = "://" in address and inside != [address]
        return h("span.reference", inside, title=address), f" ({address})" * is_remote
    if token.tag == "table":
        return h(".sideways", h("table", inside))
    return h(token.tag, inside, start=token.attrs.get("start"))


def _leaf(token: Token) -> Content:
    match token.type:
        case "inline":
            return _drawn(token.children or ())
        case "fence" | "code_block":
            rows = token.content.removesuffix("\n").split("\n")
            coloured = code.coloured(code.lexer_called(token.info.strip()), rows)
            return h("pre", ((row, "\n") for row in coloured))
        case "code_inline":
            return h("code", token.content)
        case "softbreak" | "hardbreak":
            return h("br")
        case "hr":
            return h("hr")
        case "image":
            return f"![{token.content}]({token.attrs['src']})"
    return token.content
