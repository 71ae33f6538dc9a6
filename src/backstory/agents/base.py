"""The contract between an agent's module and the rest of the product."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from backstory.agents.hooks import FileHooks, SettingsHooks
from backstory.agents.proxying import CannotProxy, Start
from backstory.model import events as ev
from backstory.model.edits import Edit
from backstory.model.events import Event, Tokens
from backstory.model.redaction.sanitise import OWN_OUTPUT, is_own_tool, starts_server
from backstory.system import files

Json = dict[str, Any]
_JOB = r"(?:background with ID:|running with session ID|with shellId:) (\w+)"
_SERVER = "backstory serve"
"""Among a reader's own jobs, once the session has run it."""


class Identity(Struct):
    """Which session a transcript holds, and where it ran."""

    session: str
    started: str = ""
    cwd: str = ""
    cwd_sha256: str = ""
    """For agents that record only a hash of the directory."""
    origin: str = ""
    parent: str | None = None
    relation: str | None = None
    holds_copies: bool = False
    """It repeats another transcript's records under their own ids, so it is read after that."""
    document: bool = False
    """It is one JSON document, rewritten on each change, and not a record a line."""
    folder: str = ""
    """Where the transcript lies, for a reader that must know what lies beside it."""


class Mcp(Struct, frozen=True):
    """How the agent is told of an MCP server, and how it tells the server who is calling."""

    add: str
    """A command for the user's own settings, with {name}, {env}, {program} and {arguments}."""
    remove: str = ""
    """The command that takes the entry out again, if the agent has one."""
    listed_in: Callable[[Mapping[str, str], Path], list[Path]] | None = None
    """Failing that, the JSON files where `add` may have put it, under the key `mcp`."""
    session_variable: str = ""
    session_meta: str = ""
    """A key in a request's `_meta`."""


class _Stateless(Struct):
    pass


