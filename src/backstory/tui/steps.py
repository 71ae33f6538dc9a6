"""A turn as blocks: the prompt, then the agent's reasoning, narration and tool steps."""

from collections.abc import Iterator
from functools import partial

from backstory.model import events as ev
from backstory.model.display import call_gist, call_text, stamp
from backstory.model.events import Event
from backstory.model.sessions import one_line
from backstory.model.turns import Turn, by_file
from backstory.tui.texts import GAP, Block, Part, fixed, line, person, prose
from backstory.tui.traces import file_line, gist

_SAID = (ev.ANSWER, ev.REASONING, ev.NOTE)


def step_blocks(turn: Turn, whole: bool, opened: str = "") -> list[Block]:
    """Tool calls, output and notes take a line each, except with `whole` or if `opened`."""
    blocks, apart = list(_opening(turn)), True
    steps: list[Event | Turn] = list(turn.steps)
    for helper in turn.helpers:
        later = (n for n, s in enumerate(steps) if isinstance(s, Event) and s.ts > helper.started)
        steps.insert(next(later, len(steps)), helper)
    for step in steps:
        if isinstance(step, Turn):
            blocks.append(fixed(("↳ subagent ", "code"), (gist(step), "muted")))
        elif shown := _step(step, whole or step.id == opened):
            said = step.kind in _SAID
            blocks += [GAP] * (said or apart) + shown
            apart = said
    return blocks


def _opening(turn: Turn) -> Iterator[Block]:
    who = person(turn.actor) if turn.prompt is not None else ("subagent's brief", "code")
    if turn.opening:
        edge = ("▌ ", who[1])
        yield fixed(edge, who, (f"  {stamp(turn.started)}", "muted"))
        style = "bold" if len(turn.opening.text) < 600 else ""
        yield from prose(turn.opening.text, style, edge, turn.opening.id)
    else:
        yield fixed((gist(turn), "muted"))


def _step(event: Event, whole: bool) -> list[Block]:
    text, id_ = event.text, event.id
    if event.kind == ev.ANSWER:
        return prose(text, "", "", id_, markdown=True)
    if event.kind == ev.REASONING:
        return prose(text, "thought", ("┊ ", "faint"), id_, markdown=True)
    if event.kind == ev.EDIT:
        return [Block(partial(file_line, by_file([event])[0], margin="  ✎ "), event.path, id_)]
    if event.kind == ev.NOTE:
        note = f"[{event.about}] {text}"
        return prose(note, "muted", "", id_) if whole else [_brief(event, (note, "muted"))]
    if event.kind == ev.CALL:
        name = (f"→ {event.tool} ", "tool")
        if whole:
            return [_brief(event, name), *prose(call_text(event), "", "  ", id_)]
        return [Block(lambda _: [line(name, one_line(call_gist(event), 400))], "", id_)]
    if whole:
        return prose(text, "bad" if event.failed else "muted", ("  │ ", "faint"), id_)
    if event.failed:
        return [_brief(event, (f"  ✗ {one_line(text, 400) or 'failed'}", "bad"))]
    return []


def _brief(event: Event, part: Part) -> Block:
    return fixed(part)._replace(anchor=event.id)
