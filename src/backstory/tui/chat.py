"""Questions and their answers, about one session or everything. Each citation opens."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct
from rich.text import Text
from textual.binding import BindingType
from textual.content import Content
from textual.widget import Widget

from backstory.config import repos
from backstory.model.display import NO_ANSWER, stamp
from backstory.model.errors import BackstoryError
from backstory.model.sessions import Session
from backstory.services import background, scoping
from backstory.services.browsing import listing
from backstory.services.searching import asking
from backstory.services.searching.asking import Answer, Citation
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.pane import Pane
from backstory.tui.texts import flat, line, person, wrapped
from backstory.tui.typed import Typed

if TYPE_CHECKING:
    from backstory.tui.app import Backstory

_HOW = """Ask in plain words, such as "why is the backoff 7 seconds?" or "what did alice do last \
week?"

Answers quote the history, and say who, when and which session. With a language model (`o`, on the \
first screen), it writes the answer from those passages alone."""


class Exchange(Struct, eq=False):
    question: str
    about: Session | None
    of_mubit: bool = False
    answer: Answer | None = None


Entry = tuple[Exchange, Citation | None]


class Chat(Typed):
    TITLE = "Ask"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "", "Ask; with nothing typed, open the citation", "ask, or open citation"),
        key("tab", "switch", "Ask about this session, or about everything", "session/all"),
        key("ctrl+t", "source", "Send questions to Mubit or the hub, or not", "here/Mubit"),
    ]

    def __init__(self, session: Session | None, exchanges: list[Exchange]) -> None:
        self.log_pane = Pane[Entry]("answers", "Answers", _citation, lead=self._question)
        super().__init__(self.log_pane, "Ask a question")
        self.session, self.about, self.exchanges = session, session, exchanges
        self.service: str | None = None
        self.asks_mubit = False

    def body(self) -> Iterable[Widget]:
        self._name_subject()
        yield from (self.log_pane, self.input)

    def load(self) -> None:
        """What has since been forgotten or scrubbed is no longer quoted."""
        answered = [(exchange, exchange.answer) for exchange in self.exchanges if exchange.answer]

        def work(job: Job) -> list[Exchange]:
            if self.session:
                listing.require(job.scope, self.session.id)
            return [e for e, answer in answered if not asking.still_stands(job.scope, answer)]

        def show(gone: list[Exchange]) -> None:
            self.exchanges[:] = [exchange for exchange in self.exchanges if exchange not in gone]
            self._show(keep_place=bool(self.log_pane.items))

        def offer(service: str | None) -> None:
            self.service = service
            self.refresh_bindings()

        self.read("service", _service, offer)
        self.read("standing", work, show, self.leave if self.session else self.log_pane.fail)

    async def on_input_submitted(self) -> None:
        question, self.input.value = self.input.value.strip(), ""
        if question:
            self.exchanges.append(exchange := Exchange(question, self.about, self.asks_mubit))
            self._show()
            self.app.start(partial(self._ask, self.app, exchange))
        elif (entry := self.log_pane.selected) and (cited := entry[1]):
            await self.app.open_source(cited.session, cited.id, cited.kind)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "source":
            return self.service is not None
        return action != "switch" or self.session is not None

    def action_source(self) -> None:
        self.asks_mubit = not self.asks_mubit
        self._name_subject()

    def action_switch(self) -> None:
        self.about = None if self.about else self.session
        self._name_subject()

    async def _ask(self, app: "Backstory", exchange: Exchange) -> None:
        """It outlives this screen, so that leaving does not lose a slow answer."""

        def work(job: Job) -> Answer:
            about = exchange.about.id if exchange.about else None
            if exchange.of_mubit:
                return asking.ask_mubit(job.here, exchange.question, about)
            answer = asking.ask(job.scope, exchange.question, about)
            background.wake()
            return answer

        job = Job(app.place)
        async with app.asking:
            found = await job.run(work)
        if isinstance(found, BackstoryError):
            found = Answer(None, asking.NONE, [], [found.with_hint])
        exchange.answer = found
        for screen in app.screen_stack:
            if isinstance(screen, Chat):
                screen.call_later(screen._show)
                screen.call_later(screen.load)  # A slow answer may quote what has gone meanwhile.

    def _name_subject(self) -> None:
        subject = f"this session: {self.about.title}" if self.about else "everything"
        whom = f"{self.service} " * self.asks_mubit
        self.input.border_title = Content(flat(f"Ask {whom}about {subject}"))

    def _show(self, keep_place: bool = False) -> None:
        entries: list[Entry] = []
        latest = 0
        for exchange in self.exchanges:
            latest, citations = len(entries), exchange.answer.citations if exchange.answer else []
            entries += [(exchange, cited) for cited in citations] or [(exchange, None)]
        self.log_pane.show(entries, None if keep_place else latest, _HOW)
        if not keep_place:
            self.log_pane.jump(latest)

    def _question(self, index: int, width: int) -> list[Text]:
        exchange, entries = self.log_pane.items[index][0], self.log_pane.items
        if index and entries[index - 1][0] is exchange:
            return [Text()]
        lines = [Text()] * bool(index) + wrapped(
            exchange.question, width, "bold", ("▌ ", "heading")
        )
        answer = exchange.answer or Answer(None, asking.NONE, [], [])
        for note in answer.notes:
            lines += wrapped(note, width, "faint", "  ")
        if answer.answer:
            lines += [Text(), *wrapped(answer.answer, width, markdown=True)]
        return [*lines, Text()]


def _service(job: Job) -> str | None:
    project = scoping.project_here(job.place.cwd)
    answer = repos.answer_for(project.binding) if project else None
    return answer.mubit.endpoint if answer and answer.mubit else None


def _citation(entry: Entry, width: int) -> list[Text]:
    exchange, cited = entry
    if exchange.answer is None or cited is None:
        return [line((NO_ANSWER if exchange.answer else "Looking…", "muted"))]
    source = f" · {stamp(cited.ts)} · {cited.kind} · {cited.project}"
    heading = line((f"[{cited.number}] ", "key"), person(cited.actor), (source, "muted"))
    quote = wrapped(cited.text, width, "muted" if exchange.answer.answer else "", "    ")
    return [heading, *quote]
