"""People who run the command in this process, which is ten times as quick, and their remotes."""

import contextlib
import io
import os
import subprocess
import sys
from unittest import mock

import mubit_server
import pytest
from support import Person

from backstory.cli import main
from backstory.remotes import mubit_client


class QuickPerson(Person):
    def run(self, *arguments, cwd=None, code=0, env=None, stdin=""):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            mock.patch.dict(os.environ, self.env | (env or {}), clear=True),
            mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
            contextlib.chdir(cwd or self.repo),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            status = main.run(list(map(str, arguments)))
        said = [stream.buffer.getvalue().decode() for stream in (out, err)]
        assert code is None or status == code, "".join(said)
        return subprocess.CompletedProcess(arguments, status, *said)

    def join(self, url, key=mubit_server.KEY, *more, **options):
        flags = "--mubit-endpoint", url, "--mubit-api-key", key
        return self.ask("init", "--yes", "--no-auto-sync", *flags, *more, **options)

    def told(self, session):
        return [(e["kind"], e["actor"], e.get("text")) for e in self.events(session)]


@pytest.fixture
def ann(scratch_home):
    return QuickPerson(scratch_home, "ann")


@pytest.fixture
def ben(tmp_path):
    return QuickPerson(tmp_path.resolve() / "ben", "ben")


@pytest.fixture
def mubit(monkeypatch):
    monkeypatch.setattr(mubit_client, "pause", lambda attempt: None)
    with mubit_server.serve() as server:
        yield server
