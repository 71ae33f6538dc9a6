#!/usr/bin/env python3
"""Generate a synthetic corpus of Claude Code and Codex transcripts.

    make_corpus.py OUT --mb N --seed S [--repos K] [--sessions N]

Writes:
    OUT/home/.claude/projects/<slug>/<session>.jsonl
    OUT/home/.codex/sessions/YYYY/MM/DD/rollout-<time>-<session>.jsonl
    OUT/repos/<name>    git repositories that the sessions' ``cwd`` points at
    OUT/truth.json      expected counts, planted needle words and planted secrets

Text comes from the running Python's standard library, so the same seed, OUT and
Python version give the same bytes. That library is about 10 MB, so large corpora
repeat it and compress better across sessions than real transcripts do.
Every secret is random and fake. Token totals count each API response once, and
``input`` excludes cached tokens for both agents.
"""

from __future__ import annotations

import argparse
import base64
import json
import os
import random
import re
import string
import subprocess
import sysconfig
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MB = 1_000_000
START = datetime(2026, 1, 5, 9, tzinfo=UTC)
DAYS = 180
REPO_NAMES = ("atlas", "beacon", "cinder", "delta", "ember", "fjord", "garnet", "harbor")
FILES_PER_REPO = 60
CODEX_SHARE = 0.3
NEEDLE_KINDS = ("prompt", "answer", "tool_output")
SECRET_RATE = 0.01
SKIPPED_DIRS = {"site-packages", "test", "tests", "idle_test", "encodings", "pydoc_data"}
OPENERS = ("Fix", "Explain why", "Add a test:", "Refactor so that", "Check whether", "Now")
ALNUM = string.ascii_letters + string.digits
COUNTS = ("sessions", "prompts", "answers", "tool_calls", "file_edits", "bytes")
TOKENS = ("input", "output", "cache_read", "cache_creation")

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Text:
    """Seeded source of prose, code, identifiers and fake secrets."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.modules: list[tuple[str, list[str]]] = []
        self.sentences: list[list[str]] = []
        root = Path(sysconfig.get_paths()["stdlib"])
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = sorted(set(subfolders) - SKIPPED_DIRS)
            for name in sorted(names):
                if name.endswith(".py") and not name.startswith("_sysconfig"):
                    self._load(Path(folder, name), root)
        if not self.modules:
            raise SystemExit("this Python has no standard library source files")

    def _load(self, path: Path, root: Path) -> None:
        source = path.read_text(encoding="utf-8", errors="replace")
        if not 3_000 < len(source) < 120_000:
            return
        self.modules.append((path.relative_to(root).as_posix(), source.splitlines()))
        comments = " ".join(re.findall(r"^\s*# (.*)", source, re.MULTILINE))
        for passage in (*source.split('"""')[1::2], comments):
            for sentence in re.split(r"(?<=[.?])\s+", passage):
                words = sentence.split()
                if 6 <= len(words) <= 40 and ">>>" not in words and words[0].isalpha():
                    self.sentences.append(words)

    def size(self, median: float, sigma: float, cap: int) -> int:
        """Return a log-normally distributed size from 1 to ``cap``."""
        return max(1, min(cap, round(median * self.rng.lognormvariate(0, sigma))))

    def sentence(self) -> str:
        """Splice two real sentences, so that exact repeats are rare."""
        head, tail = self.rng.choices(self.sentences, k=2)
        return " ".join(head[: len(head) // 2] + tail[len(tail) // 2 :])

    def prose(self, median: float) -> str:
        return " ".join(self.sentence() for _ in range(self.size(median, 0.8, 60)))

    def window(self, lines: list[str], median: float) -> tuple[int, list[str]]:
        count = self.size(median, 0.9, len(lines))
        start = self.rng.randrange(len(lines) - count + 1)
        return start, lines[start : start + count]

    def code(self, median: float) -> list[str]:
        return self.window(self.rng.choice(self.modules)[1], median)[1]

    def chars(self, count: int, alphabet: str = ALNUM) -> str:
        return "".join(self.rng.choices(alphabet, k=count))

    def blob(self, count: int) -> str:
        return base64.b64encode(self.rng.randbytes(count)).decode()

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def secret(self) -> tuple[str, str, str]:
        """Return a fake secret's type, its value and a line that contains it."""
        chars = self.chars
        fence = "-----{} RSA PRIVATE KEY-----".format
        kind, value, template = self.rng.choice((
            ("aws_key_id", "AKIA" + chars(16, string.ascii_uppercase + "234567"), "id {}"),
            ("github_token", "ghp_" + chars(36), "GITHUB_TOKEN={}"),
            ("anthropic_key", "sk-ant-api03-" + chars(93) + "AA", "my key is {}"),
            ("openai_key", "sk-proj-" + chars(64), "OPENAI_API_KEY={}"),
            ("stripe_key", "sk_live_" + chars(24), "charge with {}"),
            ("slack_token", f"xoxb-{chars(12, string.digits)}-{chars(24)}", "bot {}"),
            ("jwt", f"eyJ{chars(33)}.eyJ{chars(60)}.{chars(43)}", "Authorization: Bearer {}"),
            ("url_password", chars(18), "postgres://app:{}@db.example.com/app"),
            ("assignment", chars(24), 'DB_PASSWORD="{}"'),
            ("private_key", chars(64), f"{fence('BEGIN')}\n{{}}\n{fence('END')}"),
        ))  # fmt: skip
        return kind, value, template.format(value)


@dataclass
class Repo:
    name: str
    path: Path
    files: list[tuple[str, list[str]]]

    @classmethod
    def create(cls, path: Path, text: Text) -> Repo:
        chosen = text.rng.sample(text.modules, min(FILES_PER_REPO, len(text.modules)))
        repo = cls(path.name, path, [(f"src/{name}", lines) for name, lines in chosen])
        for name, lines in repo.files:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes("\n".join([*lines, ""]).encode())
        env = {key: os.environ[key] for key in ("PATH", "SYSTEMROOT") if key in os.environ}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ("AUTHOR", "COMMITTER"):
            env[f"GIT_{role}_NAME"] = "Example Developer"
            env[f"GIT_{role}_EMAIL"] = "dev@example.com"
            env[f"GIT_{role}_DATE"] = START.isoformat()
        for args in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Initial commit"]):
            subprocess.run(["git", *args], cwd=path, env=env, check=True)
        return repo


@dataclass
class Truth:
    """What a correct importer should find."""

    sessions: list[Json] = field(default_factory=list)
    needles: list[Json] = field(default_factory=list)
    secrets: list[Json] = field(default_factory=list)

    def totals(self) -> dict[str, dict[str, Json]]:
        repos: dict[str, dict[str, Json]] = {}
        for session in self.sessions:
            empty = {**dict.fromkeys(COUNTS, 0), "tokens": dict.fromkeys(TOKENS, 0)}
            total = repos.setdefault(session["repo"], {}).setdefault(session["agent"], empty)
            for key in COUNTS:
                total[key] += session.get(key, 1)
            for key in TOKENS:
                total["tokens"][key] += session["tokens"][key]
        return repos


class Session:
    """One conversation. Subclasses render it in an agent's own record shapes."""

    agent: str

    def __init__(self, repo: Repo, text: Text, truth: Truth, start: datetime) -> None:
        self.repo, self.text, self.truth, self.rng = repo, text, truth, text.rng
        self.id = text.uuid()
        self.start = self.now = start
        self.lines: list[bytes] = []
        self.counts: Counter[str] = Counter()
        self.tokens: Counter[str] = Counter()
        self.context = 12_000
        self.unplanted = set(NEEDLE_KINDS)

    def path(self) -> Path:
        raise NotImplementedError

    def turn(self, prompt: str) -> None:
        raise NotImplementedError

    def write(self, home: Path, size: int) -> int:
        """Write whole turns until the file holds ``size`` bytes; return its size."""
        while self.counts["bytes"] < size:
            self.now += timedelta(seconds=self.text.size(90, 1, 3600))
            self.counts["prompts"] += 1
            prompt = f"{self.rng.choice(OPENERS)} {self.text.prose(2)}"
            if self.rng.random() < 0.3:
                prompt += f" See {self.file()[0]}"
            self.turn(self.plant(prompt, "prompt"))
        path = home / self.path()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.lines))
        os.utime(path, (self.now.timestamp(), self.now.timestamp()))
        self.truth.sessions.append({
            **self.where(),
            "path": self.path().as_posix(),
            **{key: self.counts[key] for key in COUNTS[1:]},
            "tokens": {key: self.tokens[key] for key in TOKENS},
        })  # fmt: skip
        return self.counts["bytes"]

    def where(self) -> Json:
        return {"session": self.id, "agent": self.agent, "repo": self.repo.name}

    def emit(self, record: Json) -> None:
        line = encode(record).encode() + b"\n"
        self.lines.append(line)
        self.counts["bytes"] += len(line)

    def tick(self) -> str:
        self.now += timedelta(milliseconds=self.rng.randrange(20, 4000))
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def plant(self, body: str, kind: str) -> str:
        """Sometimes add this session's needle of this kind, or a secret, to ``body``."""
        if kind in self.unplanted and self.rng.random() < 0.4:
            self.unplanted.remove(kind)
            word = "zq" + self.text.chars(10, string.ascii_lowercase) + "x"
            cut = max(0, body.find(" ", self.rng.randrange(len(body) + 1)))
            body = f"{body[:cut]} {word} {body[cut:]}"
            self.truth.needles.append({"word": word, "kind": kind, **self.where()})
        if self.rng.random() < SECRET_RATE:
            secret_type, value, line = self.text.secret()
            body += f"\n{line}\n"
            self.truth.secrets.append(
                {"value": value, "type": secret_type, "kind": kind, **self.where()}
            )
        return body

    def usage(self) -> dict[str, int]:
        """Account for one API response."""
        fresh, output = self.text.size(900, 1, 20_000), self.text.size(180, 1, 8_000)
        usage = {"input": fresh, "output": output, "cache_read": self.context, "cache_creation": 0}
        if self.agent == "claude":
            usage |= {"input": self.rng.randint(1, 12), "cache_creation": fresh}
        self.context = self.context + fresh + output if self.context < 160_000 else 20_000
        self.tokens.update(usage)
        return usage

    def file(self) -> tuple[str, list[str]]:
        """Pick a file of the repository, favouring a few hot ones."""
        return self.repo.files[int(len(self.repo.files) * self.rng.random() ** 2)]

    def answer(self) -> str:
        self.counts["answers"] += 1
        body = f"{self.text.prose(3)}\n\n- `{self.file()[0]}` — {self.text.prose(2)}"
        if self.rng.random() < 0.25:
            body += "\n\n```python\n" + "\n".join(self.text.code(10)) + "\n```"
        return self.plant(body, "answer")

    def shell(self) -> tuple[str, str]:
        """Return a shell command and its output."""
        text, rng, rows = self.text, self.rng, range(self.text.size(14, 1.2, 300))
        name, lines = self.file()
        roll = rng.random()
        if roll < 0.4:
            command = f"pytest -v tests/test_{Path(name).name}"
            output = [
                f"tests/test_{Path(name).name}::test_{rng.choice(rng.choice(text.sentences))} "
                f"{'PASSED' if rng.random() < 0.93 else 'FAILED'} [{rng.random():.3f}s]"
                for _ in rows
            ]
        elif roll < 0.6:
            command = "git log --oneline"
            output = [f"{rng.getrandbits(28):07x} {text.sentence()}" for _ in rows]
        else:
            command = f"rg -n {rng.choice(text.sentences)[0]} src"
            output = [
                f"{name}:{n + 1}:{lines[n]}" for n in (rng.randrange(len(lines)) for _ in rows)
            ]
        return command, self.plant("\n".join(output), "tool_output")

    def steps(self) -> range:
        return range(0 if self.rng.random() < 0.12 else self.text.size(6, 0.9, 60))


