"""A reader for a made-up agent, Parrot, which logs a message a line."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path

import msgspec

from backstory.agents.base import Identity, Json, Reader
from backstory.model.events import ANSWER, PROMPT


class Line(msgspec.Struct):
    id: str
    at: datetime
    speaker: str = msgspec.field(name="from")
    text: str = ""


class Parrot(Reader):
    name = "parrot"
    label = "Parrot"
    version = 1

    @staticmethod
    def folders(_env: Mapping[str, str], home: Path) -> list[Path]:
        return [home / ".parrot"]

    @staticmethod
    def identify(_path: Path, records: Callable[[], Iterator[Json]]) -> Identity | None:
        first = next(records(), {})
        return Identity(first["chat"], cwd=first["dir"]) if "chat" in first else None

    def feed(self, record: bytes) -> None:
        line = msgspec.json.decode(record, type=Line)
        self.at(line.at)
        self.say(line.id, PROMPT if line.speaker == "person" else ANSWER, line.text)
