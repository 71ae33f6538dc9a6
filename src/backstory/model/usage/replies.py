"""Reading usage from the replies of the Anthropic, OpenAI and Gemini APIs."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from backstory.model.events import UNREADABLE, Count, Tokens

_MOST_BYTES = 64 * 2**20


class Measured(Struct):
    response: str = ""
    model: str = ""
    tokens: Tokens | None = None
    long_cache: int = 0


class _Details(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None


class _Usage(Struct):
    """Messages, Responses and Chat Completions. Only Anthropic's input leaves out the cache."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _Details | None = None
    input_tokens_details: _Details | None = None
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: _Details | None = None
    total_tokens: Count | None = None

    def tokens(self) -> Tokens:
        output = self.output_tokens or self.completion_tokens or 0
        if self.prompt_tokens is None and self.input_tokens_details is None:
            cached = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
            return Tokens(self.input_tokens or 0, output, *cached)
        details = self.prompt_tokens_details or self.input_tokens_details or _Details()
        cached = details.cached_tokens or 0, details.cache_write_tokens or 0
        prompt = self.prompt_tokens or self.input_tokens or 0
        # A server that leaves reasoning out of the completion still has it in the total.
        output = max(output, (self.total_tokens or 0) - prompt)
        return Tokens.of_prompt(prompt, output, *cached)


class _Metadata(Struct, rename="camel"):
    prompt_token_count: Count = 0
    cached_content_token_count: Count = 0
    candidates_token_count: Count = 0
    thoughts_token_count: Count = 0

    def tokens(self) -> Tokens:
        output = self.candidates_token_count + self.thoughts_token_count
        return Tokens.of_prompt(self.prompt_token_count, output, self.cached_content_token_count)


_GEMINI = {"response_id": "responseId", "version": "modelVersion", "metadata": "usageMetadata"}


class _Part(Struct, rename=_GEMINI):
    """A whole reply, or one event of a stream. Whatever is not named here is never decoded."""

    id: str | None = None
    response_id: str | None = None
    model: str | None = None
    version: str | None = None
    usage: _Usage | None = None
    metadata: _Metadata | None = None
    message: "_Part | str | None" = None
    response: "_Part | None" = None


_decode = msgspec.json.Decoder(_Part | list[_Part]).decode


class Meter:
    """Is fed a reply's bytes as they come. Of a stream, it holds only the line in progress."""

    def __init__(self) -> None:
        self._is_stream: bool | None = None
        self._held = bytearray()
        self._usage = _Usage()
        self._measured = Measured()

    def feed(self, data: bytes) -> None:
        if len(self._held) > _MOST_BYTES:
            self._held.clear()
        self._held += data
        if self._is_stream is None and data.strip():
            self._is_stream = not data.lstrip().startswith((b"{", b"["))
        if self._is_stream and b"\n" in data:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                self._take(line)

    def result(self) -> Measured:
        self._take(self._held)
        return self._measured

    def _take(self, data: bytearray) -> None:
        if self._is_stream and not data.startswith(b"data:"):
            return
        with suppress(*UNREADABLE):
            decoded = _decode(data.removeprefix(b"data:"))
            for part in decoded if isinstance(decoded, list) else [decoded]:
                inner = part.message or part.response
                self._note(inner if isinstance(inner, _Part) else part)

    def _note(self, part: _Part) -> None:
        measured = self._measured
        measured.response = measured.response or part.id or part.response_id or ""
        measured.model = part.model or part.version or measured.model
        if part.usage:
            # Anthropic's last event may give only the counts that changed.
            given = {k: v for k, v in msgspec.structs.asdict(part.usage).items() if v}
            self._usage = msgspec.structs.replace(self._usage, **given)
            kept = self._usage.cache_creation or _Details()
            measured.long_cache = kept.ephemeral_1h_input_tokens or 0
        if part.usage or part.metadata:
            tokens = (part.metadata or self._usage).tokens()
            measured.tokens = tokens if tokens.total else measured.tokens


def measure(body: bytes) -> Measured:
    meter = Meter()
    meter.feed(body)
    return meter.result()