class Reader:
    """Turns one transcript's records into events, a record at a time.

    `state` is saved whenever the reader is `settled`, and given back to resume. It is not
    redacted, so it must hold no text from the conversation.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    version: ClassVar[int]
    """Raise it when the reader finds more than before: every transcript is then read again."""
    state_type: ClassVar[type[Struct]] = _Stateless
    mcp: ClassVar[Mcp | None] = None
    hooks: ClassVar[SettingsHooks | FileHooks | None] = None
    program: ClassVar[str] = ""
    """The command that starts it."""
    first_message: ClassVar[tuple[str, ...]] = ()
    """The arguments that give it one, as `{}`, for a session that then stays open."""
    suffixes: ClassVar[tuple[str, ...]] = (".jsonl",)
    """How the names of its transcripts end."""
    companions: ClassVar[str] = ""
    """A pattern for the paths of files that lie among its transcripts, and are none."""

    def __init__(self, identity: Identity, saved: bytes = b"") -> None:
        from hashlib import blake2b  # Slow to load, and an import with nothing new needs none.

        self._hash = blake2b
        self.identity = identity
        self.state: Any = (
            msgspec.json.decode(saved, type=self.state_type) if saved else self.state_type()
        )
        self.events: list[Event] = []
        self.waiting: dict[str, Event] = {}
        """Tool calls with no result yet, by the agent's call id."""
        self.copies: list[tuple[str, list[Event]]] = []
        """Events that the transcript repeats from another session, with that session's id."""
        self.subagents: dict[str, list[Event]] = {}
        """Events of subagents that have no transcript of their own, by their ids."""
        self.own_jobs: list[str] = []
        """Ids of our own commands that went on in the background, whose output comes later."""
        self.unknown = 0
        self.now = ev.EPOCH
        self.cwd = identity.cwd
        self.branch = ""

    @staticmethod
    def use_proxy(start: Start) -> None:
        """Send this run's model calls through the proxy."""
        raise CannotProxy("Backstory does not know how to change its address.")

    @staticmethod
    def folders(env: Mapping[str, str], home: Path) -> list[Path]:
        """Where the agent keeps transcripts."""
        raise NotImplementedError

    @classmethod
    def is_transcript(cls, path: str) -> bool:
        """Whether a file in those folders is one."""
        return path.endswith(cls.suffixes)

    @classmethod
    def find(cls, env: Mapping[str, str], home: Path) -> Iterator[tuple[str, files.Stamp]]:
        """Every file that may be a transcript or an archive."""
        for folder in cls.folders(env, home):
            yield from files.walk(folder, follow_links=True)

    @classmethod
    def near(cls, session: str, path: str, env: Mapping[str, str], home: Path, /) -> Iterator[Path]:
        """A few of those files, among them the session's and its subagents'.

        `path` is where the agent says that the transcript is. It may be empty, or wrong.
        """
        raise NotImplementedError

    @classmethod
    def unread(
        cls, _env: Mapping[str, str], _home: Path, _roots: Collection[str], /
    ) -> dict[str, Path]:
        """Where each session is that ran in `roots`, and is only in a form that is not read."""
        return {}

    @staticmethod
    def is_archive(_path: str, /) -> bool:
        """Whether a file's sessions are looked up in it, as in a database, and not read through."""
        return False

    @staticmethod
    def sessions_in(archive: str, family: str, /) -> list[tuple[str, files.Stamp]]:
        """Each session's id, with a stamp that changes when it does. Raises BadRecord.

        Given `family`, it may leave out all but that session and its subagents.
        """
        raise NotImplementedError

    @staticmethod
    def records_in(archive: str, session: str, saved: bytes) -> Iterator[bytes]:
        """A session's records, less any that the `saved` state is past. Raises BadRecord."""
        raise NotImplementedError

    @staticmethod
    def identify(path: Path, records: Callable[[], Iterator[Json]], /) -> Identity | None:
        """None if the content is not this agent's."""
        raise NotImplementedError

    def feed(self, record: bytes) -> None:
        """Raises one of `events.UNREADABLE`, TypeError or AttributeError for a damaged record."""
        raise NotImplementedError

    @property
    def settled(self) -> bool:
        return not self.waiting

    def flush(self) -> None:
        """Record the calls that never got a result."""
        self.events += self.waiting.values()
        self.waiting.clear()

    def at(self, moment: datetime | None) -> None:
        if moment is not None and moment.year in ev.YEARS:
            self.now = moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def event(self, record_id: str, kind: str) -> Event:
        digest = self._hash(f"{self.name}\0{record_id}\0{kind}".encode(), digest_size=8)
        return Event(digest.hexdigest(), kind, self.now, "", self.branch, self.cwd)

    def say(self, record_id: str, kind: str, text: str, about: str = "") -> None:
        if text and not text.isspace():
            event = self.event(record_id, kind)
            event.text, event.about = text, about
            self.events.append(event)

    def used(
        self, response: str, model: str, tokens: Tokens, long_cache: int = 0, about: str = ""
    ) -> None:
        if tokens.total:
            event = self.event(f"{response}\0{tokens.total}", ev.USAGE)
            event.response, event.model, event.tokens = response, model, tokens
            event.long_cache, event.about = long_cache, about
            self.events.append(event)

    def called(self, call_id: str, tool: str, args: Any) -> None:
        event = self.waiting[call_id] = self.event(call_id, ev.CALL)
        event.tool, event.args = tool, args

    def returned(
        self, call_id: str, output: str, failed: bool = False, edits: Iterable[Edit] = ()
    ) -> None:
        call = self.waiting.pop(call_id, None)
        result = self.event(call_id, ev.RESULT)
        result.text, result.failed = output, failed
        if call:
            result.call, result.tool = call.id, call.tool
            serving = _SERVER in self.own_jobs
            if is_own_tool(call.tool, call.args, output, serving) or self._follows_own_job(
                call.args
            ):
                ends = f"{output[:500]}\n{output[-500:]}"
                self.own_jobs = [*self.own_jobs[-20:], *re.findall(_JOB, ends)[:1]]
                if _SERVER not in self.own_jobs and (serving or starts_server(call.args)):
                    self.own_jobs.append(_SERVER)
                result.text = OWN_OUTPUT
            self.events.append(call)
        self.events.append(result)
        self.edited(call_id, edits, result.call)

    def _follows_own_job(self, args: Any) -> bool:
        values = mapping(args).values() if self.own_jobs else ()
        return any(
            job == str(v) or f"/{job}.output" in str(v) for v in values for job in self.own_jobs
        )

    def edited(self, call_id: str, edits: Iterable[Edit], call: str = "") -> None:
        for number, edit in enumerate(sorted(edits, key=lambda edit: edit.path)):
            event = self.event(f"{call_id}\0{number}", ev.EDIT)
            event.path, event.change, event.old_path = edit.path, edit.change, edit.old_path
            event.text, event.call = edit.hunks, call
            self.events.append(event)


def text_of(content: Any) -> str:
    """The text of a message that is a string or a list of parts. Images have none."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        return ""
    parts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(part for part in parts if part and isinstance(part, str))


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    return [mapping(item) for item in value] if isinstance(value, list) else []
