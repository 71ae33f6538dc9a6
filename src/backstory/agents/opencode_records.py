"""The fields that we use of OpenCode's records. Times are in milliseconds."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from backstory.agents.base import Json
from backstory.model.events import Tokens

_Time = Annotated[float, Meta(ge=0, le=1e14)]
# Half of what a `Count` allows, since two are added.
_MOST_TOKENS = 2**39


class Times(Struct, frozen=True, gc=False):
    created: _Time = 0
    completed: _Time | None = None
    start: _Time | None = None
    end: _Time | None = None


class _Cache(Struct, frozen=True, gc=False):
    read: float | None = None
    write: float | None = None


class _Usage(Struct, frozen=True, gc=False):
    total: float | None = None
    input: float | None = None
    output: float | None = None
    reasoning: float | None = None
    cache: _Cache = _Cache()

    def normalised(self) -> Tokens:
        counts = self.input, self.output, self.cache.read, self.cache.write, self.reasoning
        fresh, output, read, write, reasoning = (
            int(min(max(n or 0, 0), _MOST_TOKENS)) for n in counts
        )
        # Earlier versions left reasoning inside the output, which the total gives away.
        inside = self.total == fresh + output + read + write
        return Tokens(fresh, output if inside else output + reasoning, read, write)


class _Call(Struct, frozen=True):
    status: str = ""
    input: Any = None
    output: str = ""
    error: Any = None
    metadata: Any = None
    time: Times = Times()


class Part(Struct):
    type: str = ""
    text: str = ""
    prompt: str = ""
    synthetic: bool | None = None
    ignored: bool | None = None
    time: Times = Times()
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: _Call = _Call()
    files: list[str] = field(default_factory=list)


class Message(Struct):
    id: str = ""
    role: str = ""
    parent: str = field(default="", name="parentID")
    time: Times = Times()
    model: Any = None
    model_id: str = field(default="", name="modelID")
    path: Any = None
    tokens: _Usage = _Usage()
    finish: str | None = None
    error: Any = None
    summary: Any = None
    """On a prompt, what its turn changed. On an answer, true if it is a compaction's."""
    parts: list[Part] = field(default_factory=list)


class _Exported(Struct):
    info: Message
    parts: list[Part]


class Record(Struct):
    """A session's header, with all its messages if it is an export; or one message, or one part."""

    info: Json = field(default_factory=dict)
    messages: list[_Exported] = field(default_factory=list)
    id: str = ""
    """The message's."""
    message: Message | None = None
    part: Part | None = None
