"""Made-up events, as items for a hub."""

from datetime import UTC, datetime, timedelta
from itertools import product

import msgspec
import numpy as np

from backstory.model import events as ev
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit import mubit_wire as wire

WRITER = "5f0c" * 8
START = datetime(2026, 3, 2, 10, tzinfo=UTC)

# One turn of an agent's: each event's kind, and its usual number of words.
TURN = [
    (ev.PROMPT, 30),
    (ev.REASONING, 50),
    *[(ev.CALL, 10), (ev.RESULT, 60), (ev.USAGE, 0)] * 4,
    (ev.EDIT, 50),
    (ev.ANSWER, 70),
]


def item_of(project: str, session: str, event: ev.Event, name: str, **header: str) -> wire.Item:
    """As our client would send it, with an id made from `name`."""
    event.id = ev.id_from(name)
    path = f"history/2026/03/{session}.{WRITER}.0001.jsonl"
    head = ev.Header(ev.FORMAT, project, session, "claude", WRITER, **header)
    return ours.item(*ours.of_line(path, head, event, msgspec.json.encode(event)))


class Prose:
    """Made-up words, as unevenly common as a language's are once its stop words are gone."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        syllables = [a + b for a, b in product("bdfgklmnprtvz", "aiou")]
        vocabulary = np.array(["".join(word) for word in product(syllables, repeat=3)], object)
        weights = 1 / (np.arange(len(vocabulary)) + 20) ** 1.2
        self.words = self.random.choice(vocabulary, 2_000_000, p=weights / weights.sum()).tolist()

    def text(self, length: int) -> str:
        start = self.random.integers(len(self.words) - length)
        return " ".join(self.words[start : start + length])

    def session(self, project: str, session: str, actor: str, turns: int) -> list[wire.Item]:
        began = START + timedelta(days=200 * self.random.random())
        shapes = TURN * turns
        stretches = self.random.lognormal(-0.3, 0.8, len(shapes)).clip(max=30).tolist()
        items = []
        for n, ((kind, usual), stretch) in enumerate(zip(shapes, stretches, strict=True)):
            event = ev.Event("", kind, began + timedelta(seconds=n), actor, "main")
            text = self.text(1 + int(usual * stretch))
            if kind == ev.CALL:
                event.tool, event.args = "Bash", {"command": text}
            elif kind == ev.USAGE:
                event.model, event.tokens = "claude-sonnet-4-5", ev.Tokens(7, 310, 52_000, 900)
            else:
                event.text, event.path = text, "src/main.py" * (kind == ev.EDIT)
            items.append(item_of(project, session, event, f"{session}/{n}"))
        return items
