"""Running `backstory serve` for a benchmark, and timing requests over one connection."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from machine import Json, Machine


class Client:
    def __init__(self, port: int, token: str = "", pid: int = 0, url: str = "") -> None:
        self.pid, self.url = pid, url
        self.connection = HTTPConnection("127.0.0.1", port, timeout=120)
        self.headers = {"Content-Type": "application/json"}
        self.headers |= {"Authorization": f"Bearer {token}"} if token else {}

    def timed(self, method: str, path: str, body: Json | None = None) -> tuple[float, Json]:
        began = time.perf_counter()
        self.connection.request(method, path, body and json.dumps(body), self.headers)
        answer = self.connection.getresponse()
        data, seconds = answer.read(), time.perf_counter() - began
        if answer.status >= 300:
            raise SystemExit(f"{method} {path} gave {answer.status}: {data[:300]!r}")
        is_page = "html" in answer.getheader("Content-Type", "")
        return seconds, {"page": data} if is_page else json.loads(data)


@contextmanager
def serving(machine: Machine, cwd: Path) -> Iterator[Client]:
    command = ["backstory", "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=cwd, env=machine.env, stdout=subprocess.PIPE) as server:
        try:
            printed = json.loads(server.stdout.readline())
            url = printed["url"]
            client = Client(urlsplit(url).port, printed["token"], server.pid, url)
            client.timed("GET", "/health")
            yield client
        finally:
            server.terminate()
