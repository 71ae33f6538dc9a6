#!/usr/bin/env python3
"""Import a corpus from make_corpus.py, and compare the result with its truth.json.

Checks every session's counts and tokens, the usage report, that every needle is found in its
session, and that no planted secret reached Backstory's files or git objects. Exits 0 only when all
of that holds.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import re2
import zstandard
from machine import Json, Machine

OUTPUT_CAP = 16_000  # Backstory keeps only the head and tail of a longer tool output.
CHUNK_BYTES = 1 << 22
# Backstory's names, and truth.json's.
COUNTS = {"prompts": "prompts", "tool_calls": "tool_calls", "edits": "file_edits"}
TOKENS = {
    "input": "input",
    "output": "output",
    "cache_read": "cache_read",
    "cache_write": "cache_creation",
}


@dataclass
class Findings:
    differences: list[str] = field(default_factory=list)
    excused: int = 0  # Needles that the cap on tool output cut out.


def repositories(corpus: Path) -> list[Path]:
    return sorted((corpus / "repos").iterdir())


def state_paths(corpus: Path) -> list[Path]:
    """Everything that Backstory stores for this corpus."""
    patterns = ("home/.backstory", "repos/*/.backstory", "repos/*/.git/backstory*")
    return [path for pattern in patterns for path in sorted(corpus.glob(pattern))]


def check(corpus: Path) -> list[str]:
    """Import the corpus, and return how the result differs from the truth."""
    return audit(corpus).differences


def audit(corpus: Path) -> Findings:
    corpus = corpus.resolve()
    truth = json.loads((corpus / "truth.json").read_text())
    machine, repos, findings = Machine(corpus / "home"), repositories(corpus), Findings()
    for repo in repos:
        machine.init_local(repo)
    machine.run(repos[0], "backstory", "import", "--all")
    for repo in repos:
        sessions = {row["session"]: row for row in truth["sessions"] if row["repo"] == repo.name}
        findings.differences += session_differences(machine, repo, sessions)
        findings.differences += usage_differences(machine, repo, truth)
        needles = [needle for needle in truth["needles"] if needle["repo"] == repo.name]
        for needle in unfound(machine, repo, needles):
            if was_capped(machine, repo, needle, sessions[needle["session"]]):
                findings.excused += 1
            else:
                findings.differences.append(
                    "{session}: search did not find the {kind} needle {word}".format_map(needle)
                )
    findings.differences += leaks(machine, corpus, truth["secrets"])
    return findings


def session_differences(machine: Machine, repo: Path, sessions: dict[str, Json]) -> Iterator[str]:
    unseen = dict(sessions)
    for row in machine.ask(repo, "sessions", "--subagents", "--limit", "0")["sessions"]:
        true = unseen.pop(row["id"], None)
        if true is None:
            yield f"{row['id']}: listed in {repo.name} twice, or does not belong there"
            continue
        tokens = row.get("tokens") or {}
        for name, got, expected in (
            ("agent", row.get("agent"), true["agent"]),
            *((ours, row.get(ours), true[key]) for ours, key in COUNTS.items()),
            *(
                (f"{ours} tokens", tokens.get(ours), true["tokens"][key])
                for ours, key in TOKENS.items()
            ),
        ):
            if got != expected:
                yield f"{row['id']}: {name} is {got!r}, expected {expected!r}"
        # The truth counts each turn's last answer; Backstory counts every block of text.
        answers = row.get("answers")
        if not isinstance(answers, int) or answers < true["answers"]:
            yield f"{row['id']}: answers is {answers!r}, expected at least {true['answers']}"
    for session in unseen:
        yield f"{session}: missing from {repo.name}"


def usage_differences(machine: Machine, repo: Path, truth: Json) -> Iterator[str]:
    rows = {row["agent"]: row for row in machine.ask(repo, "usage", "--by", "agent")["rows"]}
    for agent, true in truth["repos"][repo.name].items():
        for ours, key in TOKENS.items():
            got, expected = rows.get(agent, {}).get(ours, 0), true["tokens"][key]
            if got != expected:
                yield f"{repo.name}: usage gives {agent} {got} {ours} tokens, expected {expected}"


def unfound(machine: Machine, repo: Path, needles: list[Json]) -> Iterator[Json]:
    answers = machine.ask_each(repo, [needle["word"] for needle in needles], "search", "--keyword")
    for needle, answer in zip(needles, answers, strict=True):
        if all(hit["session"] != needle["session"] for hit in answer["hits"]):
            yield needle


def was_capped(machine: Machine, repo: Path, needle: Json, session: Json) -> bool:
    """Whether the needle sat in an output over the cap, and so was never stored."""
    word = needle["word"]
    if needle["kind"] != "tool_output" or not any(
        word in output and len(output) > OUTPUT_CAP
        for output in tool_outputs(machine.home / session["path"])
    ):
        return False
    command = ("backstory", "export", needle["session"], "--format", "jsonl")
    export = machine.run(repo, *command, check=False)
    return export.returncode == 0 and word not in export.stdout


def tool_outputs(transcript: Path) -> Iterator[str]:
    with transcript.open("rb") as lines:
        for line in lines:
            match json.loads(line):
                case {"payload": {"type": "function_call_output", "output": output}}:
                    yield output
                case {"message": {"content": [{"type": "tool_result", "content": output}]}}:
                    yield output


def leaks(machine: Machine, corpus: Path, secrets: list[Json]) -> Iterator[str]:
    if not secrets:
        return
    planted = {secret["value"].encode(): secret for secret in secrets}
    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, 1 << 28
    pattern = re2.compile(b"|".join(map(re2.escape, planted)), options)
    overlap = max(map(len, planted))
    for path, stream in stored_bytes(machine, corpus):
        found: set[bytes] = set()
        window = b""
        while chunk := stream.read(CHUNK_BYTES):
            window = window[-overlap:] + chunk
            found.update(pattern.findall(window))
        for value in sorted(found):
            secret = "{session}: the {type} in a {kind}".format_map(planted[value])
            yield f"{secret} reached {path.relative_to(corpus)}"


def stored_bytes(machine: Machine, corpus: Path) -> Iterator[tuple[Path, IO[bytes]]]:
    """Open each stored file, unpacking zstd, and the objects of each git repository among them."""
    for root in state_paths(corpus):
        for path in (root, *sorted(root.rglob("*"))):
            if path.is_file():
                with path.open("rb") as file:
                    if file.peek().startswith(zstandard.FRAME_HEADER):
                        unpacker = zstandard.ZstdDecompressor()
                        yield path, unpacker.stream_reader(file, read_across_frames=True)
                    else:
                        yield path, file
            elif (path / "HEAD").is_file() and (path / "objects").is_dir():
                command = ["git", f"--git-dir={path}", "cat-file", "--batch-all-objects", "--batch"]
                with subprocess.Popen(command, env=machine.env, stdout=subprocess.PIPE) as git:
                    assert git.stdout
                    yield path, git.stdout
                if git.returncode:
                    raise SystemExit(f"git could not read the objects in {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder that make_corpus.py wrote")
    corpus = parser.parse_args().corpus
    if not (corpus / "truth.json").is_file():
        parser.error(f"{corpus} has no truth.json; make a corpus with make_corpus.py")
    findings = audit(corpus)
    for difference in findings.differences:
        print(difference)
    print(
        f"Differences: {len(findings.differences)}. "
        f"Needles excused by the cap on tool output: {findings.excused}."
    )
    sys.exit(1 if findings.differences else 0)


if __name__ == "__main__":
    main()
