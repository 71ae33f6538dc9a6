"""What the top line says."""

import time

from msgspec import Struct
from rich.text import Text

from backstory.model.display import counted, stamp
from backstory.services import listing, scoping
from backstory.services.listing import Standing
from backstory.tui.jobs import Job
from backstory.tui.texts import Part, line, spread

SAVING, PUSHING = "Saving", "Pushing"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Status(Struct):
    where: str = ""
    standing: Standing | None = None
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
        if (standing := self.standing) is None:
            return []
        if not standing.linked:
            return [("local only", "muted")]
        if standing.sync.last_error:
            return [("the last sync failed", "bad")]
        count, when = standing.sessions_waiting, standing.sync.last_pull
        waiting = [counted(count, "session")] * bool(count)
        waiting += ["knowledge"] * standing.knowledge_waiting
        pulled = f"pulled {stamp(when)}  " if when and not brief else ""
        if not waiting:
            return [(pulled, "muted"), ("✓ nothing to push", "good")]
        return [(pulled, "muted"), (f"↑ {' and '.join(waiting[: 2 - brief])} to push", "warning")]


def read_status(job: Job) -> tuple[str, Standing | None]:
    names = {project.id for project in job.scope}
    if not scoping.is_in_repository(job.place.cwd):
        return ", ".join(job.place.teams) or counted(len(names), "project"), None
    return " + ".join([job.here.id, *job.place.teams]), listing.standing(job.here)
