"""Our parsers, and ways to mangle their input. For test_mangled.py and fuzz.py."""

import json
from contextlib import suppress
from datetime import date
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec

from backstory.agents import transcripts
from backstory.config.bindings import Binding, Choice
from backstory.config.places import Places
from backstory.model import cues, diffs, edits, history, sessions, writes
from backstory.model.errors import BackstoryError
from backstory.model.events import CALL, EPOCH, Event, Header
from backstory.model.knowledge import graph, graph_file
from backstory.model.mubit import codaph
from backstory.model.mubit import mubit_records as mubit
from backstory.model.mubit.mubit_activity import in_activity
from backstory.model.redaction.redact import Redactor
from backstory.model.usage import calls, replies
from backstory.services.capturing.reading import Reading, Rules
from backstory.system import jsonc

SAMPLES = Path(__file__).with_name("samples")
ODD = [None, True, 0, -1, 2**70, 1e308, "", " ", "\0", "\ud83d", "../..", "é" * 300, [], [[]], {}]
ODD += [[None], {"type": None}, "9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00Z", "{", "null"]


def mangled(data, rng):
    """A value of another type or size in one JSON record, or failing that a cut or a splice."""
    lines = [data] if data.startswith((b"{\n", b"[")) else data.split(b"\n")
    number = rng.randrange(len(lines))
    line = lines[number]
    start, end = sorted(rng.randint(0, len(line)) for _ in range(2))
    lines[number] = line[:start] + rng.choice([b"", b"\xff", b"\r", b'"', line[end:]]) + line[end:]
    with suppress(ValueError, RecursionError):
        if rng.random() < 0.85:
            lines[number] = json.dumps(_changed(json.loads(line), rng)).encode()
    return b"\n".join(lines)


def _changed(value, rng):
    if isinstance(value, str) and value.startswith("{") and rng.random() < 0.8:
        return json.dumps(_changed(json.loads(value), rng))
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(ODD)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = _changed(value[key], rng)
    return value


def _records(data):
    for line in data.split(b"\n"):
        with suppress(ValueError, RecursionError):
            yield json.loads(line)


def graph_round_trip(data):
    parsed = graph_file.parse(data, None)[0]
    written = graph_file.dump(parsed)
    assert graph_file.dump(graph_file.parse(written, None)[0]) == written
    assert graph.merge(parsed, parsed) == parsed
    list(graph.live_entities(parsed))


def codaph_events(data):
    found = filter(None, map(codaph.envelope, _records(data)))
    assert all(told.events for told in codaph.sessions_in(found))


def mubit_activity(data):
    for record in _records(data):
        if found := in_activity(record):
            assert isinstance(mubit.searchable(found[1])[1], str)
            mubit.names(found[1])


def settings_edit(data):
    try:
        before = jsonc.loads(data)
    except (ValueError, RecursionError):
        return
    if isinstance(before, dict):
        assert jsonc.loads(jsonc.updated(data, before | {"added": 1})) == before | {"added": 1}


def redaction(data):
    once = Redactor(()).text(data.decode(errors="replace"))
    assert Redactor(()).text(once) == once


def tool_input(data):
    text = data.decode(errors="replace")
    writes.writes_of(Event("0" * 16, CALL, EPOCH, tool="Bash", args={"command": text}))
    edits.patched(text, "/shop")
    for _, hunks in diffs.files_in(text):
        assert diffs.line_counts(diffs.undone(hunks)) == diffs.line_counts(hunks)[::-1]


def question(data):
    cues.cues_in(data.decode(errors="replace"), date(2026, 3, 31), ["alice"]).rest()


def transcript(data):
    """Whatever a reader makes of it can be stored, and read back the same."""
    with NamedTemporaryFile(suffix=".jsonl", buffering=0) as file:
        file.write(data)
        source = transcripts.Source(file.name, len(data), 0)
        if not (found := transcripts.identify(source)):
            return
        source.agent, identity = found
        places = Places(Binding("", "/shop", "/shop/.git", Choice("shop", ""), Choice("a", "")))
        reading = Reading(source, identity, places, Rules("alice", (), 1000, True), True, None)
        events = [event for batch in reading.batches() for _, some in batch for event in some]
    lines = b"\n" + msgspec.json.Encoder().encode_lines(events)
    assert [event.id for event, _ in history.events_in(lines)] == [event.id for event in events]
    history_file(lines)


def history_file(data):
    events = [event for event, _ in history.events_in(data)]
    header, tally = Header(1, "shop", "s1", "claude", "0" * 32), sessions.Tally()
    tally.add(events)
    msgspec.msgpack.encode(sessions.summarise([(header, tally)]))
    list(calls.in_events(header, events))
    for event in events:
        event.searchable_text().encode()
        writes.writes_of(event)


def _short_lines(data):
    """The long ones are system prompts, in which a change would show nothing."""
    return b"".join(line for line in data.splitlines(True) if len(line) < 2500)[:30_000]


def _sample(pattern):
    return [path.read_bytes() for path in sorted(SAMPLES.glob(pattern))]


PARSERS = {
    transcript: [_short_lines(data) for data in _sample("*/*/home/**/*.jsonl")],
    history_file: _sample("format-1/history/**/*.jsonl"),
    graph_round_trip: _sample("switching/**/knowledge-graph/*"),
    codaph_events: _sample("switching/**/segment-*"),
    mubit_activity: [
        json.dumps(request["body"]).encode() for request in _records(*_sample("codaph-requests*"))
    ],
    settings_edit: [b'// Mine\n{"a": [1, 2e+21], /* b */ "hooks": {"Stop": []}\n}\n'],
    redaction: [
        b'url=postgres://u:hunter2pw@db/x\n"password": "x9$kk2Lq"\nAuthorization: Bearer 1a2b'
    ],
    tool_input: [
        b"cd a && cat > b.py <<'EOF'\nx = 1\nEOF\nsed -i 's/a/b/g' c.py; echo hi >> d",
        b"*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-x\n+y\n*** End Patch",
        b"diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1,2 +1 @@\n-a\n b\n",
    ],
    question: [
        b"what did alice do since 29 February 2024, last week or 3 months ago, in 2025-12-31"
    ],
    replies.measure: [
        b'{"id": "m", "model": "x", "usage": {"input_tokens": 1, "output_tokens": 2}}',
        b'data: {"type": "response.completed", "response": {"usage": {"input_tokens": 1}}}\n\n',
    ],
}


def parse(parser, data):
    """Bad input may be refused, but only with an error of ours."""
    with suppress(BackstoryError):
        parser(data)
