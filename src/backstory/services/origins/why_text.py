"""The wording of `why`, which the terminal and the MCP server lay out each in its own way."""

from collections.abc import Callable, Iterator
from typing import Literal

from backstory.model.display import counted, stamp
from backstory.model.sessions import one_line
from backstory.services.origins.blaming import Origin
from backstory.services.origins.explaining import Why
from backstory.services.origins.stories import Other, Story

Part = tuple[Literal["prose", "aside", "diff"], str]
Shorten = Callable[[str], str]

UNKNOWN = (
    "No recorded edit accounts for this. A person, a tool, or a session that was not captured or "
    "shared may have written it."
)
_MATCHES = {
    "exact": "the lines are in a recorded edit",
    "reformatted": "the lines are in a recorded edit, laid out differently",
    "shell": "a shell command wrote the lines",
    "moved": "the lines were first written in another file",
}
_MOST_SPANS = 6


def byline(origin: Origin, shorten: Shorten) -> str:
    agent = f"a {origin.agent} subagent" if origin.subagent else origin.agent
    when = stamp(origin.ts) if origin.ts else ""
    return f"{origin.actor} with {agent}, {when}, session {shorten(origin.session or '')}"


def ranges(spans: list[tuple[int, int]]) -> str:
    shown = [str(first) + f"-{last}" * (last > first) for first, last in spans[:_MOST_SPANS]]
    return ", ".join(shown + ["…"] * (len(spans) > _MOST_SPANS))


def places(found: dict[str, list[tuple[int, int]]]) -> list[str]:
    rows = [f"{p}:{ranges(s)}" if s else f"{p} (lines removed)" for p, s in found.items()]
    hidden = len(rows) - _MOST_SPANS
    return rows[:_MOST_SPANS] + [f"and {counted(hidden, 'more file')}"] * (hidden > 0)


def summary(why: Why) -> str:
    if not why.lines:
        return f"{why.subject}: no lines were added."
    return f"{why.subject}: {why.traced:,} of {counted(why.lines, 'line')} traced to a prompt."


def sections(story: Story, shorten: Shorten) -> Iterator[tuple[str, list[Part]]]:
    """What follows the prompt: each is a label and its text."""
    if story.context:
        yield "Context", [("prose", story.context)]
    if story.reasoning:
        yield "Thought", [("prose", story.reasoning)]
    if story.answer:
        yield "Said", [("prose", story.answer)]
    for other in story.tried:
        yield "Before", list(_other(other, shorten, ""))
    for other in story.later:
        yield (
            "Later",
            list(_other(other, shorten, "" if other.is_here else " (not in this version)")),
        )
    for lesson in story.knowledge:
        about = f"{lesson.kind}, {lesson.actor}" + f", stale: {lesson.stale}" * bool(lesson.stale)
        yield "Learned", [("prose", one_line(lesson.text, 480)), ("aside", about)]
    if commit := story.commit:
        about = f"{commit.id[:8]}, {commit.author}, {stamp(commit.ts)}"
        yield "Commit", [("prose", one_line(commit.subject, 200)), ("aside", about)]
    elif story.code:
        yield "Commit", [("prose", "Not committed yet.")]
    if story.match:
        yield "Match", [("prose", f"{story.confidence} confidence: {_MATCHES[story.match]}")]


def _other(other: Other, shorten: Shorten, remark: str) -> Iterator[Part]:
    yield "prose", f"“{one_line(other.prompt, 160)}”" if other.prompt else "(no prompt)"
    yield "aside", byline(other, shorten) + remark
    texts = other.removed + other.added
    indent = min((len(text) - len(text.lstrip()) for text in texts), default=0)
    for sign, side in (("-", other.removed), ("+", other.added)):
        yield from (("diff", f"{sign} {text[indent:]}") for text in side)
    if other.failed:
        yield "prose", f"Then `{other.failed}` failed. {other.remark or ''}".strip()
