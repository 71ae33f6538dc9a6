"""A throwaway user account: its own HOME, git identity and checkouts, driven through the CLI."""

import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Kept so that the embedding model downloads once and through any configured proxy.
PASSED_ON = ("PATH", "LANG", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")


class Machine:
    def __init__(self, home: Path, user: str = "alice") -> None:
        if shutil.which("backstory") is None:
            raise SystemExit("backstory is not on PATH")
        home.mkdir(parents=True, exist_ok=True)
        self.home = home.resolve()
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name in PASSED_ON or name.startswith("HF_") or name.upper().endswith("_PROXY")
        }
        self.env.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        self.env |= {"HOME": str(self.home), "USER": user, "BACKSTORY_WORKER": "0"}
        (home / ".gitconfig").write_text(
            f"[user]\nname = {user}\nemail = {user}@example.com\n[init]\ndefaultBranch = main\n"
        )

    def run(
        self, cwd: Path, *command: str | Path, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if check and done.returncode:
            said = " ".join((done.stderr or done.stdout).split())[-300:]
            raise SystemExit(f"{' '.join(map(str, command[:3]))} exited {done.returncode}: {said}")
        return done

    def ask(self, cwd: Path, *arguments: str | Path) -> Json:
        """Run one backstory command and return its JSON answer."""
        answer: Json = json.loads(self.run(cwd, "backstory", *arguments, "--json").stdout)
        return answer

    def ask_each(self, cwd: Path, queries: list[str], *arguments: str) -> list[Json]:
        """Run a --batch command: one query a line in, one JSON answer a line out."""
        lines = "".join(" ".join(query.split()) + "\n" for query in queries)
        done = self.run(cwd, "backstory", *arguments, "--batch", "--json", stdin=lines)
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    def checkout(self, name: str, origin: str | None = None) -> Path:
        repo = self.home / name
        repo.mkdir(parents=True)
        self.run(repo, "git", "init", "-q")
        self.run(repo, "git", "commit", "-q", "--allow-empty", "-m", "Start")
        if origin:
            self.run(repo, "git", "remote", "add", "origin", origin)
        return repo

    def init_local(self, repo: Path) -> None:
        self.run(repo, "backstory", "init", "--yes", "--local", "--no-auto-sync", "--no-import")

    @contextmanager
    def worker(self, repo: Path) -> Iterator[Json]:
        """Gives `status`, once the worker has had time to look for work."""
        self.env["BACKSTORY_WORKER"] = "1"
        self.run(repo, "backstory", "import")
        time.sleep(10)
        if not (status := self.ask(repo, "status"))["worker"]:
            raise SystemExit("The worker did not start.")
        try:
            yield status
        finally:
            self.env["BACKSTORY_WORKER"] = "0"
            os.kill(status["worker"], signal.SIGTERM)

    def settle(self, repo: Path) -> None:
        """Until the worker listens and its children have ended, as between a person's turns."""
        home = self.home / ".backstory"
        while self.env["BACKSTORY_WORKER"] == "1":
            time.sleep(0.5)
            pid = self.ask(repo, "status")["worker"]
            busy = not pid or Path(f"/proc/{pid}/task/{pid}/children").read_text()
            if not busy and not any(home.glob("worker.[tc]*")):
                return

    def write_chat(self, repo: Path, session: str, start: str, turns: list[list[str]]) -> Path:
        """Leave [role, text] turns where Claude Code would have left them."""
        folder = self.home / ".claude/projects" / str(repo).replace("/", "-")
        folder.mkdir(parents=True, exist_ok=True)
        began = datetime.fromisoformat(start)
        rows, parent = [], None
        for number, (role, text) in enumerate(turns):
            row_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{session}/{number}"))
            message: Json = {"role": role, "content": text}
            if role == "assistant":
                message |= {
                    "id": "msg_" + row_id.replace("-", ""),
                    "model": "claude-sonnet-4-5",
                    "content": [{"type": "text", "text": text}],
                    "usage": {"input_tokens": 10, "output_tokens": len(text) // 4},
                }
            when = began + timedelta(seconds=10 * number)
            rows.append(
                {
                    "parentUuid": parent,
                    "isSidechain": False,
                    "userType": "external",
                    "cwd": str(repo),
                    "sessionId": session,
                    "version": "2.1.0",
                    "gitBranch": "main",
                    "type": role,
                    "message": message,
                    "uuid": row_id,
                    "timestamp": when.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
                }
            )
            parent = row_id
        path = folder / f"{session}.jsonl"
        path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
        return path
