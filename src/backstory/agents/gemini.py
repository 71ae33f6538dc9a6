"""Gemini CLI: one JSON document, or JSONL in which a message is written again as it changes."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct, field

from backstory.agents import gemini_hooks, gemini_proxy
from backstory.agents.base import Identity, Json, Mcp, Reader, mapping, string, text_of
from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.edits import Edit, without_repeats
from backstory.model.events import Count, Tokens
from backstory.model.redaction.sanitise import without_blocks
from backstory.system import files

_ADDED = ("hook_context", "session_context", "loaded_context")
_CONTEXT = (
    "System: Please continue",
    "This is the Gemini CLI. We are setting up the context",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
)
_FILES_ATTACHED = "--- Content from referenced files ---"
_OLD_RESULT = re.compile(r"\[Function Response: ([^\]\n]*)\]")
_LOCAL_COMMAND = re.compile(r"/[a-z-]+(?: [a-z-]+){0,2}")
_FINISHED = ("success", "error", "cancelled")


class _Usage(Struct, gc=False):
    input: Count = 0
    output: Count = 0
    cached: Count = 0
    thoughts: Count = 0


class _Call(Struct, rename="camel"):
    id: str = ""
    name: str = ""
    args: Any = None
    status: str = ""
    result: Any = None
    result_display: Any = None


class _Row(Struct, rename="camel"):
    """A message, a header, an update to the header, or a whole document."""

    id: str = ""
    type: str = ""
    timestamp: datetime | None = None
    content: Any = None
    display_content: Any = None
    thoughts: list[Json] | None = None
    tool_calls: list[_Call] | None = None
    tokens: _Usage | None = None
    model: str | None = None
    summary: Any = None
    messages: list[msgspec.Raw] | None = None
    update: "_Row | None" = field(default=None, name="$set")


class _State(Struct):
    after_summary: bool = False


_row = msgspec.json.Decoder(_Row).decode


class Gemini(Reader):
    name = "gemini"
    label = "Gemini CLI"
    version = 1
    state_type = _State
    suffixes = ".json", ".jsonl"
    program, first_message, hooks = "gemini", ("--prompt-interactive={}",), gemini_hooks.HOOKS
    use_proxy = staticmethod(gemini_proxy.set_up)
    mcp = Mcp(
        add="gemini mcp add --scope user {name} {program} {env} -- {arguments}",
        remove="gemini mcp remove --scope user {name}",
    )
    companions = r"/logs\.json$"
    state: _State

    @staticmethod
    def folders(env: Mapping[str, str], home: Path) -> list[Path]:
        return sorted(gemini_hooks.folder(env, home).glob("tmp/*/chats"))

    @classmethod
    def near(cls, session: str, path: str, env: Mapping[str, str], home: Path) -> Iterator[Path]:
        folders = cls.folders(env, home)
        for chats in [folder for folder in folders if folder == Path(path).parent] or folders:
            yield from chats.glob(f"session-*-{session[:8]}.json*")
            yield from (chats / session).rglob("*")

    @staticmethod
    def identify(path: Path, records: Callable[[], Iterator[Json]]) -> Identity | None:
        header = next((row for row in islice(records(), 5) if "projectHash" in row), {})
        if not string(header.get("sessionId")):
            return None
        identity = Identity(header["sessionId"], string(header.get("startTime")))
        identity.document = "messages" in header
        identity.cwd_sha256 = string(header["projectHash"])
        identity.cwd = _recorded_root(path) or _root_by_hash(identity.cwd_sha256, records())
        if header.get("kind") == "subagent":
            identity.relation = ev.SUBAGENT
            identity.parent = path.parent.name if path.parent.parent.name == "chats" else None
        return identity

    def feed(self, record: bytes) -> None:
        # `$patch` and `$rewindTo` are left unapplied: what they remove still happened.
        row = _row(record)
        self.at(row.timestamp)
        header = row.update or row
        for message in header.messages or ():
            self.feed(bytes(message))
        record_id = f"{self.identity.session}/{row.id or row.timestamp}"
        if row.type == "user":
            self._user(record_id, row)
        elif row.type == "gemini":
            self._model(record_id, row)
        elif row.type in ("info", "error", "warning"):
            self.say(record_id, ev.NOTE, text_of(row.content), "notification")
        elif row.type:
            self.unknown += 1
        elif self.identity.relation is None and self.now != ev.EPOCH:
            self.say(self.identity.session, ev.TITLE, string(header.summary))

    def _user(self, record_id: str, row: _Row) -> None:
        typed = text_of(row.display_content)
        text = without_blocks(typed or text_of(row.content), *_ADDED)
        text = text.partition(_FILES_ATTACHED)[0].strip()
        if not text or text.startswith(_CONTEXT):
            return
        self.state.after_summary = "<state_snapshot>" in text and text.startswith("<")
        if old_result := _OLD_RESULT.match(text):
            self.called(record_id, old_result[1], None)
            self.returned(record_id, text[old_result.end() :])
        elif self.state.after_summary:
            self.say(record_id, ev.NOTE, text, "summary")
        elif self.identity.relation == ev.SUBAGENT:
            self.say(record_id, ev.NOTE, text, "brief")
        elif text.startswith("I ran the following shell command:"):
            command, _, output = text.partition("This produced the following result:")
            self.called(record_id, "user_shell", {"command": command.partition("\n")[2].strip()})
            self.returned(record_id, output.strip())
        elif not typed and _LOCAL_COMMAND.fullmatch(text):
            self.say(record_id, ev.NOTE, text, "command")
        else:
            self.flush()
            self.say(record_id, ev.PROMPT, text)

    def _model(self, record_id: str, row: _Row) -> None:
        canned = self.state.after_summary and not row.tokens
        self.state.after_summary = False
        if canned:
            return
        for number, thought in enumerate(row.thoughts or ()):
            text = ": ".join(filter(None, (thought.get("subject"), thought.get("description"))))
            self.say(f"{record_id}/{number}", ev.REASONING, text)
        content = row.content
        if isinstance(content, list):
            content = [part for part in content if not mapping(part).get("thought")]
        self.say(record_id, ev.ANSWER, text_of(content))
        if usage := row.tokens:
            tokens = Tokens.of_prompt(usage.input, usage.output + usage.thoughts, usage.cached)
            self.used(record_id, row.model or "", tokens)
        for number, call in enumerate(row.tool_calls or ()):
            self._call(
                f"{self.identity.session}/{call.id}" if call.id else f"{record_id}/{number}", call
            )

    def _call(self, call_id: str, call: _Call) -> None:
        args, shown = call.args, mapping(call.result_display)
        edits = _edits(call.name, mapping(args), shown) if call.status == "success" else []
        if edits:
            args = without_repeats(mapping(args))
        self.called(call_id, call.name, args)
        if call.status not in _FINISHED:
            return
        parts = call.result if isinstance(call.result, list) else [call.result]
        replies = [mapping(mapping(part).get("functionResponse")).get("response") for part in parts]
        output = "\n".join(filter(None, [*ev.strings_in(replies), text_of(parts)]))
        output = without_blocks(output or string(call.result_display), "hook_context")
        failed = call.status != "success" or bool(re.search(r"^Exit Code: [1-9]", output, re.M))
        self.returned(call_id, output.partition("\n")[0] if edits else output, failed, edits)


def _edits(tool: str, args: Json, shown: Json) -> list[Edit]:
    path = string(shown.get("filePath") or args.get("file_path"))
    if not path:
        return []
    if "fileDiff" in shown:
        created = shown.get("isNewFile", not shown.get("originalContent"))
        return [Edit(path, "add" if created else "update", diffs.hunks_of(shown["fileDiff"]))]
    if tool == "write_file":
        return [Edit(path, "update", diffs.whole_file(string(args.get("content")), "+"))]
    if tool == "replace":
        old, new = string(args.get("old_string")), string(args.get("new_string"))
        return [Edit(path, "update", diffs.replacement(old, new))]
    return []


def _recorded_root(path: Path) -> str:
    chats = next((folder for folder in path.parents[:3] if folder.name == "chats"), None)
    return os.fsdecode(files.read(chats.parent / ".project_root")).strip() if chats else ""


def _root_by_hash(wanted: str, records: Iterator[Json]) -> str:
    """Older transcripts record only a hash of their directory, but name files inside it."""
    from hashlib import sha256

    tried: set[PurePosixPath] = set()
    for row in records:
        for text in ev.strings_in(row):
            if text.startswith("/") and len(text) < 1024:
                path = PurePosixPath(text)
                for folder in {path, *path.parents} - tried:
                    tried.add(folder)
                    if sha256(str(folder).encode()).hexdigest() == wanted:
                        return str(folder)
    return ""
