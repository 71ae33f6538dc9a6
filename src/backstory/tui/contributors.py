"""Who contributed, in a project or in one thread of sessions, and what their prompts caused."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widget import Widget

from backstory.index.catalogue import Contributor
from backstory.model.display import stamp
from backstory.model.turns import Turn
from backstory.services.browsing import listing, sessions
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.palette import colour_of
from backstory.tui.pane import Pane
from backstory.tui.reader import Reader
from backstory.tui.texts import Block, cell, line
from backstory.tui.traces import trace
from backstory.tui.view import Page

_LATEST = 5


def next_person(people: Iterable[str], current: str | None) -> str | None:
    """After the last comes None, which is everyone."""
    ring = [None, *people]
    return ring[(ring.index(current) + 1) % len(ring)] if current in ring else None


class Contributors(Page):
    TITLE = "Contributors"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "choose", "Show only this person's work", "only theirs"),
        key("tab,shift+tab", "app.focus_next", "Go to the other pane", "pane"),
        key("escape,c", "back", "Go back", "back"),
    ]

    def __init__(
        self, choose: Callable[[str], None], current: str | None, session: str | None = None
    ) -> None:
        super().__init__()
        self.choose, self.current, self.session = choose, current, session
        title = "In this session" if session else "Contributors"
        self.people = Pane("people", title, _row, self._trace, columns=_headings)
        self.trace = Reader("trace", "Prompt → thoughts → files")

    def body(self) -> Iterable[Widget]:
        yield from (self.people, self.trace)

    def load(self) -> None:
        def work(job: Job) -> list[Contributor]:
            if self.session:
                listing.require(job.scope, self.session)
            return sessions.contributors(job.scope, self.session, whole_thread=True)

        def show(people: list[Contributor]) -> None:
            name = self.people.selected.actor if self.people.selected else self.current
            at = next((n for n, person in enumerate(people) if person.actor == name), 0)
            self.people.show(people, at, "Nobody yet. Press `s` to capture and pull sessions.")
            self._trace()

        self.read("people", work, show, self.leave)

    def action_choose(self) -> None:
        if person := self.people.selected:
            self.app.pop_screen()
            self.choose(person.actor)

    def _trace(self) -> None:
        actor = person.actor if (person := self.people.selected) else None

        def work(job: Job) -> list[Block]:
            turns: list[Turn] = []
            if self.session:
                turns = listing.turns(job.scope, self.session, whole_thread=True)
            else:
                for row in listing.rows(job.scope, actor, 0, _LATEST):
                    turns += reversed(listing.turns(job.scope, row.session.id))
            return trace(turn for turn in turns if turn.actor == actor and not turn.depth)

        latest = "" if self.session else ", latest first"
        self.trace.retitle(f"Prompt → thoughts → files{latest}")
        self.read("trace", work, self.trace.show, self.trace.fail)


def _laid_out(name: tuple[str, str], counts: Iterable[str], last: str, width: int) -> Text:
    figures = "".join(count.rjust(9) for count in counts)
    return line(
        (cell(name[0], max(8, min(28, width - 55))), name[1]), figures, (f"   {last}", "muted")
    )


def _headings(width: int) -> Text:
    text = _laid_out(
        ("WHO", ""), ("SESSIONS", "PROMPTS", "THOUGHTS", "FILES"), "LAST ACTIVE", width
    )
    text.stylize("muted")
    return text


def _row(person: Contributor, width: int) -> list[Text]:
    counts = (f"{n:,}" for n in (person.sessions, person.prompts, person.thoughts, person.files))
    name = person.actor, colour_of(person.actor)
    return [_laid_out(name, counts, stamp(person.last_active), width)]
