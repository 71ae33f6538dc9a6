"""A stand-in for Mubit, with the awkward habits that its protocol allows.

It shares no code with the client. Add `pytest_plugins = ["mubit_server"]` for the fixture.
"""

import json
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

KEY = "mbt_standin_key_0123456789abcdef"


class Failure(Exception):
    pass


class Mubit(ThreadingHTTPServer):
    """`troubles` maps a route's last word to what happens at its next calls, in turn: a status,
    "500 after" or "die" once the work is done, or None."""

    daemon_threads = True
    key = KEY

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.entries, self.timeline, self.requests = [], [], []
        self.jobs, self.job_of_key, self.troubles = {}, {}, {}
        self.now, self.tick = datetime(2026, 4, 1, tzinfo=UTC), timedelta(milliseconds=7)
        self.timeline_cap, self.page_cap, self.pool_cap = 5, 4, 12
        self.failed_jobs, self.failed_items, self.poison = 0, Counter(), None
        self.is_down = self.lists_ids = False
        self.takes_activity = self.allows_direct = self.lists_metadata = True

    def link(self, person, *more, **options):
        flags = "--mubit-endpoint", self.url, "--mubit-api-key", KEY
        return person.ask("init", "--yes", "--no-auto-sync", *flags, *more, **options)

    def holds(self, text):
        return text in json.dumps([self.entries, self.timeline])

    def calls(self, route):
        return [body for path, body in self.requests if path.endswith(f"/{route}")]

    def stamp(self):
        self.now += self.tick
        return self.now.isoformat()

    def store(self, run, item):
        entry = {"id": str(len(self.requests) * 10_000 + len(self.entries)), "run_id": run}
        entry |= {"content": item["text"], "metadata_json": item.get("metadata_json", "")}
        entry |= {"entry_type": item.get("intent", "fact"), "created_at": self.stamp()}
        entry |= {"upsert_key": item.get("upsert_key", "")}
        entry |= {"reference_id": item["item_id"] if self.lists_ids else "ref"}
        same = [
            e for e in self.entries if (e["run_id"], e["upsert_key"]) == (run, entry["upsert_key"])
        ]
        if entry["upsert_key"] and same:
            same[0].update(entry, id=same[0]["id"], created_at=same[0]["created_at"])
        else:
            self.entries.append(entry)

    def ingest(self, body):
        if not all(item.get("item_id") and item.get("content_type") for item in body["items"]):
            raise Failure(422, "missing field")
        if self.poison and self.poison in json.dumps(body):
            raise Failure(400, f"bad item in a request by {KEY}")
        key = body.get("idempotency_key") or str(len(self.jobs))
        is_old = key in self.job_of_key
        job = self.job_of_key.setdefault(key, f"job-{len(self.jobs)}")
        if not is_old:
            self.jobs[job] = {"job_id": job, "done": False, "status": "queued", "body": body}
        return {"accepted": True, "job_id": job, "deduplicated": is_old, "status": "queued"}

    def job(self, id_):
        """The work is done only once someone has asked."""
        job = self.jobs[id_]
        if body := job.pop("body", None):
            job |= {"done": True, "status": "completed", "error": "", "traces": []}
            if self.failed_jobs:
                self.failed_jobs -= 1
                job |= {"status": "failed", "error": "the worker fell over"}
            for item in () if job["error"] else body["items"]:
                failing = next((w for w in +self.failed_items if w in item["text"]), None)
                if failing:
                    self.failed_items[failing] -= 1
                else:
                    self.store(body["run_id"], item)
                write = {"success": not failing, "error": "no room" if failing else ""}
                job["traces"].append({"item_id": item["item_id"], "writes": [write]})
            if len(self.jobs) == 1:
                return {"job_id": id_, "done": False, "status": "processing"}
        return job

    def batch_insert(self, body):
        for item in body["items"]:
            self.store(body["run_id"], item)
        return {"success": True, "count": len(body["items"])}

    def append(self, body):
        if not self.takes_activity:
            raise Failure(404, "not found")
        entry = {"id": f"e{len(self.timeline)}", "run_id": body["run_id"], "type": "activity"}
        self.timeline.append(entry | {"payload": json.dumps({"activity": body["activity"]})})
        return {"success": True, "event_id": entry["id"]}

    def matching(self, body):
        after = datetime.fromisoformat(body.get("created_after") or "2000-01-01T00:00:00Z")
        return [
            entry if self.lists_metadata else entry | {"metadata_json": "{}"}
            for entry in self.entries
            if entry["run_id"] == body["run_id"]
            and datetime.fromisoformat(entry["created_at"]) >= after
            and entry["entry_type"] in (body.get("entry_types") or [entry["entry_type"]])
        ]

    def activity(self, body):
        assert body["sort"] == "asc"
        pool, start = self.matching(body)[: self.pool_cap], int(body.get("page_token") or 0)
        stop = start + min(body.get("limit", 100), self.page_cap)
        token = str(stop) if stop < len(pool) else ""
        return {"entries": pool[start:stop], "next_page_token": token, "total_visible": len(pool)}

    def export(self, body):
        return {"format": "jsonl", "content": "\n".join(map(json.dumps, self.matching(body)))}

    def snapshot(self, body):
        timeline = [entry for entry in self.timeline if entry["run_id"] == body["run_id"]]
        summary = {"summary": "A summary.", "facts": ["A fact."]}
        limit = min(body["timeline_limit"], self.timeline_cap)
        return {"snapshot": summary, "timeline": timeline[-limit:], "timeline_available": True}

    def query(self, body):
        if body.get("mode") == "direct_bypass" and not self.allows_direct:
            raise Failure(403, "direct access is disabled")
        words = body["query"].lower().split()
        found = [e for e in self.entries if any(word in e["content"].lower() for word in words)]
        # It takes no notice of the run, as it may not when it adds lessons from others.
        evidence = [entry | {"score": 0.5} for entry in found][: body["limit"]]
        answer = f"It comes down to this: {found[0]['content']}" if found else ""
        return {"final_answer": answer, "evidence": evidence, "mode": body["mode"]}

    def delete_run(self, body):
        for kept in (self.entries, self.timeline):
            kept[:] = [entry for entry in kept if entry["run_id"] != body["run_id"]]
        return {"success": True}


