"""The table of sessions: its rows and its columns."""

from collections.abc import Sequence
from datetime import date

from rich.cells import cell_len
from rich.text import Text

from backstory.model.display import rounded, stamp
from backstory.services.browsing import listing
from backstory.services.browsing.listing import Row
from backstory.tui.lazy_rows import Rows
from backstory.tui.palette import colour_of
from backstory.tui.texts import Part, cell, line

MARKS = {
    listing.SHARED: ("✓", "good"),
    listing.WAITING: ("↑", "warning"),
    listing.PRIVATE: ("⊘", "tool"),
    listing.LOCAL: ("·", "muted"),
}
_ROOMY = 96


class Table:
    def __init__(self) -> None:
        self.by_day = False
        self.forget_widths()

    def forget_widths(self) -> None:
        self.widths = {"who": 3, "agent": 5, "project": 0}

    def make_room(self, rows: Sequence[Row], several_projects: bool) -> None:
        """Columns only grow, so that they hold still while the list scrolls."""
        for row in rows:
            project = _short(row.session.project) if several_projects else ""
            texts = {"who": _people(row), "agent": row.session.agent, "project": project}
            for name, text in texts.items():
                self.widths[name] = max(self.widths[name], cell_len(text[:16]))

    def headings(self, width: int) -> Text:
        counts = ("PROMPTS", "FILES", "TOKENS") if width >= _ROOMY else ("P", "F", "TOK")
        names = ("TIME", "WHO", "AGENT", "PROJECT", "TITLE", *counts, "")
        return self._laid_out([(name, "muted") for name in names], width)

    def row(self, row: Row | None, width: int) -> list[Text]:
        if row is None:
            return [line(("…", "faint"))]
        session, (mark, colour) = row.session, MARKS[row.sharing]
        cells = [
            (self._when(row, width), "muted"),
            (_people(row), colour_of(session.actor)),
            (session.agent, "muted"),
            (_short(session.project), "muted"),
            (session.label or "(untitled)", ""),
            *((str(n), "" if n else "faint") for n in (session.prompts, len(session.files))),
            (rounded(session.tokens.total) if session.tokens else "?", "muted"),
            (f"{mark} {row.sharing}" if width >= _ROOMY else mark, colour),
        ]
        return [self._laid_out(cells, width)]

    def day_above(self, rows: Rows[Row], index: int, width: int) -> list[Text]:
        row, before = rows.loaded.get(index), rows.loaded.get(index - 1)
        if not self.by_day or not row or (index and (not before or _day(before) == _day(row))):
            return []
        day = _day(row)
        recent = {0: "Today, ", 1: "Yesterday, "}.get((date.today() - day).days, "")
        name = f"{recent}{day:%A} {day.day} {day:%B %Y} "
        return [line((name, "heading"), ("─" * (width - len(name)), "faint"))]

    def _when(self, row: Row, width: int) -> str:
        whole = stamp(row.session.started)
        if self.by_day or width >= _ROOMY:
            return whole[11:] if self.by_day else whole
        return f"today {whole[11:]}" if _day(row) == date.today() else whole[:10]

    def _laid_out(self, cells: list[tuple[str, str]], width: int) -> Text:
        roomy = width >= _ROOMY
        named = [min(size, 16 if roomy else 9) for size in self.widths.values()]
        sizes = [5 if self.by_day else 16 if roomy else 11, *named, 0]
        sizes += [7, 5, 6, 9] if roomy else [3, 3, 4, 1]
        gap = " " * (1 + roomy)
        sizes[4] = max(8, width - sum(size + len(gap) for size in sizes if size))
        parts: list[Part] = []
        for column, ((text, style), size) in enumerate(zip(cells, sizes, strict=True)):
            if size:
                parts += [(cell(text.rjust(size) if 4 < column < 8 else text, size), style), gap]
        return line(*parts[:-1])


def _people(row: Row) -> str:
    others = len(row.session.contributors) - 1
    return row.session.actor + f" +{others}" * (others > 0)


def _short(project: str) -> str:
    return project.rpartition("/")[2]


def _day(row: Row) -> date:
    return row.session.started.astimezone().date()
