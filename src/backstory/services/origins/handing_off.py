"""`handoff`: a short brief from which any agent can continue anyone's session."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from backstory.attribution import turns, unfinished
from backstory.attribution.checks import results_of_checks
from backstory.attribution.code import Code
from backstory.config import redaction
from backstory.index import provenance
from backstory.index.index import Index
from backstory.learning import insights
from backstory.learning.extraction import insights_in
from backstory.model import diffs, handoff
from backstory.model import events as ev
from backstory.model.display import counted, stamp
from backstory.model.events import Event
from backstory.model.quoting import quoted
from backstory.model.redaction.sanitise import capped
from backstory.model.redaction.secret_keys import FENCE
from backstory.model.sessions import Session, one_line
from backstory.services import upkeep
from backstory.services.browsing import sessions
from backstory.services.origins.evidence import History
from backstory.services.origins.tracing import lines_in
from backstory.services.project import Project
from backstory.store import forgotten

LIMIT = 9000
"""Characters. Past about 10,000, Claude Code shows its model only the start of a text."""

# Far more than is shown, so that no secret is cut before it is redacted.
_DIFF_READ = 100_000
_MOST_FILES, _MOST_EDITS = 60, 8
_FRESH = 500
"""How many of a long session's last events are always read closely."""


class Section(Struct):
    title: str
    text: str


class Handoff(Struct):
    session: Session
    sections: list[Section]

    @property
    def brief(self) -> str:
        """The first message for the agent that takes over."""
        rows = (f"\n## {s.title}\n  " + "\n  ".join(s.text.splitlines()) for s in self.sections)
        return f"{handoff.opening(self.session.id)}\n\n{quoted(rows)}"


def prepare(
    project: Project,
    top: Path,
    prefix: str,
    is_muted: Callable[[str, str], bool] = lambda _session, _actor: False,
) -> Handoff:
    """`top` is the worktree in which the work will go on."""

    def look(index: Index) -> Handoff:
        session = sessions.find(index, prefix)
        briefing = _Briefing(History(project, index), Code(top), session, is_muted)
        return Handoff(session, briefing.sections())

    return upkeep.read(project, look)


