"""What the top line says."""

import time
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct
from rich.text import Text

from backstory.model.display import counted, stamp
from backstory.services import scoping
from backstory.store import sync_state
from backstory.tui.jobs import Job
from backstory.tui.texts import Part, line, spread

if TYPE_CHECKING:
    from backstory.services.sharing.syncing import Glance

SAVING, PUSHING = "Saving", "Pushing"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Status(Struct):
    where: str = ""
    glance: "Glance | None" = None
    pulled: datetime | None = None
    doing: tuple[str, Job] | None = None

    def line(self, screen: str, width: int) -> Text:
        brief = width < 110
        crumbs: list[Part] = [
            part for name in (self.where, screen) if name for part in ((" › ", "faint"), name)
        ]
        right = self._activity() or self._sharing(brief)
        left = crumbs[1:] if brief and screen else [("Backstory", "heading"), *crumbs]
        return spread(line(*left), line(*right), width)

    def _activity(self) -> list[Part]:
        if not self.doing:
            return []
        label, job = self.doing
        share = f": {job.task.lower()} {min(1, job.done / job.total):.0%}" if job.total else ""
        return [(f"{_SPINNER[int(time.monotonic() * 8) % len(_SPINNER)]} {label}{share}", "code")]

    def _sharing(self, brief: bool) -> list[Part]:
        if (glance := self.glance) is None:
            return []
        if not glance.linked:
            return [("local only", "muted")]
        if glance.failed:
            return [("the last sync failed", "bad")]
        pulled = f"pulled {stamp(self.pulled)}  " if self.pulled and not brief else ""
        waiting = (f"↑ {glance.unpushed:,} to push", "warning")
        return [(pulled, "muted"), waiting if glance.unpushed else ("✓ nothing to push", "good")]


def read_status(job: Job) -> Status:
    from backstory.services.sharing import syncing

    names = {project.id for project in job.scope}
    if not scoping.is_in_repository(job.place.cwd):
        return Status(", ".join(job.place.teams) or counted(len(names), "project"))
    where = " + ".join([job.here.id, *job.place.teams])
    return Status(where, syncing.at_a_glance(job.cwd), sync_state.load(job.here.store).last_pull)
