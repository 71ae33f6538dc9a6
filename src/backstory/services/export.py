"""A session as Markdown that is safe to paste anywhere."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.display import call_text, stamp
from backstory.services.sessions import Transcript

_parser = MarkdownIt()


def markdown(transcript: Transcript) -> Iterator[str]:
    session = transcript.session
    yield f"# {_escaped(session.title or session.id)}\n\n"
    facts = {
        "Session": session.id,
        "Agent": session.agent,
        "People": ", ".join(work.actor for work in session.contributors),
        "Project": session.project,
        "Branch": session.branch,
        "Started": stamp(session.started),
        f"{(session.relation or '').title()} of": session.parent,
    }
    yield "".join(f"- {name}: {_code(value)}\n" for name, value in facts.items() if value) + "\n"
    for event in transcript.events():
        if event.kind == ev.PROMPT:
            yield f"## {_escaped(event.actor)}, {stamp(event.ts)}\n\n{_fenced(event.text)}"
        elif event.kind == ev.ANSWER:
            yield f"**Answer**\n\n{_quoted(event.text)}"
        elif event.kind == ev.REASONING:
            yield f"**Reasoning**\n\n{_quoted(event.text)}"
        elif event.kind == ev.NOTE:
            yield f"**Not typed by a person ({_escaped(event.about)})**\n\n{_fenced(event.text)}"
        elif event.kind == ev.CALL:
            yield f"**Tool** {_code(event.tool)}\n\n{_fenced(call_text(event))}"
        elif event.kind == ev.RESULT and event.text:
            yield f"**{'Failed' if event.failed else 'Result'}**\n\n{_fenced(event.text)}"
        elif event.kind == ev.EDIT:
            added, removed = diffs.line_counts(event.text)
            heading = f"**Edit** {_code(event.path)} (+{added} -{removed})"
            yield f"{heading}\n\n{_fenced(event.text, 'diff')}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str, language: str = "text") -> str:
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text.rstrip(chr(10))}\n{fence}\n\n" if text else ""


def _code(text: str) -> str:
    ticks, space = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{' '.join(text.split())}{space}{ticks}"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&#|~])", r"\\\1", " ".join(text.split()))


def _quoted(text: str) -> str:
    """Agents write Markdown, which is kept unless it holds HTML or would load an image."""
    quoted = "".join(f"> {line}\n" for line in text.strip().splitlines())
    if "![" in text:
        return _fenced(text)
    if "<" in text:
        tokens = [t for token in _parser.parse(quoted) for t in (token, *(token.children or ()))]
        if any(token.type.startswith("html") for token in tokens):
            return _fenced(text)
    return quoted + "\n"
