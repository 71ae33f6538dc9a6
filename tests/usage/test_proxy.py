import gzip
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.client import HTTPConnection, IncompleteRead
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import COMMAND
from test_usage import inputs, spend, total

from backstory.model.events import Tokens
from backstory.model.usage.replies import Measured, Meter

KEY = "sesame-4471"
MESSAGES = "/anthropic/v1/messages"


def events(*parts):
    return b"".join(b"event: e\r\ndata: %s\r\n\r\n" % json.dumps(part).encode() for part in parts)


def message(id_="msg_1", tokens=10):
    start = {"id": id_, "model": "m", "usage": {"input_tokens": tokens, "output_tokens": 1}}
    return events({"message": start}), events({"usage": {"output_tokens": 5}})


class Upstream(BaseHTTPRequestHandler):
    """Sends each of `server.parts`, or calls it."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, dict(self.headers), body))
        self.send_response(self.server.status)
        for header in (*self.server.headers.items(), ("Transfer-Encoding", "chunked")):
            self.send_header(*header)
        self.end_headers()
        for part in (*self.server.parts, b""):
            if not callable(part):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            elif part(self) == "stop":
                self.close_connection = True
                return

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@pytest.fixture
def upstream():
    with Server(("127.0.0.1", 0), Upstream) as server:
        server.requests, server.status, server.headers, server.parts = [], 200, {}, message()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class Proxy:
    def __init__(self, process):
        self.process = process
        self.address = json.loads(process.stdout.readline())["url"].removeprefix("http://")

    def post(self, path=MESSAGES, body=b"private words", **headers):
        self.connection = connection = HTTPConnection(self.address, timeout=30)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("POST", path, body, {"x-api-key": KEY, **headers})
        return connection.getresponse()

    def stop(self):
        self.process.terminate()
        said = self.process.communicate(timeout=30)[1]
        assert self.process.returncode == 0
        assert KEY not in said
        return said


@pytest.fixture
def proxy(alice, upstream):
    alice.init()
    base = f"http://127.0.0.1:{upstream.server_port}"
    given = [f"--upstream={name}={base}/{name}-base/" for name in ("anthropic", "openai", "gemini")]
    command = [*COMMAND, "proxy", "--port=0", "--json", *given]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=alice.repo, env=alice.env, text=True, **pipes) as process:
        try:
            yield Proxy(process)
        finally:
            process.kill()


OPENAI = {"cached_tokens": 100}
CLAUDE = {"input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": 5}
CHAT = {"prompt_tokens": 110, "prompt_tokens_details": OPENAI, "completion_tokens": 5}
RESPONSES = {"input_tokens": 110, "input_tokens_details": OPENAI, "output_tokens": 5}
GEMINI = {"promptTokenCount": 110, "cachedContentTokenCount": 100, "thoughtsTokenCount": 2}
NAMED, GEMINI_NAMED = {"id": "r", "model": "m"}, {"responseId": "r", "modelVersion": "m"}
GEMINI_PARTS = [
    GEMINI_NAMED | {"usageMetadata": GEMINI | {"candidatesTokenCount": n}} for n in (1, 3)
]


@pytest.mark.parametrize(
    "reply",
    [
        events(
            {"message": NAMED | {"usage": CLAUDE | {"output_tokens": 1}}},
            {"delta": {"text": 'data: {"usage": {"input_tokens": 9}}\n'}},
            {"usage": {"input_tokens": None, "output_tokens": 5}},
        ),
        events(NAMED | {"usage": None}, NAMED | {"usage": CHAT}) + b"data: [DONE]\n\n",
        events({"response": NAMED | {"usage": None}}, {"response": NAMED | {"usage": RESPONSES}}),
        events(NAMED | {"usage": CHAT | {"completion_tokens": 3, "total_tokens": 115}}),
        events(*GEMINI_PARTS).rstrip(),
        json.dumps(GEMINI_PARTS, indent=1).encode(),
        *(json.dumps(NAMED | {"usage": usage}).encode() for usage in (CLAUDE, CHAT, RESPONSES)),
    ],
)
def test_usage_is_read_from_each_api_however_it_is_cut(reply):
    for size in (1, 7, len(reply)):
        meter = Meter()
        for start in range(0, len(reply), size):
            meter.feed(reply[start : start + size])
        assert meter.result() == Measured("r", "m", Tokens(10, 5, 100))


def test_bytes_pass_unchanged_and_none_is_kept(alice, proxy, upstream):
    packed = gzip.compress(b"".join(message()))
    upstream.parts = packed[:30], packed[30:]
    upstream.headers = {"Content-Encoding": "gzip", "Set-Cookie": "a=b", "Request-Id": "7"}
    body = gzip.compress(b"private words")
    for _ in range(2):
        reply = proxy.post(
            f"/gemini/v1beta/a%2Fb:generateContent?key={KEY}&x=%20",
            body,
            Content_Encoding="gzip",
            Accept_Encoding="br, gzip",
            x_project="ACME/shop",
        )
        assert (reply.read(), reply.headers["Request-Id"]) == (packed, "7")
    path, headers, received = upstream.requests[1]
    assert (path, received) == (f"/gemini-base/v1beta/a%2Fb:generateContent?key={KEY}&x=%20", body)
    assert headers == {
        "Host": f"127.0.0.1:{upstream.server_port}",
        "Content-Length": str(len(body)),
        "Content-Encoding": "gzip",
        "Accept-Encoding": "gzip",
        "x-api-key": KEY,
    }
    assert proxy.stop() == ""
    assert inputs(alice, "model") == {"m": 10}
    assert alice.holds(KEY) == alice.holds("private words") == []


def test_a_long_token_or_cookie_passes(proxy, upstream):
    long = "x" * 20_000
    upstream.headers = {"Set-Cookie": long}
    reply = proxy.post(Authorization=long)
    assert (reply.status, reply.headers["Set-Cookie"]) == (200, long)
    assert upstream.requests[0][1]["Authorization"] == long


def test_errors_and_redirects_are_the_clients_to_see(alice, proxy, upstream):
    for upstream.status in (429, 307):
        upstream.parts, upstream.headers = [b"slow down"], {"Location": "/elsewhere"}
        reply = proxy.post()
        assert (reply.status, reply.read()) == (upstream.status, b"slow down")
    assert len(upstream.requests) == 2
    upstream.status, upstream.parts = 200, [message()[0], lambda _: "stop"]
    with pytest.raises(IncompleteRead):
        proxy.post().read()
    upstream.shutdown()
    upstream.server_close()
    reply = proxy.post(f"{MESSAGES}?key={KEY}")
    assert (reply.status, KEY.encode() in reply.read()) == (502, False)
    proxy.stop()
    assert total(alice)["calls"] == 1


def test_it_streams_and_a_client_that_leaves_ends_the_call(alice, proxy, upstream):
    ended = threading.Event()

    def wait_for_the_end(handler):
        if not handler.rfile.read(1):
            ended.set()
        return "stop"

    upstream.parts = [message()[0], wait_for_the_end]
    reply = proxy.post()
    assert reply.read1() == message()[0]
    reply.close()
    proxy.connection.close()
    assert ended.wait(20)
    proxy.stop()
    assert total(alice)["input"] == 10


def test_web_pages_and_other_destinations_are_refused(proxy, upstream):
    for headers in ({"Origin": "null"}, {"Host": "shop.test"}, {"Sec_Fetch_Site": "cross-site"}):
        assert proxy.post(**headers).status == 403
    direct = f"127.0.0.1:{upstream.server_port}"
    for path in ("/v1/messages", f"//{direct}/", f"/openai@{direct}/", f"http://{direct}/openai/x"):
        assert proxy.post(path).status == 404
    assert proxy.post(Upgrade="websocket").status == 426
    assert upstream.requests == []


def test_a_hundred_streams_at_once(alice, proxy, upstream):
    all_open = threading.Barrier(100, timeout=30)
    upstream.parts = [message(id_="")[0], lambda _: all_open.wait(), message()[1]]
    with ThreadPoolExecutor(100) as pool:
        assert len(set(pool.map(lambda _: proxy.post().read(), range(100)))) == 1
    proxy.stop()
    assert (total(alice)["calls"], total(alice)["output"]) == (100, 500)


def test_the_header_names_the_project_and_failing_to_record_fails_no_call(alice, proxy, upstream):
    api = alice.checkout("api", "git@github.com:acme/api.git")
    alice.init(cwd=api)
    (alice.state / "spool").write_text("in the way")
    for project in ("acme/api", "acme/unknown", ""):
        assert proxy.post(x_project=project).read() == b"".join(message())
    upstream.parts = [b'{"id": "chatcmpl-1", "model": "m"}']
    proxy.post("/openai/chat/completions", x_project="acme/api").read()
    assert proxy.stop().count("not recorded") == 2
    assert inputs(alice, "project", cwd=alice.home) == {"acme/api": 10}
    assert total(alice, cwd=api)["unrecorded"] == 1


def test_a_call_in_a_transcript_too_counts_once_for_everyone(alice, bob, remote, proxy, upstream):
    for id_, tokens in (("msg_1", 1), ("msg_2", 20), ("msg_3", 20), ("msg_side", 300)):
        upstream.parts = message(id_, tokens)
        proxy.post(User_Agent="claude-cli/2").read()
    proxy.stop()
    assert inputs(alice, "agent") == {"claude": 341}
    chat = alice.chat("s1", start=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}")
    spend(chat, 1, id_="msg_1", output_tokens=1)
    spend(chat, 20, id_="its-own-id", output_tokens=5)
    spend(chat, 4000, id_="never-proxied")
    alice.link(remote)
    assert inputs(alice, "session") == {"s1": 4021, None: 320}
    alice.run("private", "s1")
    alice.push()
    bob.link(remote)
    assert (total(bob)["input"], total(bob)["output"]) == (4341, 20)
    shutil.rmtree(alice.store)
    alice.run("forget", "s1", "--yes")
    bob.run("pull")
    assert total(alice)["input"] == total(bob)["input"] == 320


@pytest.mark.parametrize("given", ["openai", "x=ftp://localhost", f"x=http://me:{KEY}@localhost"])
def test_a_bad_upstream_is_refused(alice, given):
    assert KEY not in alice.run("proxy", "--port=0", "--upstream", given, code=2).stderr
