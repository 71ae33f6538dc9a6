#!/usr/bin/env python3
"""Time each route of the API, with 10,000 sessions and 20,000 entities in one project."""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median
from urllib.parse import quote

import pages
import web
from machine import Json, Machine

READS = """/health /api/teams /api/kb/layout /api/v1/sessions /api/v1/sessions?offset=9000
/api/v1/sessions/{session} /api/v1/sessions/{session}/changes /api/v1/contributors
/api/v1/search?q=return+value /api/v1/blame?path={file} /api/v1/usage?by=day,model
/api/v1/entities /api/v1/entities?q=value&offset=100&limit=50 /api/v1/entities?limit=100000
/api/v1/entities/{entity} /api/coding/insights /api/coding/observations
/api/coding/observations?q=the+file /api/coding/observations?quality=low /api/coding/digests
/api/coding/digests?limit=7 /api/coding/lsl/sessions""".split()


def measure(client: web.Client, repo: Path, runs: int) -> None:
    def row(method: str, path: str, body: Json | None = None, runs: int = runs) -> Json:
        done = [client.timed(method, path.format(**names), body) for _ in range(runs)]
        times = [1000 * seconds for seconds, _ in done]
        print(f"| `{method} {path}` | {times[0]:.0f} ms | {median(times):.0f} ms |", flush=True)
        return done[0][1]

    listed = client.timed("GET", "/api/v1/sessions")[1]["sessions"]
    session = max(listed, key=lambda session: session["edits"])
    entity = client.timed("GET", "/api/v1/entities?limit=1")[1]["data"][0]
    names = {"session": session["id"], "file": quote(session["files"][0]), "entity": entity["id"]}
    print("| Route | First | Median |\n|---|--:|--:|")
    for path in READS:
        row("GET", path)
    question = {"query": entity["description"][:200], "context": {"cwd": str(repo)}}
    row("POST", "/api/retrieve", question)
    row("POST", "/api/kb/reload")
    row("PUT", "/api/teams", {"active": []})
    names["entity"] = row("POST", "/api/v1/entities", {"description": "A fact"}, 1)["data"]["id"]
    row("PUT", "/api/v1/entities/{entity}", {"description": "A better fact"}, 1)
    row("DELETE", "/api/v1/entities/{entity}", runs=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder to keep the store in")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.keep or Path(scratch)).resolve()
        machine = Machine(work / "home")
        machine.env["BACKSTORY_EMBEDDING_MODEL"] = "off"
        os.environ.clear()
        os.environ.update(machine.env)
        repo = pages.prepare(machine, work, None)
        with web.serving(machine, repo) as client:
            measure(client, repo, options.runs)


if __name__ == "__main__":
    main()
