"""Mangled input is read or refused, and breaks nothing. More of it: `pytest --seeds 3,4,5`."""

import random
import re

import pytest
from mangling import PARSERS, SAMPLES, mangled, parse

TRANSCRIPTS = [
    *SAMPLES.glob("*/basic/home/**/*.jsonl"),
    *SAMPLES.glob("switching/coding/**/*.jsonl"),
    *SAMPLES.glob("switching/**/*.md"),
    SAMPLES / "opencode/full/export.json",
]


@pytest.mark.parametrize("parser", PARSERS)
def test_parser(parser, seed):
    rng = random.Random(seed)
    for _ in range(200):
        data = rng.choice(PARSERS[parser])
        for _ in range(rng.randint(1, 3)):
            data = mangled(data, rng)
        parse(parser, data)


def test_transcripts_from_import_to_export(alice, seed):
    rng, folder = random.Random(seed), alice.home / "mangled"
    alice.chat("sound").prompt("still here")
    alice.init()
    for number, sample in enumerate(sorted(TRANSCRIPTS) * 12):
        # Ids of its own, or it would count as a copy of the last.
        data = re.sub(
            rb"(?<=\b[0-9a-f]{8}-)[0-9a-f]{4}|(?<=msg_)|(?<=ses_)",
            b"%04x" % number,
            sample.read_bytes(),
        )
        for _ in range(rng.randint(3, 25)):
            data = mangled(data, rng)
        (folder / str(number)).mkdir(parents=True)
        (folder / str(number) / sample.name).write_bytes(data)
    alice.run("import", folder, code=None)
    sessions = alice.sessions()
    assert len(sessions) > 30
    for command in ("sessions", "usage", "brief", "contributors", "digest --since 1970-01-02"):
        alice.run(*command.split())
    for session in rng.sample(sorted(filter(str.isprintable, sessions)), 5):
        for command in ("export", "diff", "handoff"):
            alice.run(command, "--", session)
    assert alice.found("still here", "--keyword")[0] == "sound"
    assert alice.ask("doctor")["ok"]
