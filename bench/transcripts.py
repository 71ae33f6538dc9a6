#!/usr/bin/env python3
"""Import real transcripts one by one and compare with their labels.

transcripts.py FOLDER [AGENT...]        FOLDER holds manifest.json
"""

import json
import sys
import tempfile
from pathlib import Path

from machine import Json, Machine


def differences(folder: Path, entry: Json) -> list[str]:
    expected = entry["expected"]
    with tempfile.TemporaryDirectory() as home:
        machine = Machine(Path(home))
        repo = machine.checkout("project")
        machine.init_local(repo)
        done = machine.run(repo, "backstory", "import", folder / entry["file"], check=False)
        if done.returncode:
            return [f"import exited {done.returncode}"]
        sessions = machine.ask(repo, "sessions", "--subagents", "--limit", "0")["sessions"]
        named = [session for session in sessions if session["id"] == entry["session_id"]]
        if not named and (entry["session_id"] or len(sessions) != 1):
            return [f"session not found among {len(sessions)}"]
        session = (named or sessions)[0]
        shown = machine.run(repo, "backstory", "export", session["id"]).stdout

    found = []
    low, high = expected["human_prompts"]["min"], expected["human_prompts"]["max"]
    if not low <= session["prompts"] <= high:
        found.append(f"{session['prompts']} prompts, expected {low} to {high}")
    # By file name, since the checkout that the paths were relative to is not here. Extra names
    # are only shown: the labels leave out edits made through the shell.
    names, wanted = (
        {Path(p).name for p in paths} for paths in (session["files"], expected["files_edited"])
    )
    if wanted - names:
        found.append(f"edits missing: {sorted(wanted - names)}")
    if names - wanted:
        print(f"{entry['file']}: check these unlabelled edits: {sorted(names - wanted)}")
    if expected.get("phrase") and " ".join(expected["phrase"].split()) not in " ".join(
        shown.split()
    ):
        found.append("a prompt's text is missing from the export")
    for kind in ("input", "output", "cache_read", "cache_write"):
        label = (expected.get("tokens") or {}).get(f"{kind}_tokens")
        counted = (session["tokens"] or {}).get(kind)
        if label is not None and (counted or 0) != label:
            found.append(f"{counted} {kind} tokens, expected {label}")
    return found


def check(folder: Path, agents: list[str]) -> tuple[int, int]:
    entries = [
        entry | session
        for entry in json.loads((folder / "manifest.json").read_text())["files"]
        if entry["role"] == "transcript" and (not agents or entry["agent"] in agents)
        for session in entry.get("sessions", [{}])  # a database holds several
    ]
    right = 0
    for entry in entries:
        found = differences(folder, entry)
        right += not found
        if found:
            print(f"{entry['file']}: {'; '.join(found)}")
    return right, len(entries)


if __name__ == "__main__":
    right, total = check(Path(sys.argv[1]).resolve(), sys.argv[2:])
    print(f"{right} of {total} transcripts read right")
    sys.exit(0 if 0 < total == right else 1)
