"""For `scaling.py`: each MCP tool, HTTP route, page and screen, in a process that is running."""

from __future__ import annotations

import json
import subprocess
from functools import partial
from urllib.parse import quote

import tui
import web
from machine import Json
from scaling_team import Stopwatch, Team, fact

TOOLS = """search query=QUESTION; search; search file=FILE; recall prompt=QUESTION
handoff session=SESSION; read_session session=SESSION; diffs session=SESSION; contributors; status
why target=FILE:20; read_session session=long; read_session session=long page=3
diffs session=long"""
ROUTES = """/health /api/teams /api/kb/layout /api/v1/sessions /api/v1/sessions?offset=50
/api/v1/sessions/SESSION /api/v1/sessions/SESSION/changes /api/v1/sessions/long?limit=100
/api/v1/sessions/long?limit=100&offset=200 /api/v1/contributors /api/v1/blame?path=FILE
/api/v1/search?q=QUESTION&keyword=true /api/v1/usage?by=model /api/v1/entities?limit=50
/api/v1/entities?q=the&limit=50 /api/v1/entities/ID /api/coding/insights /api/coding/observations
/api/coding/observations?q=the /api/coding/observations?quality=low /api/coding/digests?limit=7
/api/coding/lsl/sessions?limit=50 / /sessions /sessions/SESSION /sessions/long
/sessions/long?show=changes /knowledge /code /usage /people /teams""".split()
SCREENS = {
    "a session": "\r",
    "its full diff": "d",
    "by day": "g",
    "one person's": "f",
    "contributors": "c",
    "search": "/value",
    "ask": "mwhich value\r",
    "knowledge": "K",
    "choosing a file": "b",
    "push": "u",
    "projects": "P",
    "settings": "o",
}


def mcp(team: Team, watch: Stopwatch) -> None:
    alice, pipe = team.alice, subprocess.PIPE
    with subprocess.Popen(
        ["backstory", "mcp"], cwd=alice.repo, env=alice.env, stdin=pipe, stdout=pipe, text=True
    ) as server:

        def send(method: str, **rest: object) -> None:
            message = {"jsonrpc": "2.0", "method": method, **rest}
            print(json.dumps(message), file=server.stdin, flush=True)

        def ask(method: str, **params: object) -> None:
            send(method, id=1, params=params)
            reply = json.loads(server.stdout.readline())
            if "result" not in reply or reply["result"].get("isError"):
                raise SystemExit(f"{params} gave {reply}")

        def call(tool: str, **arguments: str) -> None:
            ask("tools/call", name=tool, arguments=arguments)

        client = {"name": "bench", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send("notifications/initialized")
        for row in TOOLS.replace("\n", "; ").split("; "):
            tool, *pairs = row.split()
            given = dict(team.filled(pair).split("=", 1) for pair in pairs)
            watch.time(row, partial(call, tool, **given), server=server.pid)
        watch.time(
            "remember", lambda: call("remember", text=fact(), kind="gotcha"), server=server.pid
        )


def http(team: Team, watch: Stopwatch) -> None:
    with web.serving(team.alice, team.alice.repo) as client:

        def row(method: str, path: str, body: Json | None = None) -> None:
            address = quote(team.filled(path.replace("QUESTION", words)), "/?&=")
            name, request = f"{method} {path}", partial(client.timed, method, address, body)
            watch.time(name, lambda: request()[0], server=client.pid)

        def add() -> None:
            added = client.timed("POST", "/api/v1/entities", {"description": fact()})[1]
            ids.append(added["data"]["id"])

        def change(method: str, body: Json | None = None) -> None:
            def request() -> None:
                client.timed(method, f"/api/v1/entities/{ids.pop()}", body)

            watch.time(f"{method} /api/v1/entities/ID", request, add, client.pid)

        words, ids = " ".join(filter(str.isalpha, team.names["QUESTION"].split())), []
        for path in ROUTES:
            row("GET", path)
        row("POST", "/api/retrieve", {"query": words, "context": {"cwd": str(team.alice.repo)}})
        row("PUT", "/api/teams", {"active": []})
        row("POST", "/api/teams/sync")
        row("POST", "/api/kb/reload")
        watch.time("POST /api/v1/entities", add, server=client.pid)
        change("PUT", {"description": "Something else holds now."})
        change("DELETE")
        listing = partial(client.timed, "GET", "/api/v1/entities?limit=50")
        watch.time("GET /api/v1/entities, after a change", listing, add, client.pid)


def terminal(team: Team, watch: Stopwatch) -> None:
    """At 200x50. Each screen is opened once, so its code is still to be loaded."""
    alice = team.alice
    title = alice.report("sessions", "--limit", "1")["sessions"][0]["title"][:12].encode()
    screen = tui.Terminal(alice, alice.repo, (200, 50), "backstory")

    def press(keys: str) -> float:
        """Until it neither draws nor works."""
        seconds, waited = screen.press(keys)[0], 0.0
        while (more := screen.press(""))[1] > 0.04 or more[0]:
            waited += tui.QUIET + more[0]
        return seconds + waited

    def row(name: str, keys: str, first: str = "") -> None:
        if watch.wants(name):
            prepare = partial(press, first)
            watch.time(name, partial(press, keys), prepare, screen.process.pid, once=True)
            screen.press(keys if keys == "g" else tui.ESCAPE)

    try:
        shown = screen.until(title)
        if watch.wants("the first screen"):
            watch.figures["tui: the first screen"] = shown[watch.on_cpu]
        for name, keys in SCREENS.items():
            row(name, keys)
        row("the long session", "\r", first=tui.END)
        row("a search hit", "\r", first="/value")
    finally:
        screen.close()
