"""A review as Markdown. Whatever a person or an agent wrote is in a code span or block, where no
forge renders HTML, loads an image, notifies an @name or obeys a /command."""

from collections.abc import Iterator
from textwrap import fill

from backstory.agents.registry import AGENTS
from backstory.attribution.checks import Check
from backstory.model.display import counted, inert
from backstory.model.markdown import code, fenced
from backstory.model.names import short_session
from backstory.services.origins.reviewing import Places, Review, Step
from backstory.services.origins.why_text import ranges

# Forges refuse a description of more than 65,536 characters.
_ROOM_FOR_STEPS = 40_000
_MOST_FILES, _MOST_CHECKS = 20, 10
_WIDTH = 80


def markdown(review: Review) -> str:
    return inert("".join(_parts(review)).rstrip("\n"))


def _parts(review: Review) -> Iterator[str]:
    corrections = sum(step.is_correction for step in review.steps)
    sessions = len({step.session for step in review.steps})
    yield "## How this change was made\n\n"
    yield f"- {counted(review.commits, 'commit')} to {counted(review.files, 'file')}: "
    yield f"{review.base[:8]}..{review.head[:8]}\n"
    yield f"- {review.traced:,} of {counted(review.lines, 'added line')} traced to a prompt\n"
    if review.steps:
        yield f"- {counted(len(review.steps), 'prompt')} in {counted(sessions, 'session')}"
        yield f", with {counted(corrections, 'correction')}\n" if corrections else "\n"
        yield f"- Cost: {_cost(review)}\n\n### Prompts\n"
    yield "\n"
    room = _ROOM_FOR_STEPS
    for number, step in enumerate(review.steps, 1):
        if (room := room - len(text := _step(number, step))) < 0:
            yield f"{counted(len(review.steps) - number + 1, 'more prompt')} did not fit.\n\n"
            break
        yield text
    if review.steps:
        yield "### Checks that the agents ran\n\n"
        yield "".join(_check(check, review) for check in review.checks[-_MOST_CHECKS:])
        yield "\n" if review.checks else "None was recorded.\n\n"
    if review.unknown:
        yield "### Lines of unknown origin\n\n"
        yield "No shared session accounts for these. A person or a tool may have written them.\n\n"
        yield _files(review.unknown)


def _step(number: int, step: Step) -> str:
    agent = AGENTS[step.agent].label if step.agent in AGENTS else code(step.agent)
    verb = "corrected" if step.is_correction else "asked"
    text = f"**{number}. {code(step.actor)} {verb} {agent}**, {step.ts.astimezone():%Y-%m-%d}, "
    text += f"session {code(short_session(step.session))}\n\n"
    if step.taken_over_from:
        text += f"It took over a session in which {code(step.taken_over_from)} had asked:\n\n"
    text += _block(step.prompt) if step.prompt else "It began with no prompt of its own.\n\n"
    if step.answer:
        text += f"It answered:\n\n{_block(step.answer)}"
    if step.places:
        return text + _files(step.places)
    return text + "None of its lines remain.\n\n" * step.was_replaced


def _block(text: str) -> str:
    """A forge does not wrap a code block."""
    rows = text.strip().splitlines()
    return fenced("\n".join(fill(row, _WIDTH, break_long_words=False) for row in rows))


def _files(places: Places) -> str:
    rows = [
        f"- {code(path)}: {ranges(spans) or 'lines removed'}\n" for path, spans in places.items()
    ]
    hidden = len(rows) - _MOST_FILES
    return (
        "".join(rows[:_MOST_FILES])
        + f"- and {counted(hidden, 'more file')}\n" * (hidden > 0)
        + "\n"
    )


def _check(check: Check, review: Review) -> str:
    outcome = {"passed": "Passed", "failed": "**Failed**", "unknown": "Ran"}[check.outcome]
    remarks = ["result unknown"] * (check.outcome == "unknown")
    if earlier := check.failures - (check.outcome == "failed"):
        remarks.append(f"after {counted(earlier, 'failure')}")
    if review.last_edit and check.ts < review.last_edit:
        remarks.append("before the last edit")
    return f"- {outcome}: {code(check.command)}" + f" ({'; '.join(remarks)})" * bool(remarks) + "\n"


def _cost(review: Review) -> str:
    if review.cost_usd is None:
        return "unknown"
    amount = f"{review.cost_usd:,.2f} USD at list prices, for the whole sessions"
    return f"at least {amount}; the rest is unknown" if review.cost_is_partial else amount
