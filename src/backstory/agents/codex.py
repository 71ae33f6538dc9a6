"""Codex: append-only JSONL that tells each turn twice, as the model saw it and as events."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice
from operator import sub
from pathlib import Path
from typing import Any
from zlib import crc32

from msgspec import Struct, field
from msgspec.structs import astuple

from backstory.agents import codex_edits, codex_hooks, codex_proxy
from backstory.agents.base import Identity, Json, Mcp, Reader, mapping, string, text_of
from backstory.agents.codex_records import (
    Payload,
    Row,
    Totals,
    Usage,
    arguments_of,
    command_of,
    decode_bare,
    decode_row,
    unwrapped,
)
from backstory.model import events as ev
from backstory.model.edits import Edit, patched, without_patch

_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<skill>")
_NOTIFICATIONS = ("<subagent_notification>", "<turn_aborted>", "<user_action>", "<hook_prompt")
_IDE_REQUEST = "## My request for Codex:"
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_BOOKKEEPING = ("world_state", "inter_agent_communication_metadata")
_MOST_TOLD = 256
_DAY = len("rollout-2026-01-31")
# A fork replays its parent in one burst, faster than any model answers.
_REPLAY_GAP = timedelta(milliseconds=500)


class _State(Struct):
    cwd: str = ""
    branch: str = ""
    model: str = ""
    moment: datetime = ev.EPOCH
    same_moment: int = 0
    first_own_ordinal: int = 0
    inherited: bool = False
    turns_have_times: bool = False
    has_items: bool = False
    has_usage_records: bool = False
    reviewing: bool = False
    total: Usage | None = None
    told: dict[int, list[int]] = field(default_factory=dict)
    """For each text of this turn, by checksum: how often each channel has told it."""


_MODEL, _EVENT, _ITEM = range(3)


class Codex(Reader):
    name = "codex"
    label = "Codex"
    version = 1
    state_type = _State
    suffixes = ".jsonl", ".jsonl.zst"
    program, first_message, hooks = "codex", ("--", "{}"), codex_hooks.HOOKS
    use_proxy = staticmethod(codex_proxy.set_up)
    mcp = Mcp(
        add="codex mcp add {name} {env} -- {program} {arguments}",
        remove="codex mcp remove {name}",
        session_meta="sessionId",
    )
    state: _State

    def __init__(self, identity: Identity, saved: bytes = b"") -> None:
        super().__init__(identity, saved)
        self.cwd, self.branch = self.state.cwd or self.cwd, self.state.branch
        self.now = self.state.moment
        self.reported: dict[str, list[Edit]] = {}
        self.failed: set[str] = set()
        self.scripts_told_by_items: set[str] = set()

    @staticmethod
    def folders(env: Mapping[str, str], home: Path) -> list[Path]:
        root = codex_hooks.folder(env, home)
        return [root / "sessions", root / "archived_sessions"]

    @classmethod
    def near(cls, session: str, _path: str, env: Mapping[str, str], home: Path) -> Iterator[Path]:
        """A subagent's file is like any other, so take all from the session's first day on."""
        current, archived = cls.folders(env, home)
        found, own = list(archived.glob("rollout-*")), f"-{session}.jsonl"
        first = next((file.name for file in found if own in file.name), "")
        for day in sorted(current.glob("*/*/*/"), reverse=True):
            if f"rollout-{'-'.join(day.parts[-3:])}" < first[:_DAY]:
                break
            found += (names := list(day.glob("*")))
            first = next((file.name for file in names if own in file.name), first)
        return (file for file in found if first and file.name >= first[:_DAY])

    @staticmethod
    def identify(path: Path, records: Callable[[], Iterator[Json]]) -> Identity | None:
        for row in islice(records(), 5):
            if row.get("type") == "session_meta":
                meta = mapping(row.get("payload"))
            elif "instructions" in row and "timestamp" in row:  # The first, unwrapped format.
                meta = row | {"cwd": _cwd_in_context(records)}
            else:
                continue
            if not string(meta.get("id")):
                return None
            subagent = mapping(meta.get("source")).get("subagent")
            spawn = mapping(mapping(subagent).get("thread_spawn"))
            parent = meta.get("parent_thread_id") or spawn.get("parent_thread_id")
            forked = string(meta.get("forked_from_id"))
            return Identity(
                meta["id"],
                string(meta.get("timestamp")),
                string(meta.get("cwd")),
                origin=string(mapping(meta.get("git")).get("repository_url")),
                parent=string(parent) or forked or None,
                relation=ev.SUBAGENT if subagent or parent else ev.FORK if forked else None,
            )
        return None

    def feed(self, record: bytes) -> None:
        row, state = decode_row(record), self.state
        payload, kind = row.payload, row.type
        self.at(row.timestamp)
        if state.inherited and not state.turns_have_times and self.now - state.moment > _REPLAY_GAP:
            state.inherited = False
        state.same_moment = state.same_moment + 1 if self.now == state.moment else 0
        state.moment = self.now
        if payload is None:
            payload = decode_bare(record)
            kind = "bare" if row.type else "session_meta" if payload.id else "world_state"
        if kind == "session_meta":
            self._header(payload)
        elif kind == "turn_context" or payload.type == "task_started":
            self._turn(payload)
        elif payload.type == "token_count":
            self._count(payload.info or Totals(), self._is_own(row))
        elif not self._is_own(row):
            return
        elif kind in ("response_item", "bare"):
            self._model_item(payload, kind == "bare")
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "token_usage_record":
            state.has_usage_records = True
            tokens = (payload.usage or Usage()).tokens()
            self.used(payload.response_id or self._place(), payload.model or state.model, tokens)
        elif kind == "compacted":
            self.say(self._place(), ev.NOTE, string(payload.message), "summary")
        elif kind not in _BOOKKEEPING:
            self.unknown += 1

    def _is_own(self, row: Row) -> bool:
        if self.state.first_own_ordinal and row.ordinal is not None:
            return row.ordinal >= self.state.first_own_ordinal
        return not self.state.inherited

    def _place(self) -> str:
        """Stands in for the id that most records lack."""
        state = self.state
        return (
            f"{self.identity.session}/{round(state.moment.timestamp() * 1000)}.{state.same_moment}"
        )

    def _scoped(self, call_id: str | None) -> str:
        return f"{self.identity.session}/{call_id}" if call_id else self._place()

    def _header(self, meta: Payload) -> None:
        state = self.state
        if meta.id != self.identity.session:
            state.inherited = True
            return
        self.branch = state.branch = string(mapping(meta.git).get("branch"))
        state.first_own_ordinal = meta.subagent_history_start_ordinal or 0
        state.has_items = meta.history_mode == "paginated"

    def _turn(self, turn: Payload) -> None:
        state = self.state
        self.cwd = state.cwd = turn.cwd or self.cwd
        state.model = turn.model or state.model
        if turn.type == "task_started":
            self.flush()
            state.told.clear()
        # A replay gets new timestamps, but a version 7 turn id still shows when the turn began.
        began, born = _uuid7_time(turn.turn_id or ""), _uuid7_time(self.identity.session)
        if began and born and (self.identity.parent or state.inherited):
            state.turns_have_times, state.inherited = True, began < born

    def _count(self, info: Totals, own: bool) -> None:
        state, total = self.state, info.total_token_usage
        if total is None or total == state.total:
            return
        before, state.total = state.total, total
        if not own or state.has_usage_records:
            return
        growth = list(map(sub, astuple(total), astuple(before or Usage())))
        # A fork starts from its parent's total, and early versions restarted from zero.
        if min(growth) < 0 or (before is None and self.identity.parent):
            usage = info.last_token_usage or total
        else:
            usage = Usage(*growth)
        self.used(self._place(), state.model, usage.tokens())

    def _tell(self, channel: int, kind: str, text: str, about: str = "", part: int = 0) -> None:
        """Record a text, unless another channel already has."""
        told = self.state.told
        counts = told.setdefault(crc32(f"{kind}{text.strip()}".encode()), [0, 0, 0])
        counts[channel] += 1
        if counts.count(counts[channel]) == 1 and counts[channel] == max(counts):
            self.say(f"{self._place()}.{part}", kind, text, about)
        if len(told) > _MOST_TOLD:
            del told[next(iter(told))]

    def _user(self, channel: int, text: str) -> None:
        if text.lstrip().startswith(_CONTEXT):
            return
        if text.startswith("# ") and _IDE_REQUEST in text:
            text = text.partition(_IDE_REQUEST)[2]
        if text.startswith(_NOTIFICATIONS):
            self._tell(channel, ev.NOTE, text, "notification")
        elif self.state.reviewing or self.identity.relation == ev.SUBAGENT:
            self._tell(channel, ev.NOTE, text, "brief")
        else:
            self._tell(channel, ev.PROMPT, text.strip())

    def _event(self, event: Payload) -> None:
        kind = event.type
        if kind == "user_message" and event.kind in (None, "plain"):
            self._user(_EVENT, string(event.message))
        elif kind == "agent_message":
            self._tell(_EVENT, ev.ANSWER, string(event.message))
        elif kind in ("agent_reasoning", "agent_reasoning_raw_content"):
            self._tell(_EVENT, ev.REASONING, string(event.text))
        elif kind == "patch_apply_end":
            self._changed(self._scoped(event.call_id), event.changes if event.success else None)
        elif kind == "item_completed":
            self._item(mapping(event.item))
        elif kind in ("entered_review_mode", "exited_review_mode"):
            self.state.reviewing = kind == "entered_review_mode"
        elif kind == "thread_name_updated":
            self.say(self._place(), ev.TITLE, string(event.thread_name))
        elif kind in ("turn_aborted", "task_complete"):
            self.state.reviewing = False

    def _item(self, item: Json) -> None:
        kind, call_id = item.get("type"), self._scoped(string(item.get("id")))
        if kind == "UserMessage":
            self._user(_ITEM, text_of(item.get("content")))
        elif kind == "AgentMessage":
            self._tell(_ITEM, ev.ANSWER, text_of(item.get("content")))
        elif kind == "Reasoning":
            self._thoughts(_ITEM, item.get("summary_text"), item.get("raw_content"))
        elif kind == "Plan":
            self._tell(_ITEM, ev.ANSWER, string(item.get("text")))
        elif kind in ("EnteredReviewMode", "ExitedReviewMode"):
            self.state.reviewing = kind == "EnteredReviewMode"
        elif kind == "FileChange":
            self._changed(
                call_id, item.get("changes") if item.get("status") == "completed" else None
            )
        elif kind == "CommandExecution":
            tool = "user_shell" if item.get("source") == "user_shell" else "exec_command"
            args = {"cmd": command_of(item.get("command"))}
            output = string(item.get("aggregated_output"))
            self._inner_call(call_id, tool, args, output, bool(item.get("exit_code")))
        elif kind == "McpToolCall":
            tool = f"mcp__{item.get('server')}__{item.get('tool')}"
            output = text_of(mapping(item.get("result")).get("content"))
            output = output or string(mapping(item.get("error")).get("message"))
            self._inner_call(
                call_id, tool, item.get("arguments"), output, item.get("status") == "failed"
            )

    def _thoughts(self, channel: int, summary: Any, content: Any) -> None:
        for number, part in enumerate([*(summary or ()), *(content or ())]):
            self._tell(channel, ev.REASONING, text_of([part]), part=number)

    def _inner_call(self, call_id: str, tool: str, args: Any, output: str, failed: bool) -> None:
        """An item either mirrors a direct call, or is the only record of one made by a script."""
        if call_id not in self.waiting:
            self.scripts_told_by_items.update(self.waiting)
            self.called(call_id, tool, args)
            self.returned(call_id, output, failed)
        elif failed:
            self.failed.add(call_id)

    def _changed(self, call_id: str, changes: Any) -> None:
        edits = codex_edits.reported(mapping(changes))
        if call_id in self.waiting:
            self.reported[call_id] = edits
            return
        if self.state.has_items:
            self.scripts_told_by_items.update(self.waiting)
        self.reported |= {
            script: [] for script, call in self.waiting.items() if call.tool == "exec"
        }
        self.edited(call_id, edits)

    def flush(self) -> None:
        unanswered = [call_id for call_id in self.waiting if call_id in self.reported]
        super().flush()
        for call_id in unanswered:
            self.edited(call_id, self.reported.pop(call_id))

    def _model_item(self, item: Payload, only_channel: bool) -> None:
        kind = item.type
        if kind in _CALLS:
            name = f"{item.namespace}.{item.name}" if item.namespace else item.name
            self.called(self._scoped(item.call_id), name or "shell", arguments_of(item))
        elif kind.endswith("_call_output"):
            self._output(self._scoped(item.call_id), item.output)
        elif kind == "reasoning":
            self._thoughts(_MODEL, item.summary, item.content)
        elif kind == "message" and item.role == "assistant":
            self._tell(_MODEL, ev.ANSWER, text_of(item.content))
        elif kind == "message" and item.role == "user" and only_channel:
            self._user(_MODEL, text_of(item.content))
        elif kind == "agent_message":
            about = "brief" if self.identity.relation == ev.SUBAGENT else "notification"
            self.say(self._place(), ev.NOTE, text_of(item.content), about)
        elif kind == "web_search_call" and item.action:
            self.called(self._place(), "web_search", item.action)
            self.events.append(self.waiting.pop(self._place()))

    def _output(self, call_id: str, raw: Any) -> None:
        output, failed = unwrapped(raw)
        call, edits = self.waiting.get(call_id), self.reported.pop(call_id, None)
        if call and call.tool == "exec" and call_id in self.scripts_told_by_items and not failed:
            del self.waiting[call_id]
            return
        args = mapping(call.args) if call else {}
        if edits is None and codex_edits.APPLIED in output:
            cwd = posixpath.join(self.cwd, string(args.get("workdir")))
            edits = patched("\n".join(ev.strings_in(args)), cwd)
        if edits is not None and not failed:
            for name, value in args.items():
                if isinstance(value, str):
                    args[name] = without_patch(value)
        self.returned(call_id, output, failed or call_id in self.failed, edits or ())


def _uuid7_time(identifier: str) -> str:
    """Hexadecimal milliseconds, which compare as text. Empty for any other kind of id."""
    return identifier[:13] if len(identifier) == 36 and identifier[14] == "7" else ""


def _cwd_in_context(records: Callable[[], Iterator[Json]]) -> str:
    text = "\n".join(text_of(row.get("content")) for row in islice(records(), 10))
    found = re.search(r"(?:<cwd>|Current working directory: )([^<\n]+)", text)
    return found[1] if found else ""
