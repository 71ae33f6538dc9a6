"""The real `backstory serve`, on a free port."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from typing import NamedTuple

import httpx
from support import COMMAND


class Served(NamedTuple):
    url: str
    """As printed, with the token. A browser starts here."""
    origin: str
    token: str
    api: httpx.Client
    """Sends the token."""
    process: subprocess.Popen


@contextmanager
def serving(person, cwd=None, env=None):
    """Fails if the server logs a traceback."""
    env = person.env | (env or {})
    env.pop("PYTEST_CURRENT_TEST", None)  # NiceGUI behaves differently when it sees this.
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*COMMAND, "serve", "--port", "0", "--json"],
            cwd=cwd or person.repo,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as process,
    ):
        try:
            printed = json.loads(process.stdout.readline() or "{}")
            assert "url" in printed, printed
            origin, _, token = printed["url"].partition("/?token=")
            bearer = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=origin, headers=bearer, timeout=60, trust_env=False) as api:
                yield Served(printed["url"], origin, token, api, process)
        finally:
            process.terminate()
            process.wait(30)
            log.seek(0)
            print(logged := log.read())
        assert "Traceback" not in logged


def in_process(cwd):
    """The API alone, for the person whose home is this process's. `site` is its `Site`."""
    from starlette.testclient import TestClient

    from backstory.web import server
    from backstory.web.site import Site

    site = Site(cwd)
    client = TestClient(server.api_application(site), "http://127.0.0.1")
    client.site = site
    return client
