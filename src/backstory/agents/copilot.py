"""Copilot CLI: append-only JSONL, with a session's subagents in the same file."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from operator import sub
from pathlib import Path
from typing import Annotated, Any
from zlib import crc32

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import astuple

from backstory.agents import copilot_edits, copilot_hooks, copilot_proxy
from backstory.agents.base import Identity, Json, Mcp, Reader, mapping, mappings, string
from backstory.model import events as ev
from backstory.model.edits import without_repeats
from backstory.model.events import Count, Tokens
from backstory.model.redaction.sanitise import without_blocks
from backstory.system import files

_FROM_HOOKS = r'(?:Tool "[^"\n]*" \w+\. )?Additional guidance from \w+ hooks?:'
_ADDED = ("reminder", "system_reminder", "current_datetime")
# Each has many types of record, and new ones with every release. None tells of the conversation.
_BOOKKEEPING = frozenset(
    """assistant external_tool hook human_response mcp model permission session skill subagent
    system tool tool_search""".split()
)


class _Usage(Struct, rename="camel", gc=False):
    model: str = ""
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0

    def tokens(self) -> Tokens:
        cached = self.cache_read_tokens, self.cache_write_tokens
        return Tokens.of_prompt(self.input_tokens, self.output_tokens, *cached)


class _Row(Struct, rename="camel", gc=False):
    type: str = ""
    id: str = ""
    timestamp: datetime | None = None
    agent_id: Annotated[str, Meta(pattern="^[ -~]{0,64}$")] | None = None
    # Left undecoded: most of a file is system prompts, hooks' input and copies of requests.
    data: msgspec.Raw = msgspec.Raw(b"{}")


class _State(Struct):
    cwd: str = ""
    branch: str = ""
    thought_crc: int = 0
    has_usage_records: bool = False
    totals: dict[str, Tokens] = field(default_factory=dict)
    """By model, as the last shutdown gave them."""
    output_since: int = 0


_row = msgspec.json.Decoder(_Row).decode
_data = msgspec.json.Decoder(Json).decode


class Copilot(Reader):
    name = "copilot"
    label = "Copilot CLI"
    version = 1
    state_type = _State
    program, first_message, hooks = "copilot", ("--interactive={}",), copilot_hooks.HOOKS
    use_proxy = staticmethod(copilot_proxy.set_up)
    mcp = Mcp(
        add="copilot mcp add {name} {env} -- {program} {arguments}",
        remove="copilot mcp remove {name}",
        session_variable="COPILOT_AGENT_SESSION_ID",
    )
    companions = r"/session-state/[^/]+/(?!events\.jsonl$)"
    state: _State

    def __init__(self, identity: Identity, saved: bytes = b"") -> None:
        super().__init__(identity, saved)
        self.cwd, self.branch = self.state.cwd or self.cwd, self.state.branch
        self.callers: dict[str, str] = {}
        """The subagent, if any, that made each waiting call."""

    @staticmethod
    def folders(env: Mapping[str, str], home: Path) -> list[Path]:
        return [copilot_hooks.folder(env, home) / "session-state"]

    @classmethod
    def find(cls, env: Mapping[str, str], home: Path) -> Iterator[tuple[str, files.Stamp]]:
        # A session's folder also holds whatever files it kept, so it is not walked.
        entries = sorted(map(str, cls.folders(env, home)[0].glob("*")))
        return files.stamped(e if e.endswith(".jsonl") else f"{e}/events.jsonl" for e in entries)

    @classmethod
    def near(cls, session: str, _path: str, env: Mapping[str, str], home: Path) -> Iterator[Path]:
        for folder in cls.folders(env, home):
            yield from (folder / session / "events.jsonl", folder / f"{session}.jsonl")

    @staticmethod
    def identify(path: Path, records: Callable[[], Iterator[Json]]) -> Identity | None:
        starts = (row for row in islice(records(), 5) if row.get("type") == "session.start")
        data = mapping(next(starts, {}).get("data"))
        if not string(data.get("sessionId")):
            return None
        context = mapping(data.get("context"))
        identity = Identity(data["sessionId"], string(data.get("startTime")))
        identity.cwd = string(context.get("cwd")) or _workspace(path)
        if repository := string(context.get("repository")):
            host = string(context.get("repositoryHost")) or "github.com"
            identity.origin = f"https://{host}/{repository}"
        return identity

    def feed(self, record: bytes) -> None:
        row = _row(record)
        self.at(row.timestamp)
        if not (read := _READERS.get(row.type)):
            self.unknown += row.type.partition(".")[0] not in _BOOKKEEPING
            return
        row.id = row.id or f"{self.identity.session}/{row.timestamp}"
        data, own = _data(row.data), self.events
        if row.agent_id:
            self.events = self.subagents.setdefault(row.agent_id, [])
        try:
            read(self, row, data)
        finally:
            self.events = own

    def flush(self) -> None:
        for call_id, call in self.waiting.items():
            caller = self.callers.get(call_id)
            (self.subagents.setdefault(caller, []) if caller else self.events).append(call)
        self.waiting.clear()
        self.callers.clear()

    def _moved(self, row: _Row, data: Json) -> None:
        if row.agent_id:
            return
        if row.type == "session.resume":
            self.flush()
            self.state.output_since = 0
        context = mapping(data.get("context", data))
        if cwd := string(context.get("cwd")):
            self.cwd = self.state.cwd = cwd
            self.branch = self.state.branch = string(context.get("branch"))

    def _user(self, row: _Row, data: Json) -> None:
        text = without_blocks(string(data.get("content")), *_ADDED).strip()
        source = string(data.get("source")).partition("-")[0] or "user"
        # Every other source is a skill, a hook or the program itself.
        if source not in ("user", "command", "agent", "schedule") or text.startswith("<skill-"):
            return
        if data.get("isAutopilotContinuation"):
            return
        if row.agent_id or data.get("parentToolCallId"):
            self.say(row.id, ev.NOTE, text, "brief")
        elif source in ("agent", "schedule") or text.startswith("<system_notification>"):
            self.say(row.id, ev.NOTE, text, "notification")
        else:
            self.say(row.id, ev.PROMPT, text)

    def _assistant(self, row: _Row, data: Json) -> None:
        self._thought(row.id, string(data.get("reasoningText")))
        self.say(row.id, ev.ANSWER, string(data.get("content")))
        self.state.output_since += int(data.get("outputTokens") or 0)

    def _reasoning(self, row: _Row, data: Json) -> None:
        self._thought(row.id, string(data.get("content")))

    def _thought(self, record_id: str, text: str) -> None:
        """Some versions tell it both in a message and by itself."""
        if text and (crc := crc32(text.encode())) != self.state.thought_crc:
            self.state.thought_crc = crc
            self.say(record_id, ev.REASONING, text)

    def _tool_started(self, row: _Row, data: Json) -> None:
        call_id, tool = string(data.get("toolCallId")), string(data.get("toolName"))
        if (known := self.waiting.get(call_id)) and known.args == data.get("arguments"):
            return  # The user asked for it, and now it starts.
        # Some providers number their calls from one in every session, so the id is the row's.
        self.called(row.id, tool, data.get("arguments"))
        self.waiting[call_id] = self.waiting.pop(row.id)
        self.callers[call_id] = row.agent_id or ""

    def _tool_ended(self, row: _Row, data: Json) -> None:
        call_id, result = string(data.get("toolCallId")), mapping(data.get("result"))
        output = string(result.get("content") or mapping(data.get("error")).get("message"))
        if "Additional guidance from " in output:
            output = re.split(_FROM_HOOKS, output)[0].removesuffix("\n\n")
        edits = []
        self.callers.pop(call_id, None)
        if call := self.waiting.pop(call_id, None):
            self.waiting[row.id] = call
            if data.get("success"):
                shown = string(result.get("detailedContent")) or output
                edits = copilot_edits.of_tool(
                    call.tool, call.args, shown, mappings(data.get("fileEdits"))
                )
            if edits:
                call.args = without_repeats(mapping(call.args), "input", "patch")
                output = output.strip().partition("\n")[0]
        failed = not data.get("success") or bool(
            mapping(data.get("shellExecution")).get("exitCode")
            or re.search(r"with exit code -?[1-9]\d*>\s*$", output[-40:])
        )
        self.returned(row.id, output, failed, edits)

    def _permission(self, row: _Row, data: Json) -> None:
        result = mapping(data.get("result"))
        if result.get("kind") == "denied-interactively-by-user":
            self.say(row.id, ev.PROMPT, string(result.get("feedback")), "rejection")

    def _noted(self, row: _Row, data: Json) -> None:
        if row.type == "abort":
            self.say(row.id, ev.NOTE, f"Interrupted: {string(data.get('reason'))}", "interruption")
        else:
            self.say(row.id, ev.NOTE, string(data.get("message")), "notification")

    def _completed(self, row: _Row, data: Json) -> None:
        self.say(row.id, ev.ANSWER, string(data.get("summary")))

    def _compacted(self, row: _Row, data: Json) -> None:
        self.say(row.id, ev.NOTE, string(data.get("summaryContent")), "summary")
        if self.state.has_usage_records:
            self._used(row, {"usage": data.get("compactionTokensUsed")})

    def _used(self, row: _Row, data: Json) -> None:
        usage = _usage(data)
        self.state.has_usage_records = True
        self.used(row.id, usage.model, usage.tokens())

    def _shut_down(self, row: _Row, data: Json) -> None:
        """Earlier versions give usage only here: some for this run, some for all runs so far."""
        state = self.state
        if state.has_usage_records:
            return
        totals = {name: _usage(m).tokens() for name, m in mapping(data.get("modelMetrics")).items()}
        gains = {
            name: list(map(sub, *(astuple(t.get(name, Tokens())) for t in (totals, state.totals))))
            for name in totals | state.totals
        }
        cumulative = all(min(gain) >= 0 for gain in gains.values()) and (
            sum(Tokens(*gain).output for gain in gains.values()) >= state.output_since
        )
        for name, total in totals.items():
            tokens = Tokens(*gains[name]) if cumulative else total
            self.used(f"{row.id}/{name}", name, tokens, about=ev.TOTALS)
        state.totals, state.output_since = totals or state.totals, 0


_READERS: dict[str, Callable[[Copilot, _Row, Json], None]] = {
    "session.start": Copilot._moved,
    "session.resume": Copilot._moved,
    "session.context_changed": Copilot._moved,
    "user.message": Copilot._user,
    "assistant.message": Copilot._assistant,
    "assistant.reasoning": Copilot._reasoning,
    "tool.user_requested": Copilot._tool_started,
    "tool.execution_start": Copilot._tool_started,
    "tool.execution_complete": Copilot._tool_ended,
    "permission.completed": Copilot._permission,
    "abort": Copilot._noted,
    "session.error": Copilot._noted,
    "session.task_complete": Copilot._completed,
    "session.compaction_complete": Copilot._compacted,
    "session.usage_record": Copilot._used,
    "session.shutdown": Copilot._shut_down,
}


def _usage(holder: Any) -> _Usage:
    given = mapping(mapping(holder).get("usage"))
    return msgspec.convert({name: value for name, value in given.items() if value}, _Usage)


def _workspace(path: Path) -> str:
    """Early versions recorded the directory only beside the transcript."""
    found = re.search(rb"^cwd: (/.*?)\r?$", files.read(path.with_name("workspace.yaml")), re.M)
    return found[1].decode(errors="replace") if found else ""
