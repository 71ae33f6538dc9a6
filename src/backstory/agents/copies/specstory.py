"""SpecStory's Markdown, from its command line and from its editor extension."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple
from zlib import crc32

from backstory.agents.copies import specstory_tools
from backstory.agents.copies.telling import MOMENT, Telling, agent_named, has_zone, moment_in
from backstory.model import events as ev
from backstory.model import user_text
from backstory.model.retelling import Retold

VIA = "specstory"
_HEADING = r"\n_\*\*(User|Agent|Assistant)( - sidechain)?(?: \((.*)\))?\*\*_ *(?=\n)"
_SESSION = r"<!-- ([^\n]{1,60}?) Session ([0-9A-Za-z_.:-]{1,64})[ (]"
_CLOSED = r"\n(?:</details>)?</tool-use>"
_TAGS = rf"\n(<tool-use |<think>)|(?:{_CLOSED}|</think>) *(?=\n)"
# Before tools had tags, each was a paragraph that began in one of these ways.
_BARE_TOOL = (
    r"(?m)^(?=Tool use: \*\*)|(?:\A|(?<=\n---\n))\s*"
    r"(?=Read file: |<details>\s*<summary>|\*\*(?:Add|Update): `.+`\*\*\n\n```diff)"
)


class _Message(NamedTuple):
    role: str
    is_helpers: bool
    time: datetime | None
    body: str


def read(text: str, name: str, saved: datetime) -> Retold | None:
    """`saved` dates a file that has no time in it or in its name."""
    first = re.search(_HEADING, text := f"\n{text}\n")
    if not first:
        return None
    head = text[: first.start()]
    dated = next((place for place in (head, first[3], name) if moment_in(place)), "")
    start = moment_in(dated) or saved
    messages = list(_messages(text, start))
    if named := re.search(_SESSION, head):
        agent, session = agent_named(named[1]), named[2]
    else:  # The name changes with the title. Sixteen bits of the text give none of it away.
        opening = crc32("".join(messages[0].body.split())[:40].encode()) & 0xFFFF
        agent, session = "unknown", ev.id_from(VIA, None if start == saved else start, opening)
    told = Telling(f"{VIA} {session}", start)
    if title := re.search(r"(?m)^#{1,2} (.+)", head.replace("## SpecStory", "")):
        words = re.sub(rf"\(?{MOMENT}\)?", "", title[1]).strip()
        told.say(ev.TITLE, "" if words.lower() == "untitled" else words)
    is_expansion = False
    for message, after in zip(messages, [*messages[1:], None], strict=True):
        told.at(message.time)
        if message.role != "User":
            _take_steps(told, message.body)
            is_expansion = (
                'data-tool-name="Skill"' in message.body[:99] and "error" not in message.body
            )
        elif is_expansion:
            is_expansion = False
        elif is_expansion := _is_expanded(message, after):
            told.user(user_text.as_typed(_typed(message)))
        else:
            told.user(_typed(message), "brief" if message.is_helpers else "")
    events = told.events()
    if dated and not has_zone(dated) and not has_zone(first[3] or ""):
        # Early versions wrote local time. The ids go by what is written, so all machines agree.
        offset = start.replace(tzinfo=None).astimezone().utcoffset() or timedelta()
        for event in events:
            event.ts -= offset
    return Retold(session, agent, VIA, events=events)


def _typed(message: _Message) -> str:
    return re.sub(r"\A\s*<!-- message-id: .*-->", "", _without_rule(message.body)).strip()


def _is_expanded(command: _Message, after: _Message | None) -> bool:
    """Whether it is a slash command, followed by the text that it stands for."""
    return bool(
        after
        and after.role == "User"
        and abs((after.time or ev.EPOCH) - (command.time or ev.EPOCH)) <= timedelta(seconds=1)
        and _typed(command).startswith("<command-")
        and not _typed(after).startswith(("<", "Caveat:"))
    )


def _messages(text: str, start: datetime) -> Iterator[_Message]:
    """Nothing is escaped, so a heading may be part of a file that the agent showed."""
    first, *headings = re.finditer(_HEADING, text)
    timed = {first[1]: bool(moment_in(first[3]))}
    latest, seen, depth, fences = moment_in(first[3]) or start, first.end(), 0, 0
    for heading in headings:
        piece, time = text[seen : heading.start()], moment_in(heading[3])
        depth += piece.count("\n<tool-use ") - len(re.findall(_CLOSED, piece))
        fences, seen = fences + piece.count("\n```"), heading.start()
        closed = _without_rule(piece).endswith("</tool-use>")
        if depth <= 0 and (closed or not fences % 2):
            real = True
        elif time:
            real = time >= (start - timedelta(minutes=1) if closed else latest)
        else:
            real = not timed.get(heading[1]) and (closed or piece.rstrip().endswith("\n---"))
        if real:
            yield _message(first, text[first.end() : heading.start()])
            first, depth, fences, latest = heading, 0, 0, time or latest
            timed.setdefault(heading[1], bool(time))
    yield _message(first, text[first.end() :])


def _message(heading: re.Match[str], body: str) -> _Message:
    return _Message(heading[1], bool(heading[2]), moment_in(heading[3]), body)


def _without_rule(text: str) -> str:
    lines = text.split("\n")
    while lines and lines[-1].strip() in ("", "---"):
        lines.pop()
    return "\n".join(lines).strip()


def _take_steps(told: Telling, body: str) -> None:
    for tag, block in _blocks(body):
        if tag == "think":
            inner = re.sub(r"\A<think>(\s*<details>\s*<summary>.*?</summary>)?", "", block)
            told.say(ev.REASONING, inner.removesuffix("</think>").removesuffix("</details>"))
        elif tag or specstory_tools.is_bare_edit(block):
            specstory_tools.take(told, block)
        else:
            said, *rest = re.split(_BARE_TOOL, block)
            _answer(told, said)
            for piece in filter(str.strip, rest):
                tool, _, said = piece.partition("\n\n---\n")
                specstory_tools.take(told, tool)
                _answer(told, said)


def _answer(told: Telling, text: str) -> None:
    told.say(ev.ANSWER, re.sub(r"\A(?:---\n\s*|<!-- message-id: .*-->)+", "", _without_rule(text)))


def _blocks(body: str) -> Iterator[tuple[str, str]]:
    """The outermost tagged blocks, and the text between them under no tag."""
    done, depth, inside = 0, 0, ""
    for tag in re.finditer(_TAGS, body):
        name = "think" if "think" in tag[0] else "tool-use"
        if tag[1] and not inside:
            yield "", body[done : tag.start()]
            done, depth, inside = tag.start(1), 1, name
        elif name == inside and not (depth := depth + (1 if tag[1] else -1)):
            yield inside, body[done : tag.end()].rstrip()
            done, inside = tag.end(), ""
    yield inside, _without_rule(body[done:]) if inside else body[done:]
