"""Claude Code: append-only JSONL, a row for each content block."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from backstory.agents import claude_edits, claude_hooks, claude_proxy
from backstory.agents.base import Identity, Json, Mcp, Reader, mapping, string, text_of
from backstory.model import events as ev
from backstory.model import user_text
from backstory.model.edits import without_repeats
from backstory.model.events import Count, Tokens
from backstory.model.redaction.sanitise import without_blocks

SIDE_CALLS = "model-calls"
_REJECTED = "The user doesn't want to proceed"
_REASON = re.compile(
    r"(?:the user said|reason for the rejection):\s*(.+?)(?:\n\nNote: The u.*)?$", re.S
)
_BOOKKEEPING = frozenset(
    """agent-name agent-setting api-request api-request-blob api-request-route api-request-shape
    atis-latch call-started cost-state file-history-delta file-history-snapshot last-prompt mode
    permission-mode pr-link queue-operation summary system tools-used""".split()
)


class _Caches(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class _Usage(Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _Caches | None = None

    def long_cache(self) -> int:
        return (self.cache_creation and self.cache_creation.ephemeral_1h_input_tokens) or 0

    def tokens(self) -> Tokens:
        return Tokens(
            self.input_tokens or 0,
            self.output_tokens or 0,
            self.cache_read_input_tokens or 0,
            self.cache_creation_input_tokens or 0,
        )


class _Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[_Block] | None = None
    usage: _Usage | None = None


class _Attachment(Struct, rename="camel", gc=False):
    type: str = ""
    prompt: Any = None
    command_mode: Any = None
    origin: Any = None
    is_meta: Any = None
    sent: Any = None
    came: Any = None


class _Row(Struct, rename="camel", gc=False):
    type: str = ""
    uuid: str = ""
    timestamp: datetime | None = None
    cwd: str | None = None
    git_branch: str | None = None
    message: _Message | str | None = None
    attachment: _Attachment | None = None
    # Left undecoded: for most tools it is a second copy of the result.
    tool_use_result: msgspec.Raw = msgspec.Raw(b"null")
    data: msgspec.Raw = msgspec.Raw(b"null")
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    origin: Any = None
    forked_from: Any = None
    request_session_id: str | None = None
    ai_title: str = ""
    custom_title: str = ""


class _Progress(Struct, rename="camel", gc=False):
    type: str = ""
    agent_id: str = ""
    message: msgspec.Raw = msgspec.Raw(b"{}")


class _File(Struct, gc=False):
    content: str | None = None


class _Read(Struct, gc=False):
    file: _File | None = None


class _State(Struct):
    last_row: str = ""
    last_time: datetime = ev.EPOCH
    title_crc: int = 0
    named_by_person: bool = False
    side_model: str = ""


_row = msgspec.json.Decoder(_Row).decode
_progress = msgspec.json.Decoder(_Progress | None).decode
_read = msgspec.json.Decoder(_Read | str | list[Any] | None).decode


class Claude(Reader):
    name = "claude"
    label = "Claude Code"
    version = 2
    state_type = _State
    suffixes = ".jsonl", ".jsonl.record"
    program, first_message, hooks = "claude", ("--", "{}"), claude_hooks.HOOKS
    use_proxy = staticmethod(claude_proxy.set_up)
    mcp = Mcp(
        add="claude mcp add --scope user {name} {env} -- {program} {arguments}",
        remove="claude mcp remove --scope user {name}",
        session_variable="CLAUDE_CODE_SESSION_ID",
    )
    companions = r"\.meta\.json$"
    state: _State
    last_usage: tuple[str, _Usage] | None = None

    @staticmethod
    def folders(env: Mapping[str, str], home: Path) -> list[Path]:
        if moved := env.get("CLAUDE_CONFIG_DIR"):
            return [Path(moved, "projects")]
        return [home / ".claude/projects", home / ".config/claude/projects"]

    @classmethod
    def near(cls, session: str, path: str, env: Mapping[str, str], home: Path) -> Iterator[Path]:
        for folder in cls.folders(env, home):
            told = folder / Path(path).parent.name / f"{session}.jsonl"
            for file in [told] if told.is_file() else folder.glob(f"*/{session}.jsonl"):
                yield file
                yield from (file.parent / session).rglob("*")
                yield from file.parent.glob("agent-*.jsonl")  # Where subagents used to go.

    @staticmethod
    def identify(path: Path, records: Callable[[], Iterator[Json]]) -> Identity | None:
        def messages() -> Iterator[Json]:
            return (row for row in records() if string(row.get("sessionId")) and "uuid" in row)

        head = list(islice(messages(), 1))
        if not head:
            return None
        first = head[0]
        identity = Identity(first["sessionId"], string(first.get("timestamp")))
        identity.cwd = string(first.get("cwd")) or next(
            (row["cwd"] for row in messages() if string(row.get("cwd"))), ""
        )
        agent_id = string(first.get("agentId")) if first.get("isSidechain") else ""
        if agent_id == SIDE_CALLS:
            identity.holds_copies = True
        elif agent_id:
            identity.session, identity.parent = agent_id, identity.session
            identity.relation = ev.SUBAGENT
        else:
            identity.folder = str(path.parent)
            if identity.session != path.stem:
                # A resumed session can open with rows that still carry the earlier one's id.
                for row in messages():
                    identity.session = row["sessionId"]
            answer = next((row for row in messages() if row.get("type") == "assistant"), {})
            source = string(mapping(first.get("forkedFrom")).get("sessionId"))
            source = source or string(answer.get("requestSessionId")) or first["sessionId"]
            if source != identity.session:
                identity.parent, identity.relation, identity.holds_copies = source, ev.FORK, True
        return identity

    def feed(self, record: bytes) -> None:
        self._take(_row(record))

    def _take(self, row: _Row) -> None:
        self.at(row.timestamp)
        self.cwd = row.cwd or self.cwd
        self.branch = row.git_branch or self.branch
        record_id = row.uuid or f"{self.identity.session}\0{row.timestamp}"
        if row.uuid:
            self.state.last_row, self.state.last_time = row.uuid, self.now
        message = row.message
        if row.type == "assistant" and isinstance(message, _Message):
            self._assistant(record_id, message)
        elif row.type == "user" and isinstance(message, _Message):
            self._user(record_id, row, message)
        elif row.attachment:
            self._attachment(record_id, row, row.attachment)
        elif row.ai_title or row.custom_title:
            self._title(row)
        elif row.type == "progress":
            self._relayed(_progress(row.data))
        elif row.type not in _BOOKKEEPING:
            self.unknown += 1
        if self.identity.relation == ev.FORK:
            owner = row.request_session_id or string(mapping(row.forked_from).get("sessionId"))
            if owner and owner != self.identity.session:
                # Only some copied rows are marked, but the copy is the start of the file.
                self.copies.append((owner, [e for e in self.events if e.kind != ev.TITLE]))
                self.events = []

    @cached_property
    def _helpers(self) -> dict[str, "Claude | None"]:
        """A reader for each subagent, or None for one whose own file, the fuller, is there."""
        return {}

    def _relayed(self, progress: _Progress | None) -> None:
        """Some versions repeat a subagent's rows here, under the ids of its own file."""
        if not (progress and progress.type == "agent_progress" and (agent := progress.agent_id)):
            return
        if self.identity.relation:  # A fork's may be copies, and so another session's subagents.
            return
        if agent not in self._helpers:
            folders = (
                self.identity.folder,
                f"{self.identity.folder}/{self.identity.session}/subagents",
            )
            has_file = any(os.path.exists(f"{each}/agent-{agent}.jsonl") for each in folders)
            self._helpers[agent] = None if has_file else Claude(Identity(agent))
        if helper := self._helpers[agent]:
            row = _row(progress.message)
            row.cwd, row.git_branch, row.is_sidechain = self.cwd, self.branch, True
            helper.at(self.now)
            helper._take(row)
            self.subagents.setdefault(agent, []).extend(helper.events)
            helper.events = []

    def _assistant(self, record_id: str, message: _Message) -> None:
        # Claude Code itself writes "<synthetic>" messages, for API errors and the like.
        kind, about = (
            (ev.NOTE, "notification") if message.model == "<synthetic>" else (ev.ANSWER, "")
        )
        blocks = message.content or ()
        if isinstance(blocks, str):
            blocks = [_Block("text", blocks)]
        for number, block in enumerate(blocks):
            if block.type == "tool_use":
                self.called(block.id, block.name, block.input)
            elif block.type == "text":
                self.say(f"{record_id}\0{number}", kind, block.text, about)
            elif block.type == "thinking":
                self.say(f"{record_id}\0{number}", ev.REASONING, block.thinking)
        usage = message.id or record_id, message.usage or _Usage()
        if usage != self.last_usage:
            self.last_usage = usage
            self.used(usage[0], message.model or "", usage[1].tokens(), usage[1].long_cache())

    def _user(self, record_id: str, row: _Row, message: _Message) -> None:
        if isinstance(message.content, str):
            self._user_text(record_id, row, message.content)
            return
        texts = []
        for block in message.content or ():
            if block.type == "tool_result":
                self._result(row, block)
            elif block.type == "text":
                texts.append(block.text)
            elif block.type == "image" and len(message.content or ()) == 1:
                texts.append("[Image]")
        if texts:
            self._user_text(record_id, row, "\n".join(texts))

    def _user_text(self, record_id: str, row: _Row, text: str) -> None:
        text = user_text.unwrapped(text)
        if row.is_meta or not text:
            return
        if text.startswith("<bash-input>"):
            self.called(record_id, "user_shell", {"command": user_text.tag(text, "bash-input")})
            return
        if text.startswith(("<bash-stdout>", "<bash-stderr>")):
            self._shell_output(record_id, text)
            return
        about = user_text.about(text)
        if row.is_compact_summary:
            about = "summary"
        elif row.is_sidechain:
            about = about or "brief"
        elif mapping(row.origin).get("kind", "human") != "human":
            about = about or "notification"
        else:
            text = user_text.as_typed(text)
        if not about and row.type == "user":
            self.flush()
        self.say(record_id, ev.NOTE if about else ev.PROMPT, text, about)

    def _shell_output(self, record_id: str, text: str) -> None:
        typed = [key for key, call in self.waiting.items() if call.tool == "user_shell"]
        if typed:
            self.waiting[record_id] = self.waiting.pop(typed[-1])
        output = "\n".join(
            filter(None, (user_text.tag(text, "bash-stdout"), user_text.tag(text, "bash-stderr")))
        )
        self.returned(record_id, output)

    def _result(self, row: _Row, block: _Block) -> None:
        output = text_of(block.content)
        if output.rstrip().endswith("</system-reminder>"):
            output = without_blocks(output, "system-reminder")
        call = self.waiting.get(block.tool_use_id)
        edits = []
        if call and call.tool in claude_edits.TOOLS and not block.is_error:
            args = mapping(call.args)
            edits.append(claude_edits.edit_of(call.tool, args, row.tool_use_result, output))
            call.args = without_repeats(args)
            output = output.partition("\n")[0]
        elif call and call.tool == "Read":
            # Of the two copies, keep the one with no line numbers: phrases then match across lines.
            read = _read(row.tool_use_result)
            output = (isinstance(read, _Read) and read.file and read.file.content) or output
        self.returned(block.tool_use_id, output, bool(block.is_error), edits)
        if block.is_error and output.startswith(_REJECTED) and (reason := _REASON.search(output)):
            self.say(block.tool_use_id, ev.PROMPT, reason[1], "rejection")

    def _attachment(self, record_id: str, row: _Row, attachment: _Attachment) -> None:
        if attachment.type == "queued_command":
            row.origin, row.is_meta = attachment.origin, bool(attachment.is_meta)
            if attachment.command_mode not in (None, "prompt"):
                row.origin = {"kind": attachment.command_mode}
            self._user_text(record_id, row, text_of(attachment.prompt))
        elif attachment.type == "model_call":
            model = string(mapping(attachment.sent).get("model"))
            self.state.side_model = model or self.state.side_model
            came = mapping(attachment.came)
            usage = msgspec.convert(came.get("usage") or {}, _Usage)
            response = string(came.get("requestId")) or record_id
            self.used(response, self.state.side_model, usage.tokens(), usage.long_cache())

    def _title(self, row: _Row) -> None:
        """Titles are repeated throughout a file, and take their id and time from the row before."""
        state, title = self.state, row.custom_title or row.ai_title
        crc = crc32(title.encode())
        if crc == state.title_crc or (state.named_by_person and not row.custom_title):
            return
        if not state.last_row:
            return
        self.now = state.last_time
        state.title_crc, state.named_by_person = crc, bool(row.custom_title)
        self.say(f"{state.last_row}\0{row.type}", ev.TITLE, title)
