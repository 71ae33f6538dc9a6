"""Draws insights from real sessions, and prints a seeded sample with its sources for judging."""

import argparse
import json
import random
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backstory.agents import transcripts
from backstory.agents.registry import AGENTS
from backstory.learning.extraction import Draft, insights_in
from backstory.model import events as ev
from backstory.model.events import Event

Session = tuple[str, list[Event]]


def read_transcript(source: transcripts.Source) -> Session | None:
    if not (identified := transcripts.identify(source)):
        return None
    agent, identity = identified
    reader = AGENTS[agent](identity)
    if source.archive:
        records = list(transcripts.archived_records(source))
    else:
        with transcripts.opened(source.path) as file:
            records = [file.read()] if identity.document else list(file)
    for record in records:
        with suppress(*ev.UNREADABLE, TypeError, AttributeError):
            reader.feed(record)
    reader.flush()
    for event in reader.events:
        event.path = event.path.removeprefix(f"{identity.cwd}/")
    return identity.session, reader.events


def real_sessions(folder: Path) -> Iterator[Session]:
    sources = transcripts.at_paths(folder / agent for agent in AGENTS)
    return filter(None, map(read_transcript, sorted(sources, key=lambda source: source.path)))


def coding_sessions(path: Path) -> Iterator[Session]:
    for name, session in json.loads(path.read_bytes())["projects"][0]["sessions"].items():
        events = [
            Event(f"{number:016x}", ev.PROMPT if role == "user" else ev.ANSWER, ev.EPOCH, text=text)
            for number, (role, text) in enumerate(session["turns"])
        ]
        yield name, events


def half_of(session: str) -> str:
    return "held-out" if zlib.crc32(session.encode()) % 2 else "development"


def context(draft: Draft, events: list[Event], width: int) -> Iterator[tuple[str, str]]:
    at = events.index(draft.event)
    for event in [event for event in events[:at] if event.kind == ev.PROMPT][-1:]:
        yield "asked", event.text[: width // 2]
    source = draft.event.searchable_text()
    start = max(0, source.replace("**", "").find(draft.text[:30]) - width // 2)
    yield draft.event.kind, source[start : start + 2 * width]
    for event in [event for event in events[at + 1 :] if event.kind == ev.PROMPT][:2]:
        yield "later", event.text[: width // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_folder", type=Path)
    parser.add_argument("coding_sessions", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sample", type=int, default=50)
    parser.add_argument("--half", choices=["development", "held-out"])
    parser.add_argument("--context", type=int, default=400, help="characters; 0 prints none")
    args = parser.parse_args()

    sessions = [*real_sessions(args.real_folder), *coding_sessions(args.coding_sessions)]
    sessions = [session for session in sessions if args.half in (None, half_of(session[0]))]
    drawn = [(name, draft, events) for name, events in sessions for draft in insights_in(events)]
    giving = len({name for name, _, _ in drawn})
    print(f"{len(drawn)} insights from {giving} of {len(sessions)} sessions")
    print("by kind:", dict(Counter(draft.kind for _, draft, _ in drawn).most_common()))
    print("by source:", dict(Counter(draft.event.kind for _, draft, _ in drawn).most_common()))
    sample = random.Random(args.seed).sample(drawn, min(args.sample, len(drawn)))
    for number, (name, draft, events) in enumerate(sample, 1):
        print(f"\n{number}. [{draft.kind}] {name[:8]} {half_of(name)} {' '.join(draft.files)}")
        print(f"   {draft.text}")
        for label, text in context(draft, events, args.context) if args.context else ():
            print(f"     {label}: {' '.join(text.split())}")


if __name__ == "__main__":
    main()
