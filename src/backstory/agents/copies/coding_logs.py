"""`coding`'s session logs: an hour of one person's turns, as JSON lines or as Markdown."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from backstory.agents.base import Json, mapping, mappings, string, text_of
from backstory.agents.copies.telling import Telling, agent_named, moment_in
from backstory.agents.transcripts import decoded
from backstory.model import edits
from backstory.model import events as ev
from backstory.model.retelling import Retold

VIA = "coding"
_HEADING = r"(?m)^(?:## Prompt Set \((.*?)\).*|###\s(.+?)\s\W\s(\d{4}-\d\d-\d\d[\sT]\d\d:\d\d.*))$"
_FIELD = (
    r"(?m)^\*\*(User Request|User Message|System Action|Tool|Input|Result|Output|AI Analysis"
    r"|Assistant Response|Claude Response|Type):\*\* ?"
)
_NOTHING = ("(No user message)", "(No response)")
_SHORTEST_CUT = 200


def user_hash(login: str) -> str:
    digest = sha256(f"lsl-user-hash-{login}-lsl-user-hash".encode(errors="replace")).hexdigest()
    return ("abcdefghij"[int(digest[0])] if digest[0].isdigit() else digest[0]) + digest[1:6]


class Log:
    """All the parts of one hour's log. It gives no session id, so one is made from its start."""

    def __init__(self, user: str, window: str, start: datetime) -> None:
        self.user, self.told = user, Telling(f"{VIA} {user}", start, window)
        self.agent = self.cwd = self.asked = ""
        self.set_time: datetime | None = None
        self.in_helper = False
        self.waiting: dict[str, Json] = {}

    def retold(self) -> Retold | None:
        self._flush()
        if not (events := self.told.events()):
            return None
        session = ev.id_from(VIA, self.user, int(events[0].ts.timestamp()))
        return Retold(session, agent_named(self.agent), VIA, self.cwd, events)

    def feed_markdown(self, text: str) -> None:
        head, *rest = re.split(_HEADING, text)
        self.agent = self.agent or _stated("Agent", head)
        self.told.at(moment_in(_stated("Generated", head)))
        for set_id, tool, time, body in zip(*(rest[n::4] for n in range(4)), strict=True):
            if tool is None:
                self._begin_set(set_id, _stated("Time", body))
                continue
            body = re.sub(r"(?:\n---\s*|\n<a name=.*\s*){1,4}\Z", "", body.rstrip())
            _, *pairs = re.split(_FIELD, body)
            fields: dict[str, str] = {}
            for name, value in zip(pairs[::2], pairs[1::2], strict=True):
                fields.setdefault(name, "" if value.strip() in _NOTHING else value.strip())
            self._user(fields.get("User Request") or fields.get("User Message", ""), time)
            said = fields.get("Assistant Response") or fields.get("Claude Response", "")
            self.told.say(ev.ANSWER, said)
            if "Tool" in fields:
                given, output = (_unfenced(fields.get(name, "")) for name in ("Input", "Output"))
                args = decoded(given.encode())
                failed = "Success" not in fields.get("Result", "")
                self._call(fields["Tool"], given if args is None else args, output, failed)

    def feed_entries(self, entries: Iterable[Json]) -> None:
        for entry in entries:
            data, message = mapping(entry.get("data")), mapping(entry.get("message"))
            role, content = message.get("role"), message.get("content")
            self.cwd = self.cwd or string(entry.get("cwd"))
            if entry.get("customType") == "lsl.tranche":
                self.agent = self.agent or string(data.get("agent"))
            elif entry.get("customType") == "lsl.promptSet":
                self._begin_set(string(data.get("promptSetId")), entry.get("timestamp"))
                self.in_helper = data.get("agent") == "sub-agent"
            elif role == "user":
                self._user(text_of(content), entry.get("timestamp"))
            elif role == "assistant":
                self.told.at(moment_in(entry.get("timestamp")))
                self.told.say(ev.ANSWER, text_of(content))
                for block in mappings(content):
                    self.told.say(ev.REASONING, string(block.get("thinking")))
                    if block.get("type") == "toolCall":
                        self.waiting[str(block.get("id"))] = block
            elif role == "toolResult" and (id_ := str(message.get("toolCallId"))) in self.waiting:
                call, failed = self.waiting.pop(id_), bool(message.get("isError"))
                tool = string(call.get("name"))
                self._call(tool, call.get("arguments"), text_of(content), failed)

    def _begin_set(self, id_: str, time: Any) -> None:
        """A set's id is the time of its prompt, even where it goes on in the next hour's log."""
        self._flush()
        stamp = re.fullmatch(r"ps_(\d{13})", id_)
        self.set_time = datetime.fromtimestamp(int(stamp[1]) / 1000, UTC) if stamp else None
        self.set_time, self.asked = self.set_time or moment_in(time), ""

    def _user(self, text: str, time: Any) -> None:
        """Every block repeats its prompt, and some cut it short."""
        if (start := text.strip()[:_SHORTEST_CUT]) and start != self.asked:
            self._flush()
            self.told.at(self.set_time or moment_in(time))
            self.told.user(text, "brief" if self.in_helper else "")
            self.asked, self.set_time = start, None
        self.told.at(moment_in(time))

    def _call(self, tool: str, args: Any, output: str, failed: bool) -> None:
        made, rest = edits.asked_for(tool, args)
        self.told.call(tool, args if failed else rest, output, failed, made)

    def _flush(self) -> None:
        for call in self.waiting.values():
            self.told.call(string(call.get("name")), call.get("arguments"), "", False)
        self.waiting.clear()


def _stated(name: str, text: str) -> str:
    found = re.search(rf"(?m)^\*\*{name}:\*\* *(.*)", text)
    return found[1] if found else ""


def _unfenced(text: str) -> str:
    return re.sub(r"\A```\w*\n|\n```\Z", "", text).strip("\n")
