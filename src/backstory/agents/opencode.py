"""OpenCode: messages and their parts, which change in place until they are finished.

A fork copies messages under new ids, and does not name its parent. So events take their ids from
what a copy keeps: times, call ids and a few bits of checksum.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Struct, field

from backstory.agents import opencode_edits, opencode_hooks, opencode_proxy, opencode_storage
from backstory.agents.base import Identity, Json, Mcp, Reader, mapping, mappings, string
from backstory.agents.opencode_records import Message, Part, Record
from backstory.model import events as ev
from backstory.model.edits import without_repeats
from backstory.model.redaction.sanitise import is_own_tool
from backstory.system import files

_UNNAMED = ("New session - ", "Child session - ")
_REJECTED = "The user rejected permission to use this specific tool call"
# What these change was written by someone else, or at another time.
_BRINGS_FILES = (
    r"\b(?:git\b[^;&|\n]*\s(?:checkout|cherry-pick|merge|pull|rebase|reset|restore|revert|stash"
    r"|switch)|gh pr checkout)(?!\S)"
)
_LAST_TAG = {"read": "</content>", "task": "</task>"}
_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "retry", "file", "agent")


class _Turn(Struct):
    prompt: Message
    root: str
    explained: set[str] = field(default_factory=set)
    """Files that an edit tool, a subagent or git changed."""
    by_shell: dict[str, tuple[str, float | None]] = field(default_factory=dict)
    """For each file, the last command that may have changed it, and when that ended."""


class _State(Struct):
    since: int = 0
    """When the turn before the last began. Nothing earlier changes any more."""


_record = msgspec.json.Decoder(Record).decode


class OpenCode(Reader):
    name = "opencode"
    label = "OpenCode"
    version = 1
    state_type = _State
    suffixes = ".db", ".json"
    program, first_message, hooks = "opencode", ("--prompt={}",), opencode_hooks.HOOKS
    use_proxy = staticmethod(opencode_proxy.set_up)
    mcp = Mcp(
        add="opencode mcp add {name} {env} -- {program} {arguments}",
        listed_in=opencode_hooks.settings_files,
    )
    companions = r"/storage/(?:message|part|project|todo|session_\w+)/|/opencode/[\w-]*auth\.json$"
    state: _State

    def __init__(self, identity: Identity, saved: bytes = b"") -> None:
        super().__init__(identity, saved)
        self.title = ""
        self.untold: list[Message] = []
        """From the model's last message on."""
        self.prompts: dict[str, Message] = {}
        self.turn: _Turn | None = None

    @staticmethod
    def folders(env: Mapping[str, str], home: Path) -> list[Path]:
        return [opencode_storage.folder(env, home)]

    @classmethod
    def find(cls, env: Mapping[str, str], home: Path) -> Iterator[tuple[str, files.Stamp]]:
        yield from files.stamped(opencode_storage.databases(env, home))
        yield from files.walk(opencode_storage.folder(env, home) / "storage/session", True)

    @classmethod
    def near(cls, session: str, _path: str, env: Mapping[str, str], home: Path) -> Iterator[Path]:
        data = opencode_storage.folder(env, home)
        yield from opencode_storage.databases(env, home)
        for file in data.glob(f"storage/session/*/{session}.json"):
            # Later sessions have smaller ids.
            yield from (other for other in file.parent.iterdir() if other.name <= file.name)

    is_archive = staticmethod(opencode_storage.is_store)
    sessions_in = staticmethod(opencode_storage.sessions)

    @staticmethod
    def records_in(archive: str, session: str, saved: bytes) -> Iterator[bytes]:
        since = msgspec.json.decode(saved or b"{}", type=_State).since
        return opencode_storage.records(archive, session, since)

    @staticmethod
    def identify(_path: Path, records: Callable[[], Iterator[Json]]) -> Identity | None:
        header = next(records(), {})
        info = mapping(header.get("info"))
        if "messages" not in header or not string(info.get("id")):
            return None
        created = mapping(info.get("time")).get("created")
        identity = Identity(info["id"], f"{created!s:0>16}", string(info.get("directory")))
        identity.document = bool(header["messages"])
        if parent := string(info.get("parentID")):
            identity.parent, identity.relation = parent, ev.SUBAGENT
        return identity

    def feed(self, record: bytes) -> None:
        row = _record(record)
        self.title = string(row.info.get("title")) or self.title
        for exported in row.messages:
            exported.info.parts = exported.parts
            self._arrived(exported.info)
        if row.message:
            row.message.id = row.id
            self._arrived(row.message)
        elif row.part and self.untold and self.untold[-1].id == row.id:
            self.untold[-1].parts.append(row.part)

    def flush(self) -> None:
        last = self.untold[0] if self.untold else None
        self._tell(abandoned=False)
        if last and last.time.completed and (last.error or last.finish != "tool-calls"):
            self._end_turn()
        if last and not self.title.startswith(_UNNAMED):
            self.say(f"{self.identity.session}/{_check(self.title)}", ev.TITLE, self.title)

    def _arrived(self, message: Message) -> None:
        if message.role == "assistant":
            self._tell(abandoned=True)
        self.untold.append(message)

    def _tell(self, abandoned: bool) -> None:
        """`abandoned`: the model has gone on, so what is unfinished will stay so."""
        messages, self.untold = self.untold, []
        for message in messages:
            if message.role == "user":
                self._user(message)
            elif message.role == "assistant":
                self._assistant(message, abandoned or bool(message.time.completed))
            else:
                self.unknown += 1
            message.parts = []

    def _key(self, message: Message, *more: object) -> str:
        # Subagents start together, and no fork copies their messages.
        session = self.identity.session if self.identity.parent else ""
        return "/".join(map(str, (session, message.time.created, *more)))

    def _at(self, milliseconds: float | None) -> None:
        if milliseconds:
            self.at(ev.moment_of(milliseconds))

    def _user(self, message: Message) -> None:
        self.prompts[message.id] = message
        self._at(message.time.created)
        texts = [
            text
            for part in message.parts
            if not (part.synthetic or part.ignored) and (text := part.text or part.prompt)
        ]
        if not texts and any(part.type == "file" for part in message.parts):
            texts = ["[Image]"]
        if not texts:
            return
        model = mapping(message.model).get("modelID")
        key, text = self._key(message, model, _check(texts[0])), "\n".join(texts).strip()
        if self.identity.parent:
            self.say(key, ev.NOTE, text, "brief")
            return
        # `opencode run` quotes an argument that has a space.
        if " " in text and text[0] == '"' == text[-1] and '"' not in text[1:-1].replace('\\"', ""):
            text = text[1:-1].replace('\\"', '"')
        self.say(key, ev.PROMPT, text)

    def _assistant(self, message: Message, finished: bool) -> None:
        if prompt := self.prompts.pop(message.parent, None):
            self.state.since = int(self.turn.prompt.time.created) if self.turn else self.state.since
            self._end_turn()
            self.turn = _Turn(prompt, string(mapping(message.path).get("root")) or self.cwd)
        self._at(message.time.created)
        for part in message.parts:
            if part.type == "tool":
                self._tool(message, part, finished)
            elif part.type not in ("text", "reasoning"):
                self.unknown += part.type not in _BOOKKEEPING
            elif (finished or part.time.end) and not (part.synthetic or part.ignored):
                self._at(part.time.start)
                key = self._key(message, part.time.start, _check(part.text))
                if part.type == "reasoning":
                    self.say(key, ev.REASONING, part.text)
                elif message.summary is True:
                    self.say(key, ev.NOTE, part.text, "summary")
                else:
                    self.say(key, ev.ANSWER, part.text)
        super().flush()
        self._note_changes(message)
        if not finished:
            return
        self._at(message.time.completed)
        key = self._key(message, message.time.completed)
        self.used(key, message.model_id, message.tokens.normalised())
        if error := mapping(message.error):
            about = "interruption" if error.get("name") == "MessageAbortedError" else "notification"
            self.say(key, ev.NOTE, string(mapping(error.get("data")).get("message")), about)

    def _tool(self, message: Message, part: Part, finished: bool) -> None:
        call, key = part.state, self._key(message, part.call_id, part.state.time.start)
        if call.status not in ("completed", "error"):
            if finished:
                self.called(key, part.tool, call.input)
            return
        args = call.input
        outcome, failed = mapping(call.metadata), call.status == "error"
        edits = [] if failed else opencode_edits.of_tool(part.tool, mapping(args), outcome)
        output = string(call.error) if failed else _own_output(part.tool, call.output, outcome)
        if edits:
            args, output = without_repeats(mapping(args), "patchText"), output.partition("\n")[0]
        if self.turn:
            paths = (path for edit in edits for path in (edit.path, edit.old_path))
            self.turn.explained |= {posixpath.normpath(posixpath.join(self.cwd, p)) for p in paths}
        self._at(call.time.start)
        self.called(key, part.tool, args)
        self._at(call.time.end)
        self.returned(key, output, failed or bool(outcome.get("exit")), edits)
        if failed and output.startswith(_REJECTED):
            self.say(key, ev.PROMPT, output.partition("following feedback: ")[2], "rejection")

    def _note_changes(self, message: Message) -> None:
        """A snapshot shows anyone's changes, so credit only those made while a command ran."""
        changed = [path for part in message.parts if part.type == "patch" for path in part.files]
        if not changed or not self.turn:
            return
        commands = [part for part in message.parts if part.tool == "bash"]
        if any(
            part.tool == "task"
            or is_own_tool(part.tool, part.state.input)
            or re.search(_BRINGS_FILES, string(mapping(part.state.input).get("command")))
            for part in message.parts
        ):
            self.turn.explained.update(changed)
        elif commands:
            key = self._key(message, commands[-1].call_id, commands[-1].state.time.start)
            self.turn.by_shell |= dict.fromkeys(changed, (key, commands[-1].state.time.end))

    def _end_turn(self) -> None:
        if not (turn := self.turn):
            return
        now = self.now
        for file in mappings(mapping(turn.prompt.summary).get("diffs")):
            name = string(file.get("file"))
            path = posixpath.join(turn.root, name)
            if path in turn.by_shell and path not in turn.explained:
                call, moment = turn.by_shell[path]
                self._at(moment)
                edit = opencode_edits.of_snapshot(path, file)
                self.edited(f"{call}/{name}", [edit], self.event(call, ev.CALL).id)
        self.now = now


def _check(text: str) -> int:
    """Too few bits to confirm a guess at the text."""
    return crc32(text.encode()) & 0xFFF


def _own_output(tool: str, output: str, outcome: Json) -> str:
    """What the tool gave, without what plugins appended, where the two can be told apart."""
    if tool == "read" and (text := string(mapping(outcome.get("display")).get("text"))):
        return text
    if tool == "bash" and (text := string(outcome.get("output"))) and output.startswith(text):
        return text
    tag = _LAST_TAG.get(tool)
    return output.rpartition(tag)[0] + tag if tag and tag in output else output
