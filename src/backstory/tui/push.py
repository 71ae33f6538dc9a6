"""What would leave this machine. `y` sends exactly that."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widget import Widget

from backstory.model import events as ev
from backstory.model.errors import BackstoryError
from backstory.services.sharing import errands, linking, sharing
from backstory.services.sharing import sync_wording as wording
from backstory.services.sharing.pushing import PushPlan
from backstory.services.sharing.sharing import Plans, Sent
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.pane import Pane
from backstory.tui.question import Question
from backstory.tui.reader import Reader
from backstory.tui.status import PUSHING, SAVING
from backstory.tui.texts import Block, cell, hint, line, prose, wrapped
from backstory.tui.view import Page

_OUTDATED = """Something was forgotten or corrected after the list was made, so it is withdrawn.

Press `u` to make it again."""


class Push(Page):
    TITLE = "Push"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("y", "send", "Push exactly this", "push this"),
        key("enter", "open", "Read it first", "read"),
        key("x", "keep", "Keep this session private", "keep private"),
        key("u", "plan", "Work out again what would leave"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.plan: Plans | None = None
        self._footing: object = None
        self._busy = False
        self.list = Pane[tuple[str, str, str]]("leaving", "What would leave", _row)
        self.total = Reader("total", "Where to")
        self.total.can_focus = False

    def body(self) -> Iterable[Widget]:
        yield from (self.total, self.list)  # Notices cover the bottom of the screen.

    def on_mount(self) -> None:
        """Not `load`, which can only withdraw a plan. None changes while it is being approved."""
        self.action_plan()

    def load(self) -> None:
        def check(footing: object) -> None:
            if self.plan is plan and footing != self._footing:
                self._without_plan(_OUTDATED)

        if plan := self.plan:
            self.read("footing", lambda job: errands.footing(job.here, plan), check, check)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "send":
            return bool(self.plan and self.plan.due)
        return action not in ("open", "keep") or bool(self.list.items)

    def action_plan(self, vouch: bool = False) -> None:
        def work(job: Job) -> tuple[Plans, object]:
            if vouch:
                linking.vouch(job.here)
            plan = errands.plan_push(job.here, job)
            return plan, errands.footing(job.here, plan)

        if not self._busy:  # Or a second plan would replace the first while it is being read.
            self._without_plan(
                "Capturing, pulling, and checking that the remote is private…", busy=True
            )
            self.change("Preparing the push", work, self._show, self._failed)

    def action_send(self) -> None:
        if (plan := self.plan) is None:
            return
        app = self.app

        def work(job: Job) -> Sent:
            sent = sharing.push(job.here, plan, job)
            errands.after_change(job.here)
            return sent

        def tell(sent: Sent) -> None:
            app.say(*wording.push_news(plan, sent))
            app.say(*sent.failures, severity="warning")
            if (reason := sent.pushed.rewrite_refused) is not None:
                app.say(f"{wording.STILL_HELD} {reason}", wording.IF_REFUSED, severity="warning")

        self.plan = None
        self.close()
        app.change(PUSHING, work, tell)

    async def action_open(self) -> None:
        if session := self._session():
            await self.app.open_source(session)
        elif self.plan:
            preview = self.plan.preview
            entity = preview.knowledge[self.list.cursor - len(preview.sessions)]
            await self.app.open_source(None, entity.id, ev.KNOWLEDGE)

    def action_keep(self) -> None:
        from backstory.services.taking_back import privacy

        def kept(_: object) -> None:
            self.app.say(f"Kept here. `backstory private --undo {session}` shares it again.")
            self._busy = False
            self.action_plan()

        if session := self._session():
            self._without_plan("Keeping it private…", busy=True)
            self.change(
                SAVING,
                lambda job: privacy.set_private(job.here, session, True),
                kept,
                self._failed,
            )
        else:
            self.app.say("Only a session can be private. Its knowledge stays here with it.")

    def _session(self) -> str | None:
        sessions = self.plan.preview.sessions if self.plan else []
        return sessions[self.list.cursor].id if self.list.cursor < len(sessions) else None

    def _without_plan(self, why: str, busy: bool = False) -> None:
        self.plan, self.total.display, self._busy = None, False, busy
        self.list.show([], empty=why)
        self.refresh_bindings()

    def _show(self, found: tuple[Plans, object]) -> None:
        (plan, self._footing), self._busy = found, False
        self.app.say(*wording.pull_warnings(plan.pulled), severity="warning")
        if not plan.due:
            has = "has" if len(plan.each) == 1 else "have"
            self._without_plan(f"Nothing to push: {plan.remotes} {has} all that you share.")
            return
        self.plan, self.total.display = plan, True
        self.list.show(wording.preview_rows(plan.preview), empty="No sessions or knowledge.")
        self.total.show(
            [block for each in plan.due for block in _destination(each)]
            + [Block(partial(wrapped, hint("Press `y` to push this, or `esc` to send nothing.")))]
        )
        self.refresh_bindings()
        self.load()

    def _failed(self, error: BackstoryError) -> None:
        self._without_plan(f"{error.message}\n\n{error.hint}")
        if isinstance(error, linking.Unverified) and self.is_active:
            self.app.push_screen(Question(error.question, lambda: self.action_plan(vouch=True)))


def _destination(plan: PushPlan) -> list[Block]:
    return (
        prose(plan.remote, "bold")
        + prose("\n".join(wording.preview_totals(plan.preview)))
        + prose("\n".join([wording.REWRITES] * plan.rewrites + plan.notes), "warning")
    )


def _row(row: tuple[str, str, str], width: int) -> list[Text]:
    return [line((cell(row[0], 15), "muted"), (cell(row[1], 14), "tool"), row[2])]
