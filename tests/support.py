"""People who use the real command in a scratch home, and transcripts for them to import."""

import json
import os
import pty
import select
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import forking

COMMAND = [sys.executable, "-m", "backstory"]


class Person:
    def __init__(self, home, name="alice"):
        self.home, self.name = home, name
        home.mkdir(parents=True, exist_ok=True)
        (home / ".gitconfig").write_text(
            f"[user]\nname = {name}\nemail = {name}@example.com\n[init]\ndefaultBranch = main\n"
        )
        self.env = os.environ | {"HOME": str(home), "TZ": "UTC"}
        self.repo = self.checkout("shop", "git@github.com:acme/shop.git")

    @property
    def store(self):
        return self.repo / ".backstory"

    @property
    def state(self):
        writer = (self.repo / ".git/backstory-writer").read_text().strip()
        return self.home / ".backstory/stores" / writer

    def git(self, *arguments, cwd=None, check=True):
        done = subprocess.run(
            ["git", *map(str, arguments)], cwd=cwd or self.repo, env=self.env, capture_output=True
        )
        assert not (check and done.returncode), done.stderr.decode()
        return (done.stderr if done.returncode else done.stdout).decode(errors="replace")

    def checkout(self, name, origin=None):
        repo = self.home / name
        repo.mkdir(parents=True)
        self.git("init", "-q", cwd=repo)
        self.git("commit", "-q", "--allow-empty", "-m", f"Start {name}", cwd=repo)
        if origin:
            self.git("remote", "add", "origin", origin, cwd=repo)
        return repo

    def run(self, *arguments, cwd=None, code=0, env=None, stdin="", **options):
        arguments, cwd, env = list(map(str, arguments)), cwd or self.repo, self.env | (env or {})
        if not options and forking.can_run(env):
            done = forking.run(arguments, cwd, env, stdin)
        else:
            options |= {"input": stdin, "capture_output": True, "text": True}
            done = subprocess.run([*COMMAND, *arguments], cwd=cwd, env=env, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    def start(self, *arguments):
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=self.repo,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def ask(self, *arguments, **options):
        answer = json.loads(self.run(*arguments, "--json", **options).stdout)
        assert answer["schema"] == 1
        return answer

    def init(self, *arguments, **options):
        return self.ask("init", "--yes", "--local", "--no-auto-sync", *arguments, **options)

    def link(self, remote, *arguments, **options):
        return self.ask(
            "init", "--yes", "--no-auto-sync", "--remote", remote, *arguments, **options
        )

    def push(self, **options):
        self.run("import")
        return self.ask("push", "--yes", **options)

    def note(self, text, *arguments):
        return self.ask("kb", "add", text, *arguments)["id"]

    def notes(self):
        return sorted(entity["text"] for entity in self.ask("kb", "list")["entities"])

    def graph(self):
        return b"".join(
            path.read_bytes() for path in sorted(self.store.glob("kb/knowledge-graph/*"))
        )

    def enlarge_graph(self):
        """Past the size at which it is split. Returns the new ids."""
        ids = [str(uuid.uuid4()) for _ in range(5)]
        metadata = {"actor": self.name, "byPerson": True, "project": "acme/shop"}
        fields = {"bulk": "x" * 220_000, "metadata": metadata}
        nodes = [{"key": id_, "attributes": {"name": id_, **fields}} for id_ in ids]
        file = self.store / "kb/knowledge-graph/acme%2Fshop.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"nodes": nodes}))
        self.run("index")
        return ids

    def imported(self, *arguments, **options):
        return self.ask("import", *arguments, **options)["imported"][0]

    def sessions(self, *arguments, **options):
        found = self.ask("sessions", "--subagents", "--limit", "0", *arguments, **options)
        return {session["id"]: session for session in found["sessions"]}

    def events(self, session, kind=None, **options):
        events = self.ask("show", session, **options)["events"]
        return [event for event in events if kind in (None, event["kind"])]

    def found(self, query, *arguments, **options):
        """The session of each hit."""
        return [hit["session"] for hit in self.ask("search", query, *arguments, **options)["hits"]]

    def chat(self, session, cwd=None, start="2026-03-02T10:00:00"):
        return Chat(self.home, session, cwd or self.repo, start)

    def holds(self, text):
        """Where `text` is in any file or git object of ours."""
        needle, places = text.encode(), []
        for top in (self.store, self.home / ".backstory"):
            places += [p for p in top.rglob("*") if p.is_file() and needle in p.read_bytes()]
        if text in self.git("cat-file", "--batch-all-objects", "--batch", cwd=self.store):
            places.append("a git object")
        return places


def on_terminal(person, *arguments, typed="", **env):
    ours, theirs = pty.openpty()
    env = person.env | {"TERM": "xterm", "PAGER": "cat", **env}
    with subprocess.Popen(
        [*COMMAND, *arguments], cwd=person.repo, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        try:
            while select.select([ours], [], [], 60)[0] and (chunk := os.read(ours, 65536)):
                shown += chunk
        except OSError:  # Linux reports the end of a terminal's output as an error.
            pass
        finally:
            os.close(ours)  # Ends a command that is still waiting for an answer.
    return shown.decode()


def reachable(remote):
    """The content of every object that a clone of this repository would get."""
    git = ["git", f"--git-dir={remote}"]
    listed = subprocess.check_output([*git, "rev-list", "--all", "--objects", "--no-object-names"])
    return subprocess.check_output([*git, "cat-file", "--batch"], input=listed).decode(
        errors="replace"
    )


class Chat:
    """A Claude Code transcript that grows with each call."""

    def __init__(self, home, session, cwd, start):
        self.id, self.cwd, self.branch, self.count = session, str(cwd), "main", 0
        self.now = datetime.fromisoformat(start).replace(tzinfo=UTC)
        self.path = Path(home, ".claude/projects", self.cwd.replace("/", "-"), f"{session}.jsonl")
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def line(self, kind, **fields):
        self.count += 1
        self.now += timedelta(seconds=1)
        row = {"type": kind, "sessionId": self.id, "cwd": self.cwd, "gitBranch": self.branch}
        row["uuid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.id}/{self.count}"))
        row["timestamp"] = self.now.isoformat()
        return json.dumps(row | fields).encode() + b"\n"

    def write(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def prompt(self, content, **fields):
        return self.write(self.line("user", message={"content": content}, **fields))

    def reply(self, block, output=5, message_id=None):
        usage = {"input_tokens": 10, "output_tokens": output}
        message_id = message_id or f"msg_{self.id}_{self.count}"
        message = {"id": message_id, "model": "m", "content": [block], "usage": usage}
        return self.write(self.line("assistant", message=message))

    def answer(self, text, **options):
        return self.reply({"type": "text", "text": text}, **options)

    def call(self, tool, **args):
        self.call_id = f"toolu_{self.id}_{self.count}"
        return self.reply({"type": "tool_use", "id": self.call_id, "name": tool, "input": args})

    def result(self, output, failed=False, **fields):
        block = {"type": "tool_result", "tool_use_id": self.call_id, "content": output}
        return self.prompt([block | {"is_error": failed}], **fields)

    def shell(self, command, output, failed=False):
        return self.call("Bash", command=command).result(output, failed)

    def edit(self, path, old, new):
        path = os.path.join(self.cwd, path)
        return self.call("Edit", file_path=path, old_string=old, new_string=new).result("Updated")