ROUTES = "ingest batch_insert activities/append activity activity/export context/snapshot query"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        mubit, path = self.server, urlsplit(self.path).path
        route = "job" if "/ingest/jobs/" in path else path.rpartition("/")[2]
        body = json.loads(data) if data else path.rpartition("/")[2]
        with mubit.lock:
            mubit.requests.append((path, body))
            trouble = (mubit.troubles.get(route) or [None]).pop(0)
            try:
                if mubit.is_down or isinstance(trouble, int):
                    raise Failure(trouble or 503, f"trouble with {self.headers['Authorization']}")
                status, reply = 200, self.answer(path, route, body)
            except Failure as failure:
                status, reply = failure.args[0], {"error": failure.args[1]}
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response_only(500 if trouble == "500 after" else status)
        self.send_header("Date", format_datetime(mubit.now, usegmt=True))
        self.send_header("Retry-After", "3600" if mubit.is_down else "0")
        self.send_header("Location", f"{mubit.url}/moved")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if trouble == "die" else data)
        self.close_connection = trouble == "die"

    do_POST = do_GET

    def answer(self, path, route, body):
        if path == "/v2/core/health":
            return b"OK"
        known = [*ROUTES.split(), "delete_run"]
        if route != "job" and path.removeprefix("/v2/control/") not in known:
            raise Failure(404, "no such route")
        if self.headers["Authorization"] != f"Bearer {KEY}":
            raise Failure(401, f"bad key {self.headers['Authorization']}")
        return getattr(self.server, route)(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mubit():
    with Mubit() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
