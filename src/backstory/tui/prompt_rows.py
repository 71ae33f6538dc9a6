"""The list of prompts, with subagents and continuing sessions where they happened."""

from rich.text import Text

from backstory.model import events as ev
from backstory.model.display import counted
from backstory.model.turns import Turn
from backstory.tui.texts import Part, line, person, spread, wrapped
from backstory.tui.traces import gist

_ONE_LINE = 60


class PromptRows:
    def __init__(self) -> None:
        self.shown: list[Turn] = []
        self.several_people = False

    def choose(self, turns: list[Turn], actor: str | None) -> list[Turn]:
        self.several_people = len({turn.actor for turn in turns}) > 1
        self.shown = [turn for turn in turns if actor in (None, turn.actor)] or turns
        return self.shown

    def row(self, turn: Turn, width: int) -> list[Text]:
        """One line in a wide pane. A narrow one is tall, and has room for the prompt below."""
        indent = "  " * min(turn.depth, 3)
        who: Part = ("↳ subagent", "code") if turn.depth else person(turn.actor)
        when = (f"{turn.started.astimezone():%H:%M}", "muted")
        said = line(gist(turn), style="" if turn.prompt is not None else "muted")
        files = len({edit.path for edit in turn.caused(ev.EDIT)})
        edited = line((counted(files, "file") if files else "", "good"))
        if width > _ONE_LINE:
            named = [who, " "] if turn.depth or self.several_people else []
            return [spread(line(when, " ", indent[2:], *named) + said, edited, width)]
        lines = wrapped(said, width, margin=indent)
        if len(lines) > 2:
            lines[1].rstrip()
            lines[1].append("…")
        return [spread(line(indent, who, " ", when), edited, width), *lines[:2]]

    def lead(self, index: int, width: int) -> list[Text]:
        """A heading wherever the list passes from one session to another."""
        session = (turn := self.shown[index]).session
        if turn.depth:
            return []
        before = next(
            (self.shown[n] for n in reversed(range(index)) if not self.shown[n].depth), None
        )
        if (before.session is session) if before else not session.parent:
            return []
        what = session.relation if turn.is_first and session.relation else "back in"
        name = f"{what} {session.id[:8]} · {session.agent} "
        return [line(("── ", "faint"), (name, "code"), ("─" * (width - len(name) - 3), "faint"))]
