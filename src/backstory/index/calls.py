"""The catalogue's records of model calls, filed by day, and the sums made from them."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import date

import msgspec

from backstory.index.database import keep_if_free
from backstory.model import layout
from backstory.model.usage.calls import DAILY, DAY, MARGIN, Call

SCHEMA = """
-- `unrecorded` marks a stand-in for a session whose agent recorded no usage.
CREATE TABLE calls (day INTEGER, first REAL, last REAL, file INTEGER, unrecorded, records BLOB);
CREATE INDEX calls_by_day ON calls (day);
CREATE INDEX calls_by_file ON calls (file, unrecorded);
-- `stamp` changes with the day's calls. `own` is its part of the usage file, or null when due.
CREATE TABLE days (day INTEGER PRIMARY KEY, stamp BLOB, own BLOB);
CREATE INDEX days_due ON days (day) WHERE own IS NULL;
CREATE TABLE sums (
    scope TEXT, date TEXT, signature BLOB, coarse BLOB, fine BLOB, PRIMARY KEY (scope, date));
"""

_decode = msgspec.msgpack.Decoder(list[Call]).decode


class CallTables:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def add(self, file: int, calls: Iterable[Call], unrecorded: bool = False) -> None:
        days: dict[int, list[Call]] = {}
        for call in calls:
            days.setdefault(call.day, []).append(call)
        for day, records in days.items():
            times = [call.ts for call in records]
            span = min(times).timestamp(), max(times).timestamp()
            row = day, *span, file, unrecorded, msgspec.msgpack.encode(records)
            self.db.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)", row)
            self._touch(*span)

    def remove(self, files: Iterable[int], only_unrecorded: bool = False) -> None:
        rows = "FROM calls WHERE file = ? AND unrecorded >= ?"
        for values in ((file, only_unrecorded) for file in files):
            if spans := self.db.execute(f"SELECT first, last {rows}", values).fetchall():
                self.db.execute(f"DELETE {rows}", values)
                for span in spans:
                    self._touch(*span)

    def _touch(self, first: float, last: float) -> None:
        for day in range(max(0, int(first - MARGIN) // DAY), int(last + MARGIN) // DAY + 1):
            self.db.execute("REPLACE INTO days VALUES (?, ?, NULL)", (day, os.urandom(8)))

    def around(self, start: float, end: float, writer: str = "") -> Iterator[tuple[str, Call]]:
        """Every record that bears on a period, with its file's path: anyone's, or one writer's.

        A day's total that came from `coding` is reduced by the calls that are known one by one.
        """
        found = self._between(start - MARGIN, end + MARGIN, writer)
        if writer:
            found = [(path, call) for path, call in found if not layout.is_others(path)]
        left: dict[str, Call] = {}
        for day in {call.day for _, call in found if call.source == DAILY}:
            from backstory.model.usage import coding_usage

            whole = [c for _, c in self._between(day * DAY, (day + 1) * DAY, "") if c.day == day]
            totals = [call for call in whole if call.source == DAILY]
            left |= coding_usage.unexplained(totals, whole)
        for path, call in found:
            if call.source != DAILY or call.id in left:
                yield path, left.get(call.id, call)

    def _between(self, start: float, end: float, writer: str) -> list[tuple[str, Call]]:
        rows = self.db.execute(
            """SELECT path, records FROM calls CROSS JOIN files ON id = file
               WHERE day BETWEEN ? AND ? AND last >= ? AND first < ? AND instr(path, ?)
               ORDER BY path, calls.rowid""",
            (start // DAY, end // DAY, start, end, f".{writer}." if writer else "."),
        )
        return [(path, call) for path, records in rows for call in _decode(records)]

    def stamps(self) -> dict[int, bytes]:
        return dict(self.db.execute("SELECT day, stamp FROM days"))

    def due(self) -> list[int]:
        return [day for (day,) in self.db.execute("SELECT day FROM days WHERE own IS NULL")]

    def set_own(self, day: int, lines: bytes) -> None:
        self.db.execute("UPDATE days SET own = ? WHERE day = ?", (lines, day))

    def own(self) -> list[bytes]:
        query = "SELECT own FROM days WHERE length(own) ORDER BY day"
        return [lines for (lines,) in self.db.execute(query)]

    def sums(
        self, scope: str, first: date, last: date, fine: bool
    ) -> Iterable[tuple[str, bytes, bytes]]:
        """Each date, what its sums were made from, and the sums."""
        query = f"""SELECT date, signature, {"fine" if fine else "coarse"} FROM sums
                    WHERE scope = ? AND date BETWEEN ? AND ?"""
        return self.db.execute(query, (scope, first.isoformat(), last.isoformat()))

    def drop_sums(self) -> None:
        self.db.execute("DELETE FROM sums")

    def keep_sums(self, rows: Iterable[tuple[str, str, bytes, bytes, bytes]]) -> None:
        keep_if_free(self.db, "REPLACE INTO sums VALUES (?, ?, ?, ?, ?)", rows)
