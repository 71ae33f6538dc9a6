"""The fields that we use of Codex's records, and its ways of wrapping a call and its output."""

import re
import shlex
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from backstory.agents.base import mapping, string, text_of
from backstory.model import events as ev
from backstory.model.edits import BEGIN
from backstory.model.events import Count, Tokens

_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.M)


class Usage(Struct, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0

    def tokens(self) -> Tokens:
        cached = self.cached_input_tokens, self.cache_write_input_tokens
        return Tokens.of_prompt(self.input_tokens, self.output_tokens, *cached)


class Totals(Struct, gc=False):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None


class Payload(Struct, gc=False):
    """The fields that we use, of every kind of payload."""

    type: str = ""
    id: str | None = None
    call_id: str | None = None
    turn_id: str | None = None
    response_id: str | None = None
    role: str | None = None
    name: str | None = None
    namespace: str | None = None
    cwd: str | None = None
    model: str | None = None
    history_mode: str | None = None
    subagent_history_start_ordinal: int | None = None
    success: bool | None = None
    info: Totals | None = None
    usage: Usage | None = None
    kind: Any = None
    git: Any = None
    message: Any = None
    text: Any = None
    content: Any = None
    summary: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    changes: Any = None
    item: Any = None
    thread_name: Any = None


class Row(Struct, gc=False):
    type: str = ""
    timestamp: datetime | None = None
    ordinal: int | None = None
    payload: Payload | None = None


decode_row = msgspec.json.Decoder(Row).decode
decode_bare = msgspec.json.Decoder(Payload).decode


def command_of(words: Any) -> str:
    if not isinstance(words, list):
        return string(words)
    return string(words[2]) if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)


def arguments_of(item: Payload) -> Any:
    args = item.action or {"input": item.input}
    if isinstance(item.arguments, str):
        try:
            args = msgspec.json.decode(item.arguments)
        except ev.UNREADABLE:  # The model wrote it, so it need not be JSON.
            args = {"input": item.arguments}
    if isinstance(args, dict) and isinstance(words := args.get("command"), list):
        patch = len(words) == 2 and BEGIN in words[1]
        args["command"] = "\n".join(words) if patch else command_of(words)
    return args


def unwrapped(raw: Any) -> tuple[str, bool]:
    """A tool's output, and whether it failed."""
    output = text_of(mapping(raw).get("content", raw))
    if output.startswith('{"output":'):
        try:
            wrapper = msgspec.json.decode(output)
        except ev.UNREADABLE:
            return output, False
        if "metadata" in wrapper:
            return string(wrapper["output"]), bool(mapping(wrapper["metadata"]).get("exit_code"))
    code = _EXIT_CODE.search(output, 0, 2000)
    failed = output.startswith(("Script failed", "apply_patch verification failed"))
    return output, failed or bool(code and code[1] != "0")
