"""A session as Markdown that is safe to paste anywhere."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.display import call_text, stamp
from backstory.model.markdown import code, fenced
from backstory.services.browsing.sessions import Transcript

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
    yield "".join(f"- {name}: {code(value)}\n" for name, value in facts.items() if value) + "\n"
    for event in transcript.events():
        if event.kind == ev.PROMPT:
            yield f"## {_escaped(event.actor)}, {stamp(event.ts)}\n\n{fenced(event.text)}"
        elif event.kind == ev.ANSWER:
            yield f"**Answer**\n\n{_quoted(event.text)}"
        elif event.kind == ev.REASONING:
            yield f"**Reasoning**\n\n{_quoted(event.text)}"
        elif event.kind == ev.NOTE:
            yield f"**Not typed by a person ({_escaped(event.about)})**\n\n{fenced(event.text)}"
        elif event.kind == ev.CALL:
            yield f"**Tool** {code(event.tool)}\n\n{fenced(call_text(event))}"
        elif event.kind == ev.RESULT and event.text:
            yield f"**{'Failed' if event.failed else 'Result'}**\n\n{fenced(event.text)}"
        elif event.kind == ev.EDIT:
            added, removed = diffs.line_counts(event.text)
            heading = f"**Edit** {code(event.path)} (+{added} -{removed})"
            yield f"{heading}\n\n{fenced(event.text, 'diff')}"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&#|~])", r"\\\1", " ".join(text.split()))


def _quoted(text: str) -> str:
    """Agents write Markdown, which is kept unless it holds HTML or would load an image."""
    quoted = "".join(f"> {line}\n" for line in text.strip().splitlines())
    if "![" in text:
        return fenced(text)
    if "<" in text:
        tokens = [t for token in _parser.parse(quoted) for t in (token, *(token.children or ()))]
        if any(token.type.startswith("html") for token in tokens):
            return fenced(text)
    return quoted + "\n"