class ClaudeSession(Session):
    """One record per content block, each repeating its response's usage."""

    agent = "claude"
    parent: str | None = None

    def path(self) -> Path:
        slug = re.sub(r"[^A-Za-z0-9]", "-", str(self.repo.path))
        return Path(".claude", "projects", slug, f"{self.id}.jsonl")

    def record(self, kind: str, message: Json, **extra: Any) -> None:
        parent, self.parent = self.parent, self.text.uuid()
        self.emit({
            "parentUuid": parent, "isSidechain": False, "userType": "external",
            "cwd": str(self.repo.path), "sessionId": self.id, "version": "2.0.69",
            "gitBranch": "main", "type": kind, "message": message, "uuid": self.parent,
            "timestamp": self.tick(), **extra,
        })  # fmt: skip

    def respond(self, blocks: list[Json]) -> None:
        if self.rng.random() < 0.35:
            thought = self.text.prose(4)
            signature = self.text.blob(len(thought) + 160)
            blocks = [{"type": "thinking", "thinking": thought, "signature": signature}, *blocks]
        used = self.usage()
        usage = {
            "input_tokens": used["input"],
            "cache_creation_input_tokens": used["cache_creation"],
            "cache_read_input_tokens": used["cache_read"],
            "cache_creation": {
                "ephemeral_5m_input_tokens": used["cache_creation"],
                "ephemeral_1h_input_tokens": 0,
            },
            "output_tokens": used["output"],
            "service_tier": "standard",
        }
        message_id, request_id = f"msg_01{self.text.chars(22)}", f"req_011{self.text.chars(21)}"
        for block in blocks:
            message = {
                "model": "claude-sonnet-4-5-20250929", "id": message_id, "type": "message",
                "role": "assistant", "content": [block], "stop_reason": None,
                "stop_sequence": None, "usage": usage,
            }  # fmt: skip
            self.record("assistant", message, requestId=request_id)

    def turn(self, prompt: str) -> None:
        snapshot = {
            "messageId": self.text.uuid(),
            "trackedFileBackups": {},
            "timestamp": self.tick(),
        }
        self.emit({
            "type": "file-history-snapshot", "messageId": snapshot["messageId"],
            "snapshot": snapshot, "isSnapshotUpdate": False,
        })  # fmt: skip
        self.record("user", {"role": "user", "content": prompt})
        tools: list[Callable[[], tuple[str, Json, str, Json]]]
        tools = [self.use_bash, self.use_read, self.use_edit, self.use_write]
        for _ in self.steps():
            name, arguments, output, detail = self.rng.choices(tools, (45, 33, 18, 4))[0]()
            call_id = f"toolu_01{self.text.chars(22)}"
            blocks: list[Json] = [
                {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
            ]
            if self.rng.random() < 0.45:
                blocks.insert(0, {"type": "text", "text": self.text.prose(1.5)})
            self.respond(blocks)
            result = {"tool_use_id": call_id, "type": "tool_result", "content": output}
            self.record("user", {"role": "user", "content": [result]}, toolUseResult=detail)
            self.counts["tool_calls"] += 1
        self.respond([{"type": "text", "text": self.answer()}])

    def use_bash(self) -> tuple[str, Json, str, Json]:
        command, output = self.shell()
        detail = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
        return "Bash", {"command": command, "description": self.text.sentence()}, output, detail

    def use_read(self) -> tuple[str, Json, str, Json]:
        name, lines = self.file()
        start, shown = self.text.window(lines, 110)
        path = str(self.repo.path / name)
        file = {
            "filePath": path, "content": "\n".join(shown), "numLines": len(shown),
            "startLine": start + 1, "totalLines": len(lines),
        }  # fmt: skip
        return "Read", {"file_path": path}, numbered(shown, start), {"type": "text", "file": file}

    def use_edit(self) -> tuple[str, Json, str, Json]:
        self.counts["file_edits"] += 1
        name, lines = self.file()
        (start, old), new = self.text.window(lines, 5), self.text.code(9)
        path, before, after = str(self.repo.path / name), "\n".join(old), "\n".join(new)
        hunk = {
            "oldStart": start + 1, "oldLines": len(old), "newStart": start + 1,
            "newLines": len(new), "lines": diff(old, new),
        }  # fmt: skip
        detail = {
            "filePath": path, "oldString": before, "newString": after,
            "originalFile": "\n".join(lines), "structuredPatch": [hunk],
            "userModified": False, "replaceAll": False,
        }  # fmt: skip
        output = f"The file {path} has been updated. Here's a snippet:\n{numbered(new, start)}"
        return (
            "Edit",
            {"file_path": path, "old_string": before, "new_string": after},
            output,
            detail,
        )

    def use_write(self) -> tuple[str, Json, str, Json]:
        self.counts["file_edits"] += 1
        path = str(self.repo.path / "tests" / f"test_{self.rng.getrandbits(24):06x}.py")
        content = "\n".join(self.text.code(70))
        detail = {"type": "create", "filePath": path, "content": content, "structuredPatch": []}
        return (
            "Write",
            {"file_path": path, "content": content},
            f"File created successfully at: {path}",
            detail,
        )


class CodexSession(Session):
    """Messages appear both as response items and as events; token counts are cumulative."""

    agent = "codex"

    def path(self) -> Path:
        name = f"rollout-{self.start:%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"
        return Path(".codex", "sessions", f"{self.start:%Y/%m/%d}", name)

    def record(self, kind: str, **payload: Any) -> None:
        self.emit({"timestamp": self.tick(), "type": kind, "payload": payload})

    def message(self, role: str, body: str, **extra: Any) -> None:
        content = [{"type": "input_text" if role == "user" else "output_text", "text": body}]
        self.record("response_item", type="message", role=role, content=content, **extra)

    def token_count(self) -> None:
        def render(used: dict[str, int]) -> Json:
            prompt = used["input"] + used["cache_read"]
            return {
                "input_tokens": prompt, "cached_input_tokens": used["cache_read"],
                "output_tokens": used["output"], "reasoning_output_tokens": 0,
                "total_tokens": prompt + used["output"],
            }  # fmt: skip

        last = render(self.usage())
        info = {"total_token_usage": render(self.tokens), "last_token_usage": last}
        self.record("event_msg", type="token_count", info=info | {"model_context_window": 258_400})

    def turn(self, prompt: str) -> None:
        cwd, turn_id = str(self.repo.path), self.text.uuid()
        if not self.lines:
            self.record(
                "session_meta", id=self.id, timestamp=self.tick(), cwd=cwd,
                originator="codex_cli_rs", cli_version="0.104.0", source="cli",
                model_provider="openai", git={"branch": "main"},
                base_instructions={"text": " ".join(map(" ".join, self.text.sentences[:120]))},
            )  # fmt: skip
            self.message(
                "user", f"<environment_context>\n  <cwd>{cwd}</cwd>\n</environment_context>"
            )
        self.record("event_msg", type="task_started", turn_id=turn_id)
        self.record(
            "turn_context", turn_id=turn_id, cwd=cwd, approval_policy="on-request",
            sandbox_policy={"type": "workspace-write"}, model="gpt-5-codex", summary="auto",
        )  # fmt: skip
        self.message("user", prompt)
        self.record("event_msg", type="user_message", message=prompt, images=[])
        for _ in self.steps():
            if self.rng.random() < 0.6:
                thought = self.text.prose(2)
                self.record("event_msg", type="agent_reasoning", text=thought)
                self.record(
                    "response_item", type="reasoning", content=None,
                    summary=[{"type": "summary_text", "text": thought}],
                    encrypted_content="gAAAAA" + self.text.blob(self.text.size(1100, 0.6, 12_000)),
                )  # fmt: skip
            self.tool_call()
        answer = self.answer()
        self.record("event_msg", type="agent_message", message=answer)
        self.message("assistant", answer, phase="final_answer")
        self.token_count()
        self.record("event_msg", type="task_complete", turn_id=turn_id, last_agent_message=answer)

    def tool_call(self) -> None:
        self.counts["tool_calls"] += 1
        call_id, roll = f"call_{self.text.chars(24)}", self.rng.random()
        name, lines = self.file()
        if roll < 0.2:
            self.counts["file_edits"] += 1
            hunk = diff(self.text.window(lines, 5)[1], self.text.code(12))
            patch = "\n".join(
                ["*** Begin Patch", f"*** Update File: {name}", "@@", *hunk, "*** End Patch"]
            )
            tool, arguments = "apply_patch", {"patch": patch}
            output = f"Success. Updated the following files:\nM {name}\n"
        else:
            if roll < 0.55:
                start, shown = self.text.window(lines, 130)
                command, output = (
                    f"sed -n '{start + 1},{start + len(shown)}p' {name}",
                    "\n".join(shown),
                )
            else:
                command, output = self.shell()
            tool, arguments = "exec_command", {"cmd": command, "workdir": str(self.repo.path)}
            header = f"Wall time: {self.rng.random():.4f} seconds\nProcess exited with code 0"
            output = f"{header}\nOutput:\n{output}"
        self.record(
            "response_item",
            type="function_call",
            name=tool,
            arguments=encode(arguments),
            call_id=call_id,
        )
        self.token_count()
        self.record("response_item", type="function_call_output", call_id=call_id, output=output)


def numbered(lines: list[str], start: int) -> str:
    return "\n".join([f"{number:6}→{line}" for number, line in enumerate(lines, start + 1)])


def diff(old: list[str], new: list[str]) -> list[str]:
    return [f"-{line}" for line in old] + [f"+{line}" for line in new]


def generate(
    out: Path, megabytes: float, seed: int, repo_count: int, sessions: int = 0, days: int = DAYS
) -> Truth:
    rng = random.Random(seed)
    text, truth = Text(rng), Truth()
    names = [REPO_NAMES[i] if i < len(REPO_NAMES) else f"project{i}" for i in range(repo_count)]
    repos = [Repo.create(out / "repos" / name, text) for name in names]
    weights = [1 / rank for rank in range(1, repo_count + 1)]
    remaining = round(megabytes * MB)
    largest = max(remaining // 12, 1)
    written = 0
    while written < sessions if sessions else remaining > 0:
        kind = CodexSession if rng.random() < CODEX_SHARE else ClaudeSession
        start = START + timedelta(days=DAYS - days, seconds=rng.randrange(days * 86_400))
        session = kind(rng.choices(repos, weights)[0], text, truth, start)
        if sessions:
            size = max(1, remaining // (sessions - written))
        else:
            size = text.size(170_000, 1.5, min(largest, remaining))
        remaining -= session.write(out / "home", size)
        written += 1
    summary = {"seed": seed, "mb": megabytes, "repos": truth.totals(), **vars(truth)}
    (out / "truth.json").write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
    return truth


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path, help="new or empty folder to write to")
    parser.add_argument("--mb", type=float, required=True, help="transcript size in megabytes")
    parser.add_argument("--seed", type=int, required=True, help="random seed")
    parser.add_argument("--repos", type=int, default=5, help="number of repositories (default: 5)")
    parser.add_argument(
        "--sessions", type=int, default=0, help="this many, each of at least one turn"
    )
    args = parser.parse_args()
    if args.mb <= 0 or args.repos < 1:
        parser.error("--mb and --repos must be positive")
    if args.out.exists() and (not args.out.is_dir() or any(args.out.iterdir())):
        parser.error(f"{args.out} is not an empty folder")
    truth = generate(args.out.resolve(), args.mb, args.seed, args.repos, args.sessions)
    print(", ".join(f"{len(items)} {name}" for name, items in vars(truth).items()))


if __name__ == "__main__":
    main()
