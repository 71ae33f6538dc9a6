"""Codaph's event envelope, from its mirror on disk or from Mubit, and what it means here."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Final

import msgspec
from msgspec import Struct

from backstory.model import diffs, edits, user_text
from backstory.model import events as ev
from backstory.model.edits import Edit
from backstory.model.events import Event, Tokens
from backstory.model.names import MAX_NAME, escape
from backstory.model.redaction.sanitise import OWN_OUTPUT, is_own_tool
from backstory.model.retelling import Retold

VIA: Final = "codaph"
SUMMARY: Final = "codaph.session.summary"
DIFF_PART: Final = "codaph.prompt.diff.part"
_LIVE = ("codex_exec", "codex_sdk")
_RESULT = r"(?s)\[tool_result\]([ \xa0][\w-]+)?([ \xa0]\(error\))?\n(.*)"
_FAILED = r"apply_patch verification failed|patch rejected|(?:Exit code:|exited with code) [1-9]"


class Envelope(Struct, rename="camel"):
    event_id: str
    session_id: str
    ts: datetime
    event_type: str
    source: str | None = None
    repo_id: str | None = None
    actor_id: str | None = None
    thread_id: str | None = None
    payload: Any = None

    @property
    def item(self) -> dict[str, Any]:
        return _mapping(_mapping(self.payload).get("item"))

    def text(self, name: str) -> str:
        """A string in the item, or else in the payload."""
        value = self.item.get(name, _mapping(self.payload).get(name))
        return value if isinstance(value, str) else ""


def envelope(value: Any) -> Envelope | None:
    """From decoded JSON. None if that is not one."""
    try:
        found = msgspec.convert(value, Envelope)
        found.ts = found.ts if found.ts.tzinfo else found.ts.replace(tzinfo=UTC)
        names = found.session_id, found.thread_id or found.session_id
        usable = all(0 < len(escape(name)) <= MAX_NAME for name in names)
    except ev.UNREADABLE:
        return None
    return found if usable and found.ts.year in ev.YEARS else None


def sessions_in(envelopes: Iterable[Envelope]) -> list[Retold]:
    """Give it all that is known of a session: a call, its result and its edit come apart.

    Of two copies of an envelope the longer counts. Event ids are the same on every machine.
    """
    fullest: dict[tuple[str, str], Envelope] = {}
    for each in envelopes:
        known = fullest.setdefault((each.session_id, each.event_id), each)
        if known is not each and len(str(each.payload)) > len(str(known.payload)):
            fullest[each.session_id, each.event_id] = each
    # A run that Codaph launched has an id of Codaph's, and the agent's own as its thread.
    threads = {
        each.session_id: each.thread_id
        for each in fullest.values()
        if each.source in _LIVE and each.thread_id not in (None, "", each.session_id)
    }
    by_session: dict[str, list[Envelope]] = {}
    for each in sorted(fullest.values(), key=lambda e: (e.ts, e.event_type != "prompt.submitted")):
        by_session.setdefault(threads.get(each.session_id) or each.session_id, []).append(each)
    found = (_Conversion(session, group).run() for session, group in by_session.items())
    return [retold for retold in found if retold.events]


class _Conversion:
    def __init__(self, session: str, group: list[Envelope]) -> None:
        # Whoever pushes makes the derived events, under their own name and a fixed source.
        self.own = [e for e in group if e.event_type not in (SUMMARY, DIFF_PART)]
        self.derived = [e for e in group if e.event_type in (SUMMARY, DIFF_PART)]
        source = next((e.source for e in self.own if e.source), "unknown")
        cwd = next(filter(None, (e.text("cwd") for e in self.own)), "")
        self.retold = Retold(session, source.partition("_")[0][:40], VIA, cwd)
        self.actor = next((e.actor_id for e in self.own or group if e.actor_id), "")
        self.briefs = {e.ts for e in self.own if e.text("agentId")}
        self.current, self.prompt = group[0], ""
        self.edited_by: set[str] = set()
        self.said: set[str] = set()
        self.waiting: list[Event] = []
        self.calls: list[Event] = []
        """The latest calls that were made together."""
        self.fresh: list[Event] = []
        """The edits since then."""
        self.answered = False

    def run(self) -> Retold:
        for each in self.own:
            self.current = each
            self._take(each)
        self._take_derived()
        self.retold.events.sort(key=lambda event: event.ts)
        return self.retold

    def _add(self, kind: str, number: int = 0, record: str = "", **fields: Any) -> Event:
        each = self.current
        id_ = ev.id_from(VIA, self.retold.session, record or each.event_id, number, kind)
        actor = self.actor if record else each.actor_id or self.actor
        self.retold.events.append(event := Event(id_, kind, each.ts, actor[:200], **fields))
        return event

    def _take(self, each: Envelope) -> None:
        item, text = each.item, each.text("text")
        if each.event_type == "prompt.submitted":
            text, about = user_text.in_copy(each.text("prompt") or each.text("input"))
            about = "brief" if each.ts in self.briefs else about
            if text:
                self._add(ev.NOTE if about else ev.PROMPT, text=text, about=about)
                self.prompt, self.said = each.event_id, set()
        elif each.event_type == "turn.completed":
            self._usage(_mapping(_mapping(each.payload).get("usage")))
        elif each.event_type != "item.completed":
            return
        elif result := re.fullmatch(_RESULT, text):
            self._result(result[3], bool(result[2]))
        elif item.get("type") == "reasoning":
            self._say(ev.REASONING, text)
        elif item.get("type") == "agent_message":
            said, *calls = re.split(r"(?m)^tool:([\w.:-]+)$", text)
            self._say(ev.ANSWER, said.strip())
            for number, (tool, args) in enumerate(zip(calls[::2], calls[1::2], strict=True)):
                self._call(tool, args.strip("\n"), number)
        elif item.get("type") in ("tool_call", "mcp_tool_call"):
            self._call(each.text("name") or each.text("tool"), item.get("arguments"))
        elif item.get("type") == "tool_result":
            output = "\n".join(ev.strings_in(item.get("output")))
            self._result(output, bool(re.search(_FAILED, output[:300])))
        elif item.get("type") == "command_execution":
            self._call("shell", {"command": each.text("command")})
            self._result(each.text("aggregated_output"), bool(item.get("exit_code")))
        elif item.get("type") == "file_change" and item.get("status") != "failed":
            for number, (path, change) in enumerate(_paths(item.get("changes"))):
                self._edit(path, change, number)

    def _say(self, kind: str, text: str) -> None:
        """Codaph keeps both of Codex's records of one message."""
        lines = {kind + line for line in text.split("\n") if line.strip()}
        if not lines <= self.said:
            self._add(kind, text=text)
        self.said |= lines

    def _call(self, tool: str, args: Any, number: int = 0) -> None:
        if self.answered:
            self.waiting, self.calls, self.answered = [], [], False
        if isinstance(args, str):
            # Of arguments with a `content`, Codaph keeps nothing else.
            args = _decoded(args) or {"content": args}
        self.waiting.append(call := self._add(ev.CALL, number, tool=tool[:200], args=args))
        self.calls.append(call)
        self.fresh, self.said = [], set()

    def _result(self, output: str, failed: bool) -> None:
        """Calls have lost their ids, so results are paired with them in order."""
        call = self.waiting.pop(0) if self.waiting else None
        if any(is_own_tool(each.tool, each.args, output) for each in self.calls):
            output = OWN_OUTPUT
        result = self._add(ev.RESULT, text=output, failed=failed)
        self.answered = True
        if call:
            result.call, result.tool = call.id, call.tool
        # Codaph lists a patch's files before it knows whether it applied.
        if call and failed and call in self.calls:
            self.calls.remove(call)
            for edit in (edit for edit in self.fresh if edit.call == call.id):
                self.retold.events.remove(edit)

    def _edit(self, path: str, change: str, number: int) -> None:
        again = any(_same_file(path, edit.path) for edit in self.fresh)
        if again and not any(edits.change_made_by(call.tool) for call in self.calls):
            return  # A patch's files are listed again with its result.
        event = self._add(ev.EDIT, number, path=path, change=change)
        self.fresh.append(event)
        self.edited_by.add(self.prompt)
        for call in self.calls:
            if edit := next((e for e in _edits_of(call, path) if _same_file(path, e.path)), None):
                event.text, event.call = edit.hunks, call.id
                if edits.change_made_by(call.tool):
                    call.args = {"file_path": path}
                    self.calls.remove(call)
                break

    def _usage(self, usage: dict[str, Any]) -> None:
        names = "input_tokens", "cached_input_tokens", "output_tokens"
        whole, cached, output = counts = [usage.get(name, 0) for name in names]
        if all(type(n) is int and 0 <= n < 2**40 for n in counts) and whole + output:
            self._add(ev.USAGE, tokens=Tokens.of_prompt(whole, output, cached), about=ev.TOTALS)

    def _take_derived(self) -> None:
        """They stand in for edits that did not arrive. A later snapshot is the longer."""
        snapshots: dict[tuple[str, str], dict[str, Envelope]] = {}
        for each in self.derived:
            if each.event_type == DIFF_PART:
                key = each.text("prompt_event_id") or each.ts.isoformat(), each.text("snapshot_id")
                snapshots.setdefault(key, {})[str(each.item.get("part_index")).zfill(6)] = each
        for (prompt, _), found in sorted(snapshots.items(), key=lambda s: -len(str(s[1]))):
            if prompt not in self.edited_by:
                self.edited_by.add(prompt)
                parts = [found[number].item for number in sorted(found)]
                self.current = next(iter(found.values()))
                hunks = _hunks_by_path(ev.strings_in([part.get("lines") for part in parts]))
                for number, (path, change) in enumerate(_paths(parts[0].get("files"))):
                    text = next((h for name, h in hunks.items() if _same_file(path, name)), "")
                    self._add(ev.EDIT, number, prompt, path=path, change=change, text=text)
        known = {event.path for event in self.retold.events}
        if summaries := [e for e in self.derived if e.event_type == SUMMARY]:
            self.current = summaries[-1]
            for number, (path, change) in enumerate(_paths(self.current.item.get("files"))):
                if not any(_same_file(path, other) for other in known):
                    self._add(ev.EDIT, number, SUMMARY, path=path, change=change)


