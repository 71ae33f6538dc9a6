"""Cursor's agent transcripts: a message a line, with no ids, results, usage or directory."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path, PurePosixPath
from zlib import crc32

import msgspec
from msgspec import Struct

from backstory.agents.base import Identity, Json, Reader, mapping, mappings, string, text_of
from backstory.model import edits, user_text
from backstory.model import events as ev
from backstory.model.redaction.sanitise import without_blocks
from backstory.system import files

_FOLDER = "agent-transcripts"
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_STAMP = (
    r"<timestamp>\w+, (\w{3})\w* (\d+), (\d{4}),? (\d+):(\d\d)\s*([AP]M)?"
    r" \(UTC(?:([+-])(\d+)(?::(\d\d))?)?\)"
)
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_ADDED = """user_info git_status rules agent_skills attached_files image_files
    system_reminder open_and_recently_viewed_files additional_data agent_transcripts""".split()
_NOTES = {"<system_notification>": "notification", "[Previous conversation summary]": "summary"}


class _State(Struct):
    time: datetime | None = None
    turn: str = ""
    turns: int = 0
    steps: int = 0


class Cursor(Reader):
    name = "cursor"
    label = "Cursor"
    version = 1
    state_type = _State
    state: _State

    @staticmethod
    def folders(env: Mapping[str, str], home: Path) -> list[Path]:
        tops = dict.fromkeys(
            [home / ".cursor", Path(env.get("CURSOR_CONFIG_DIR") or home / ".cursor")]
        )
        return [
            found for top in tops if top.is_dir() for found in top.glob(f"projects/*/{_FOLDER}")
        ]

    @classmethod
    def near(cls, session: str, _path: str, env: Mapping[str, str], home: Path) -> Iterator[Path]:
        for folder in cls.folders(env, home):
            yield folder / f"{session}.jsonl"
            yield from (folder / session).rglob("*.jsonl")

    @classmethod
    def unread(cls, env: Mapping[str, str], home: Path, roots: Collection[str]) -> dict[str, Path]:
        from backstory.agents import cursor_editor

        slugs = set(map(_slug, roots))
        folders = [
            folder for folder in cls.folders(env, home) if _slug(folder.parent.name) in slugs
        ]
        places = {id_: path for path, id_ in cursor_editor.chats(env, home, roots)}
        places |= {path.stem: folder for folder in folders for path in folder.rglob("*.txt")}
        read = {path.stem for folder in folders for path in folder.rglob("*.jsonl")}
        return {id_: place for id_, place in places.items() if id_ not in read}

    @staticmethod
    def identify(path: Path, records: Callable[[], Iterator[Json]]) -> Identity | None:
        first = next((row for row in islice(records(), 5) if "role" in row), {})
        if "content" not in mapping(first.get("message")) or "sessionId" in first:
            return None
        identity = Identity(path.stem)
        if path.parent.name == "subagents":
            identity.parent, identity.relation = path.parent.parent.name, ev.SUBAGENT
        elif _FOLDER not in path.parts and not re.fullmatch(_UUID, path.stem):
            # A file that was renamed: the next one may have the same name.
            identity.session += f"-{crc32(msgspec.json.encode(first)) & 0xFFFF:04x}"
        made = [path, path.parent] if path.parent.name == path.stem else [path]
        identity.started = datetime.fromtimestamp(min(map(os.path.getmtime, made)), UTC).isoformat()
        if top := next((p.parent for p in path.parents if p.name == _FOLDER), None):
            identity.cwd = _directory(top, identity.parent or identity.session, records)
        return identity

    def feed(self, record: bytes) -> None:
        row, state = msgspec.json.decode(record, type=Json), self.state
        content = mapping(row.get("message")).get("content")
        self.now = state.time or datetime.fromisoformat(self.identity.started)
        if row.get("role") == "user":
            self._user(text_of(content))
        elif row.get("role") == "assistant":
            for block in mappings(content) or [{"text": content}]:
                self._block(block)
        elif row.get("type") != "turn_ended":
            self.unknown += 1
        state.time = self.now

    def _next_id(self) -> str:
        """By place. A turn's time is part of it, since going back rewrites the file's end."""
        self.state.steps += 1
        self.now += timedelta(microseconds=1)
        return f"{self.identity.session}\0{self.state.turn}\0{self.state.steps}"

    def _user(self, text: str) -> None:
        state, stamp = self.state, _stamp(text)
        text = without_blocks(text, "timestamp").strip()
        if not text.startswith(tuple(_NOTES)):  # Cursor adds a query of its own to those.
            text = user_text.tag(text, "user_query") or without_blocks(text, *_ADDED).strip()
        if not text:
            return
        state.turns += 1
        state.turn, state.steps = f"{state.turns} {stamp} {_wording(text)}", 0
        if stamp and (state.turns == 1 or stamp > self.now):
            self.at(stamp)
        about = next((about for start, about in _NOTES.items() if text.startswith(start)), "")
        about = about or ("brief" if self.identity.relation == ev.SUBAGENT else "")
        self.say(self._next_id(), ev.NOTE if about else ev.PROMPT, text, about)

    def _block(self, block: Json) -> None:
        id_ = self._next_id()
        if block.get("type") == "tool_use":
            # With no result to say otherwise, an edit is taken to have been made.
            made, args = edits.asked_for(tool := string(block.get("name")), block.get("input"))
            id_ += _wording(tool + "".join(ev.strings_in(block.get("input"))))
            self.called(id_, tool, args)
            self.flush()
            self.edited(id_, made, self.events[-1].id)
        else:
            thought = string(block.get("thinking"))
            self.say(id_ + _wording(thought), ev.REASONING, thought)
            # Cursor writes this in place of the model's reasoning.
            text = re.sub(r"(?m)^\[REDACTED\]$\n*", "", string(block.get("text")))
            self.say(id_ + _wording(text), ev.ANSWER, text.strip())


def _wording(text: str) -> str:
    """Sixteen bits tell a second try from the first in its place, and give none of it away."""
    return format(crc32("".join(text.split()).encode(errors="replace")) & 0xFFFF, "04x")


def _stamp(text: str) -> datetime | None:
    if not (found := re.search(_STAMP, text.partition("<user_query>")[0])):
        return None
    month, day, year, hour, minute, half, sign, hours, minutes = found.groups("")
    hour_of_day = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
    try:
        local = datetime(
            int(year), _MONTHS.index(month) // 3 + 1, int(day), hour_of_day, int(minute)
        )
    except ValueError:
        return None
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    return local.replace(tzinfo=UTC) + (offset if sign == "-" else -offset)


def _slug(path: str) -> str:
    return re.sub("[^a-z0-9]+", "-", path.lower()).strip("-")


def _directory(project: Path, session: str, records: Callable[[], Iterator[Json]]) -> str:
    """The folder's name is the directory's, with all punctuation as dashes, and perhaps cut."""
    for note in project.parent.parent.glob(f"chats/*/{session}/meta.json"):
        with suppress(*ev.UNREADABLE):
            if cwd := string(msgspec.json.decode(files.read(note), type=Json).get("cwd")):
                return cwd
    slug = _slug(project.name)
    for row in islice(records(), 200):
        for block in mappings(mapping(row.get("message")).get("content")):
            for value in ev.strings_in(block.get("input")):
                if len(value) < 1024 and re.match(r"/|[A-Za-z]:[\\/]", value):
                    path = PurePosixPath(value.replace("\\", "/"))
                    for folder in (*reversed(path.parents), path):
                        if _slug(str(folder)) == slug:
                            return str(folder)
    found = set(map(os.path.realpath, _folders_called(slug, "/")))
    return found.pop() if len(found) == 1 else ""


def _folders_called(slug: str, top: str) -> Iterator[str]:
    with suppress(OSError):
        for entry in list(os.scandir(top)):
            if (name := _slug(entry.name)) == slug and entry.is_dir():
                yield entry.path
            elif name and slug.startswith(f"{name}-"):
                yield from _folders_called(slug[len(name) + 1 :], entry.path)
