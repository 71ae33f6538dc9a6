"""agentsview, the transcript importer that Backstory's speed is compared with."""

import json
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machine import Json, Machine
from timing import Timed, cpu_seconds, timed

VERSION = "0.46.1"
PORT = 18080  # Always free: the network namespace is the benchmark's own.
START_SECONDS = 600


def find(command: str) -> Path:
    found = shutil.which(command)
    if found is None:
        raise SystemExit(
            f"Cannot find {command}. Run `pip install agentsview=={VERSION}` in a virtual "
            "environment, then put it on PATH or pass --agentsview."
        )
    return Path(found).resolve()


def bare_binary(entry: Path) -> Path:
    """The Go binary that PyPI's entry point starts."""
    return next(entry.parent.parent.glob("lib/python*/*-packages/agentsview/bin/agentsview"), entry)


class Agentsview:
    name = "agentsview"

    def __init__(self, home: Path, binary: Path) -> None:
        self.binary = binary
        self.machine = Machine(home)
        self.machine.env["AGENTSVIEW_TELEMETRY_ENABLED"] = "0"
        self.machine.env["AGENTSVIEW_DISABLE_UPDATE_CHECK"] = "1"
        # Otherwise a command that finds no server leaves one running in the background.
        self.machine.env["AGENTSVIEW_NO_DAEMON"] = "1"
        said = self.machine.run(home, binary, "--version").stdout
        if f"v{VERSION}" not in said.split():
            raise SystemExit(f"The benchmark is written for agentsview {VERSION}, not {said}")

    @contextmanager
    def unwrapped(self) -> Iterator[None]:
        entry, self.binary = self.binary, bare_binary(self.binary)
        try:
            yield
        finally:
            self.binary = entry

    def state(self) -> list[Path]:
        return list(self.machine.home.glob(".agentsview"))

    def set_up(self) -> None:
        """It has no set-up step."""

    def import_all(self, changed: int) -> Timed:
        run = timed(self.machine, self.machine.home, self.binary, "sync")
        # Its server watches the files, and may have got there first.
        if not is_listening() and not re.search(rf"\b{changed} sessions? synced", run.output):
            raise SystemExit(f"agentsview should have synced {changed} sessions:\n{run.output}")
        return run

    def search(self, repo: Path, query: str, *flags: str) -> tuple[Timed, list[Json]]:
        run = timed(
            self.machine, repo, self.binary, "session", "search", "--limit", "10", "--json",
            "--include-one-shot", *flags, query,
        )  # fmt: skip
        return run, json.loads(run.output)["matches"]

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Keep its server running, having let it finish the work that it does on starting."""
        log = self.machine.home / "agentsview-serve.log"
        with log.open("wb") as output:
            server = subprocess.Popen(
                [bare_binary(self.binary), "serve", "--no-browser", "--no-update-check",
                 "--port", str(PORT)],
                cwd=self.machine.home, env=self.machine.env,
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            )  # fmt: skip
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (is_idle(server.pid) and is_listening()):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"agentsview's server did not start:\n{log.read_text()}")
            yield
        finally:
            server.terminate()
            try:
                server.wait(30)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def is_idle(pid: int) -> bool:
    """Watch a process for a second, and say whether it used next to no processor time."""
    before = cpu_seconds(pid)
    time.sleep(1)
    return cpu_seconds(pid) - before < 0.025
