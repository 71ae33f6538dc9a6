"""What may reach the server, tried against the real command."""

import os
import re
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from starlette.websockets import WebSocket, WebSocketDisconnect
from support import COMMAND, Person
from web_support import serving

from backstory.system import ports
from backstory.web.guard import MAX_BODY, Guard

PATHS = ["/", "/health", "/api/v1/entities", "/docs", "/docs/files/swagger-ui.css", "/nothing"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Made before the scratch home is, so it is given an environment of its own."""
    home = tmp_path_factory.mktemp("guarded").resolve()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "BACKSTORY_WORKER": "0"}
    with serving(SimpleNamespace(repo=home, env=env)) as running:
        yield running


@pytest.fixture
def browser(served):
    with httpx.Client(base_url=served.origin, trust_env=False) as client:
        yield client


def port_of(served):
    return httpx.URL(served.origin).port


def status_of_raw(served, request):
    with socket.create_connection(("127.0.0.1", port_of(served)), timeout=10) as connection:
        connection.sendall(request.encode())
        return int(connection.recv(100).split()[1])


def test_it_prints_its_address_and_works_with_nothing_set_up(served):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=backstory_t0k_[\w-]{43}", served.url)
    assert served.api.get("/api/v1/sessions").json() == {"sessions": [], "more": False}


@pytest.mark.parametrize("path", PATHS)
def test_everything_needs_the_token_and_carries_the_policy(served, browser, path):
    for refused in (
        browser.get(path),
        browser.get(path, params={"token": "é"}),
        browser.get(path, headers={"Authorization": "Bearer " + served.token[:-1]}),
    ):
        assert (refused.status_code, refused.json()["error"]["kind"]) == (401, "unauthorized")
    for answer in (refused, served.api.get(path)):
        policy = answer.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
        assert all(source.startswith("'") or source == "data:" for source in sources)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(served, headers):
    for path in PATHS:
        answer = served.api.get(path, headers=headers)
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers


def test_a_browser_trades_the_token_for_a_cookie(served, browser):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert browser.get("/", headers=link).text.startswith("The token is missing")
    trade = browser.get(f"/api/v1/sessions?actor=a+b&token={served.token}")
    assert trade.headers["location"] == f"{served.origin}/api/v1/sessions?actor=a+b"
    cookie = trade.headers["set-cookie"]
    assert cookie.startswith(f"backstory-{port_of(served)}=")
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert served.token not in cookie

    assert browser.get("/health", headers=link).headers["cache-control"] == "no-store"
    origins = [{}, {"Origin": "http://127.0.0.1:1"}, {"Origin": served.origin}]
    writes = [browser.post("/api/kb/reload", headers=origin) for origin in origins]
    assert [write.status_code for write in writes] == [401, 403, 200]


def test_the_trade_never_leads_elsewhere(served, browser):
    trade = browser.get(f"{served.origin}//other.example/?token={served.token}")
    assert httpx.URL(trade.headers["location"]).host == "127.0.0.1"


def test_sockets_pass_the_same_guard():
    async def greet(scope, receive, send):
        await (websocket := WebSocket(scope, receive, send)).accept()
        await websocket.send_text("hello")

    client = TestClient(Guard(greet, "secret"), "http://127.0.0.1:8000", follow_redirects=False)
    ours = {"Origin": "http://127.0.0.1:8000"}

    def opens(headers):
        try:
            with client.websocket_connect("ws://127.0.0.1:8000/", headers=dict(headers)) as opened:
                return opened.receive_text() == "hello"
        except WebSocketDisconnect:
            return False

    assert not opens(ours)
    client.get("/?token=secret")
    assert opens(ours)
    assert not opens({})
    assert not opens({"Origin": "http://127.0.0.1:8001"})
    assert not opens({"Host": "rebound.example", "Origin": "http://rebound.example"})


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_the_cookie_is_no_good_from_another_account(host, monkeypatch):
    guard, account = Guard(PlainTextResponse("hello"), "secret"), os.geteuid()
    with ports.listen(0) as listener:
        os.seteuid(account or 65534)  # Root's connections are always let in.
        try:
            caller = socket.create_connection((host, listener.getsockname()[1]))
        finally:
            os.seteuid(account)
        with caller:
            end = "127.0.0.1", caller.getsockname()[1]
            client = TestClient(guard, ports.address(listener), client=end)
            monkeypatch.setattr(os, "getuid", lambda: account or 65534)
            assert client.get("/?token=secret").text == "hello"
            monkeypatch.setattr(os, "getuid", lambda: -1)
            assert client.get("/").status_code == (401 if sys.platform == "linux" else 200)


def test_large_requests_are_refused_before_they_end(served):
    head = f"POST /api/retrieve HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {served.token}"
    assert status_of_raw(served, f"{head}\r\nContent-Length: {10**10}\r\n\r\n") == 413
    chunk = f"{MAX_BODY + 1:x}\r\n{'x' * (MAX_BODY + 1)}"
    assert status_of_raw(served, f"{head}\r\nTransfer-Encoding: chunked\r\n\r\n{chunk}") == 413
    assert status_of_raw(served, f"{head}\r\nX: {'x' * 70_000}\r\n\r\n") == 431
    assert status_of_raw(served, f"{head}\r\nX: ".ljust(MAX_BODY + 1, "x")) == 400
    assert served.api.get("/health").status_code == 200


def test_a_port_in_use_is_explained(served, alice):
    failed = alice.run("serve", "--port", port_of(served), code=1)
    assert "is in use" in failed.stderr


def test_the_demo_serves_its_sample_and_leaves_nothing(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    person = Person(tmp_path / "home")
    with subprocess.Popen(
        [*COMMAND, "demo", "--serve"],
        env=person.env | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        text=True,
    ) as demo:
        try:
            url = next(line.strip() for line in demo.stdout if "?token=" in line)
            url = url.replace("/?", "/api/v1/contributors?")
            people = httpx.get(url, follow_redirects=True, trust_env=False, timeout=60).json()
        finally:
            demo.send_signal(signal.SIGTERM)
        assert demo.wait(30) == 0
    assert {person["actor"] for person in people["contributors"]} == {"alice", "bob"}
    assert not list(scratch.iterdir())
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)