def _edits_of(call: Event, path: str) -> list[Edit]:
    if edits.change_made_by(call.tool) == "add" and _mapping(call.args).keys() == {"content"}:
        return [Edit(path, "add", diffs.whole_file(f"{call.args['content']}\n", "+"))]
    return edits.asked_for(call.tool, call.args)[0] or edits.asked_for("patch", call.args)[0]


def _hunks_by_path(lines: list[str]) -> dict[str, str]:
    """Only patches. What follows `diff --git` is a command's output, and no edit."""
    found: dict[str, list[str]] = {}
    rows: list[str] = []
    shown = False
    for line in lines:
        if line.startswith(("FILE ", "diff --git ")):
            rows, shown = [], line.startswith("diff")
        elif line.startswith(("--- a/", "+++ b/")):
            rows = [] if shown else found.setdefault(line[6:], [])
        else:
            rows += [line] if rows or line.startswith("@@") else ["@@", line]
    return {path: "\n".join(rows) for path, rows in found.items()}


def _paths(changes: Any) -> Iterator[tuple[str, str]]:
    for change in map(_mapping, changes if isinstance(changes, list) else ()):
        if isinstance(path := change.get("path"), str) and path:
            yield path, change["kind"] if change.get("kind") in ("add", "delete") else "update"


def _same_file(first: str, second: str) -> bool:
    return f"/{first}".endswith(f"/{second}") or f"/{second}".endswith(f"/{first}")


def _decoded(text: str) -> dict[str, Any]:
    try:
        return _mapping(msgspec.json.decode(text))
    except ev.UNREADABLE:
        return {}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