class _Briefing:
    def __init__(
        self, history: History, code: Code, session: Session, is_muted: Callable[[str, str], bool]
    ) -> None:
        self.history, self.code, self.session, self.is_muted = history, code, session, is_muted
        self.redactor = redaction.redactor()
        # A session that was itself handed over, or forked, goes on with its parent's goal.
        self.chain = [s for s in history.lineage(session.id) if history.is_within(s, session)][::-1]
        self.said = self._heard(lambda each: history.events(each.id))
        self.done = self._heard(history.events_with_subagents)
        self.edits: dict[str, list[Event]] = {}
        for event in self.done:
            if event.kind == ev.EDIT and not re.match(r"/|(.*/)?\.\./", event.path):
                self.edits.setdefault(event.path, []).append(event)

    def _heard(self, events_of: Callable[[Session], list[Event]]) -> list[Event]:
        found = {
            event.id: event
            for each, heir in zip(self.chain, [*self.chain[1:], None], strict=True)
            for event in events_of(each)
            if not (heir and event.ts > heir.started) and not self.is_muted(each.id, event.actor)
        }
        return list(found.values())

    def sections(self) -> list[Section]:
        """Each has a bound of its own, and the diffs share what is left."""
        names = {self.history.project.id.rpartition("/")[2], self.code.top.name}
        ends = self.done[:_FRESH] + self.done[_FRESH:][-_FRESH:]
        checkout = unfinished.checkout_in(ends, self.edits.keys(), names)
        prose = [
            Section(title, _within(unfinished.relative(text, checkout), bound))
            for title, text, bound in self._prose()
            if text
        ]
        changes = {
            "Its edits that this checkout lacks": self._lacking(),
            "Uncommitted changes in this checkout": self._uncommitted(),
        }
        changes = {title: parts for title, parts in changes.items() if parts}
        room = LIMIT - 200 - len(Handoff(self.session, prose).brief)
        return prose + [
            Section(t, _fitted(parts, room // len(changes))) for t, parts in changes.items()
        ]

    def _prose(self) -> Iterator[tuple[str, str, int]]:
        session = self.session
        people = ", ".join(dict.fromkeys(event.actor for event in self.said))
        facts = f"{people} with {session.agent}, last active {stamp(session.ended)}."
        facts += f" It was on branch {session.branch}." * bool(session.branch)
        if branch := self.code.run("branch", "--show-current").text:
            facts += f" This checkout is on {self.redactor.text(branch)}."
        yield "Session", f"{facts}\nPaths are from the top of the repository.", 300
        prompts = [e.text for e in self.said if e.kind == ev.PROMPT and not turns.is_assent(e.text)]
        yield "Goal", prompts[0] if prompts else session.title, 1200
        yield "Later instructions, oldest first", _listed(prompts[1:], 6, 220), 1200
        lessons = self._lessons()
        decisions = [text for kind, text in lessons if kind != "dead-end"]
        yield "Decisions and findings", _listed(decisions, 5, 240), 900
        failures = [text for kind, text in lessons if kind == "dead-end"]
        yield "What failed", _listed([*failures, *self._failing()], 5, 300), 900
        yield (
            "What is left",
            _listed([*unfinished.open_tasks(self.said), *self._cut()], 8, 140),
            700,
        )
        answer = turns.closing_answer(self.said)
        yield "The agent's last words", answer.text if answer else "", 900
        yield "Files that it edited", ", ".join(self.edits), 400

    def _lessons(self) -> list[tuple[str, str]]:
        """Drawn now, as the session may have ended a moment ago. A person's word on one stands."""
        catalogue, gone = self.history.catalogue, forgotten.load(self.history.project.store)
        stored = []
        keys = provenance.knowledge_from(catalogue, *(each.id for each in self.chain))
        for entity in sorted(catalogue.entities(keys).values(), key=lambda e: e.updated):
            source = next(each.id for each in self.chain if each.id in entity.sources)
            if not entity.is_retired and not self.is_muted(source, entity.actor):
                stored.append(entity)
        drawn = [entity for entity in stored if entity.details.get("origin") == "rules"]
        start = self._unlearned(max((entity.created for entity in drawn), default=0))
        since = _milliseconds(self.said[start]) if start else 0
        found = {entity.text: entity.kind for entity in drawn if entity.created < since}
        for draft in insights_in(self.said[start:]):
            if not catalogue.any_overruled([insights.id_for(draft.event.id, gone)]):
                found[draft.text] = draft.kind
        found |= {entity.text: entity.kind for entity in stored}
        return [(kind, text) for text, kind in found.items()]

    def _unlearned(self, latest: int) -> int:
        """Where to start drawing. The rules have read all that came before their latest lesson."""
        for at in range(len(self.said) - _FRESH, 0, -1):
            if self.said[at].kind == ev.PROMPT and _milliseconds(self.said[at]) <= latest:
                return at
        return 0

    def _failing(self) -> Iterator[str]:
        for command, result in dict(results_of_checks(self.done)).items():
            if result.failed:
                ending = " ".join(result.text[-160:].split())
                yield f"`{one_line(command, 100)}` failed when it last ran: {ending}"

    def _cut(self) -> list[str]:
        last = next(
            (e for e in reversed(self.said) if e.kind in (ev.PROMPT, ev.ANSWER, ev.CALL)), None
        )
        is_cut = last is not None and last.kind != ev.ANSWER
        return ["The session stopped before it had answered the last instruction."] * is_cut

    def _lacking(self) -> list[str]:
        """A teammate's uncommitted work is on their machine, but their session has it."""
        lacked = {
            path: missing[-_MOST_EDITS:]
            for path, edits in list(self.edits.items())[-_MOST_FILES:]
            if (missing := unfinished.lacking(edits, lines_in(self.code, path, None)))
        }
        times = [edit.ts for missing in lacked.values() for edit, _ in missing]
        changed = self.code.changed(lacked, min(times)) if lacked else set()
        found = []
        for path, missing in lacked.items():
            # What was committed and has been changed since is not missing.
            hunks = [
                edit.text
                for edit, text in missing
                if not (path in changed and self.code.ever_had(path, text, edit.ts))
            ]
            found += ["\n".join([path, *hunks])] * bool(hunks)
        return found

    def _uncommitted(self) -> list[str]:
        """The session's files first. A file that git does not track is shown only if it is one."""
        hunks = self.code.uncommitted()
        top = self.code.top
        here = [p for p in self.edits if os.path.isfile(top / p) and not os.path.islink(top / p)]
        for path in self.code.untracked(here[-_MOST_FILES:]):
            hunks[path] = diffs.whole_file(
                "\n".join(lines_in(self.code, path, None).texts) + "\n", "+"
            )
        order = sorted(hunks, key=lambda path: path not in self.edits)
        # Only the first few can be shown. The rest are counted.
        shown = [self._redacted(path, hunks[path]) for path in order[:_MOST_FILES]]
        return shown + [""] * (len(order) - len(shown))

    def _redacted(self, path: str, hunks: str) -> str:
        """From the middle of a private key, a hunk has nothing by which to know it."""
        if re.search(FENCE, self.code.text_if_any(path, None)):
            hunks = "[Left out, because the file holds a private key.]"
        return self.redactor.text(f"{path}\n{hunks[:_DIFF_READ]}")


def _milliseconds(event: Event) -> int:
    return round(event.ts.timestamp() * 1000)


def _within(text: str, bound: int) -> str:
    """Leaves room for the indent that each line gets."""
    return capped(text, bound - min(2 * text.count("\n"), bound // 2))


def _listed(texts: list[str], most: int, length: int) -> str:
    rows = [f"- {one_line(text, length)}" for text in texts[-most:]]
    return "\n".join(
        [f"({len(texts) - most} earlier ones are left out.)"] * (len(texts) > most) + rows
    )


def _fitted(parts: list[str], room: int) -> str:
    """Whole lines from the start of each part. What a short part does not need goes to the next."""
    shown: list[str] = []
    count = min(len(parts), max(room // 400, 1))
    for number, part in enumerate(parts[:count]):
        rows, share = part.splitlines(), (room - 40) // (count - number)
        kept, size = 0, 40
        while kept < len(rows) and size + (more := len(rows[kept][:200]) + 3) <= share:
            kept, size = kept + 1, size + more
        shown += [row[:200] for row in rows[:kept]]
        shown += [f"[… {counted(len(rows) - kept, 'more line')}]"] * (kept < len(rows))
        room -= size
    return "\n".join(
        shown + [f"[… {counted(len(parts) - count, 'more file')}]"] * (count < len(parts))
    )
