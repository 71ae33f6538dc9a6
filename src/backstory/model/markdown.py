"""Putting anyone's text into Markdown so that it stays text, and taking prose out of it."""

import re

CODE_BLOCK = r"(?s)```.*?(?:```|\Z)"


def unmarked(text: str) -> str:
    """Without the marks of headings and bold text."""
    return re.sub(r"(?m)^#+ |\*\*", "", text)


def fenced(text: str, language: str = "text") -> str:
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text.rstrip(chr(10))}\n{fence}\n\n" if text else ""


def code(text: str) -> str:
    ticks, space = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{' '.join(text.split())}{space}{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
