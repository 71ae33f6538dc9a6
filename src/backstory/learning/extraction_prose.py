"""Cutting a message into sentences, and telling which of them can be read alone."""

import re
from typing import Final

from backstory.learning.patterns import pattern

MAX_TEXT: Final = 400
MAX_MESSAGE: Final = 12_000
_MAX_SENTENCE = 600
# Stands for a code block or a table, so that nothing is joined across one.
GAP: Final = ":"

_MARKER = pattern(r"(?:[-*•+]|\d{1,2}[.)])\s+")
_BOUNDARY = pattern(r"`[^`]{1,200}`|\"[^\"]{1,200}\"|\b(?:e\.g|i\.e|vs|etc)\.|([.!?] +)")
_LITERAL = pattern(r"`[^`]{1,200}`|\"[^\"]{1,200}\"")
_LINK = pattern(r"\[([^\[\]]{1,200})\]\([^()\s]{1,400}\)")
_WORD = pattern(r"[^\W\d]\w{2,}")
_NAME = pattern(r"`[^`]+`|\w[_/]\w|[a-z][A-Z]|\w\w\.[a-z]{1,4}\b|[a-z,] [A-Z]\w|\s--\w")
_PATH = pattern(r"(?<![\w/.~:@-])(?:[\w.-]+/)*[\w-][\w.-]*\.[A-Za-z]{1,5}(?![\w/(])")
_HOST = pattern(r"[\w.-]+\.(?:com|org|net|io|dev)/|\.git/")
_HEDGE = pattern(
    r"(?i)\b(?:maybe|perhaps|probably|possibly|likely|might|may|could be|seems?"
    r"|appears? to|apparently|presumably|suspect|guess|hypothes\w+|not sure|unclear|wonder\w*"
    r"|i think|i believe|i assume|looks like|almost certainly)\b"
)
_PLAN = pattern(
    r"(?i)\b(?:let me|i'll|i will|we'll|i'm going|i need to|i can|want me|should i|i'd|i'm"
    r"|we could|you could|for now|this time|right now|just now|todo)\b"
)
_ANNOUNCES = pattern(r"(?:\bLet me (?!know)[^\n]*|:)\Z")
_OPENS_WITH_PRONOUN = pattern(
    r"(?i)(?:\w+ )?(?:it|its|this|that's|these|those|they|them|both)\b"
    r"|(?:that|here|the same|same|the other|which|because|since|works|otherwise)\b"
)
_POINTS_AWAY = pattern(
    r"(?i)\b(?:(?:option|approach|step|case|scenario|issue|point|comment|task|item|test) "
    r"(?:#?\d+|[a-d](?![\w'-])(?<=(?-i:[A-D])))|the (?:above|former|latter)|(?:see|shown|as) above"
    r"|(?:first|second|other|last) (?:one|option)|as follows|you (?:saw|said|mentioned))\b"
    r"|(?<!\w)#\d+\b"
)
_COMMON = frozenset(
    """the and for that this with was were are not but because from have has had when then than
    into its use used using instead now don doesn didn isn wasn can you your our they them there
    which what will would should could also only just all any been being does did issue problem
    bug cause root fix fixed never always here since more some one too out let get got make
    please actually""".split()
)


def paragraphs(text: str) -> list[list[str]]:
    """Each line of prose as its sentences. A heading ends in a colon, as a label does."""
    found: list[list[str]] = []
    fenced = False
    for raw in text[:MAX_MESSAGE].replace("’", "'").splitlines():
        line = raw.strip()
        if line.startswith(("```", "~~~")):
            fenced = not fenced
            found.append([GAP])
        elif fenced or not line:
            continue
        elif line.startswith(("|", ">", "//", "$ ", "<", "---")):
            found.append([GAP])
        elif line.startswith("#"):
            found.append([line.replace("**", "").strip("#: ") + ":"])
        else:
            if marker := _MARKER.match(line):
                line = line[marker.end() :]
            line = " ".join(_LINK.sub(r"\1", line).replace("**", "").split())
            found.append(_sentences(line))
    return found


def _sentences(line: str) -> list[str]:
    ends = [match.end() for match in _BOUNDARY.finditer(line) if match[1]]
    parts = (line[a:b].strip() for a, b in zip([0, *ends], [*ends, len(line)], strict=True))
    return [part if len(part) <= _MAX_SENTENCE else GAP for part in parts if part] or [GAP]


def after(opening: re.Pattern[str], text: str) -> str:
    """The text without that opening, if it has it."""
    return text[match.end() :] if (match := opening.match(text)) else text


def spoken(text: str) -> str:
    """The text with a placeholder for code and quotations, whose words are not the speaker's."""
    return _LITERAL.sub("X_X", text)


def is_assertion(sentence: str) -> bool:
    """Not a question, a guess, a plan, or the lead-in to something else."""
    words = spoken(sentence)
    return not (
        "?" in words
        or words.endswith((":", "...", "…"))
        or _HEDGE.search(words)
        or _PLAN.search(words)
        or _POINTS_AWAY.search(words)
    )


def breaks_off(text: str) -> bool:
    """Whether a message ends by announcing more work, as an interrupted one does."""
    return bool(_ANNOUNCES.search(text[-200:].rstrip()))


def has_subject(clause: str) -> bool:
    return not _OPENS_WITH_PRONOUN.match(clause)


def names_something(text: str) -> bool:
    return bool(_NAME.search(text))


def terms(text: str) -> frozenset[str]:
    words = _WORD.findall(text[:MAX_MESSAGE].lower())
    return frozenset(word.removesuffix("s") for word in words if word not in _COMMON)


def paths_in(text: str) -> list[str]:
    found = (path for word in text[:MAX_MESSAGE].split() for path in _PATH.findall(word[:300]))
    return [path.removeprefix("./") for path in found if not _HOST.match(path)]


def joined(sentences: list[str]) -> str:
    """As many whole sentences as fit, from the first."""
    text = ""
    for sentence in sentences:
        ending = "" if sentence.endswith((".", "!", '."', ":")) else "."
        longer = f"{text} {sentence}{ending}".lstrip()
        if len(longer) > MAX_TEXT:
            break
        text = longer
    return text
