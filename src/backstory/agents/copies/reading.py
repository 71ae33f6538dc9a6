"""From the files that changed to the sessions that they tell."""

import io
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from backstory.agents import transcripts
from backstory.agents.base import Json
from backstory.agents.copies import coding_logs, layout, specstory
from backstory.agents.copies.layout import Copy
from backstory.agents.copies.telling import moment_in
from backstory.model.display import counted
from backstory.model.mubit import codaph
from backstory.model.retelling import Retold

MAX_FILE = 256 * 2**20
EMPTY = "holds no conversation"
_IDS = rb'"(?:session|thread)Id": ?"([^"]+)"'


class Found(NamedTuple):
    retold: Retold
    path: str
    user_hash: str = ""
    is_from_elsewhere: bool = False
    """`coding` moved it here from another project."""


class Files:
    """Reads files, and notes what is wrong with each."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        self.unusable: set[str] = set()

    def refuse(self, copy: Copy, why: str) -> None:
        self.problems.setdefault(copy.path, why)
        self.unusable.add(copy.path)

    def data(self, copy: Copy) -> bytes:
        if copy.stamp[0] > MAX_FILE:
            self.refuse(copy, f"is over {MAX_FILE >> 20} MiB")
            return b""
        try:
            with open(copy.path, "rb") as file:
                return file.read()
        except OSError as error:
            self.refuse(copy, transcripts.cause(error))
            return b""

    def text(self, *parts: Copy) -> str:
        """A log can be cut into parts anywhere, even inside a character."""
        data = b"".join(self.data(part).removeprefix(BOM_UTF8) for part in parts)
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace").read()
        return text.replace(" \n", "\n") if "\n--- \n" in text else text  # Every line is padded.

    def records(self, copy: Copy, naming: set[str] | None = None) -> Iterator[Json]:
        """None at all if no id in the file is among `naming`. The last line may be half-written."""
        data, damaged = self.data(copy), 0
        if naming and naming.isdisjoint(map(os.fsdecode, re.findall(_IDS, data))):
            return
        for line in data.splitlines(keepends=True):
            if (record := transcripts.decoded(line)) is not None:
                yield record
            elif line.endswith(b"\n") and line.strip(transcripts.BLANK):
                damaged += 1
        if damaged and not naming:
            self.problems[copy.path] = f"skipped {counted(damaged, 'damaged line')}"

    def sessions(self, changed: Sequence[Copy], every: Sequence[Copy]) -> Iterator[Found]:
        """The fuller kinds first. A session is read whole, from unchanged files too."""
        for copy in sorted(c for c in changed if c.kind == layout.SPECSTORY):
            name = os.path.basename(copy.path)
            if retold := specstory.read(self.text(copy), name, _saved(copy)):
                yield Found(retold, copy.path)
            else:
                self.refuse(copy, EMPTY)
        yield from self._codaph([c for c in changed if c.kind == layout.CODAPH], every)
        yield from self._coding(set(changed), [c for c in every if c.kind == layout.CODING])

    def envelopes(self, copies: Iterable[Copy], ids: set[str]) -> Iterator[codaph.Envelope]:
        """Codaph's events of these sessions or threads."""
        for copy in sorted(c for c in copies if c.kind == layout.CODAPH and ids):
            for each in filter(None, map(codaph.envelope, self.records(copy, ids))):
                if each.session_id in ids or each.thread_id in ids:
                    yield each

    def _codaph(self, changed: list[Copy], every: Sequence[Copy]) -> Iterator[Found]:
        found: list[codaph.Envelope] = []
        for copy in sorted(changed):
            before = len(found)
            found += filter(None, map(codaph.envelope, self.records(copy)))
            if len(found) == before and copy.stamp[0]:
                self.refuse(copy, EMPTY)
        ids = {name for each in found for name in (each.session_id, each.thread_id) if name}
        found += self.envelopes(set(every) - set(changed), ids)
        yield from (Found(retold, changed[0].path) for retold in codaph.sessions_in(found))

    def _coding(self, changed: set[Copy], every: list[Copy]) -> Iterator[Found]:
        hours: dict[tuple[str, str, str, bool], dict[int, Copy]] = {}
        # A part can be in several folders or worktrees. The longest counts.
        for copy in sorted(every, key=lambda copy: (copy.stamp[0], copy in changed)):
            match = re.search(layout.CODING_LOG, copy.path)
            name = match.groupdict("") if match else {"window": os.path.basename(copy.path)}
            key = name["window"], name.get("user", ""), name.get("origin", "")
            part = int(name.get("part") or 0)
            hours.setdefault((*key, copy.path.endswith(".md")), {})[part] = copy
        for (window, user, origin, is_markdown), numbered in sorted(hours.items()):
            parts = [copy for _, copy in sorted(numbered.items())]
            if changed.isdisjoint(parts):
                continue
            start = moment_in(f"{window[:13]}:{window[13:15]}") or _saved(parts[0])
            log, text = coding_logs.Log(user, window, start), ""
            if is_markdown:
                log.feed_markdown(text := self.text(*parts))
            else:
                log.feed_entries(record for part in parts for record in self.records(part))
            if retold := log.retold() or specstory.read(text, "", start):
                yield Found(retold, parts[0].path, user, bool(origin))
            else:  # An hour in which nothing happened is no fault.
                self.unusable.update(part.path for part in parts)


def _saved(copy: Copy) -> datetime:
    return datetime.fromtimestamp(max(0, copy.stamp[1]) // 10**9, UTC)
