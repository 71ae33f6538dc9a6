"""`demo`: the real commands, on a sample, in a folder that is deleted afterwards."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from backstory.cli import options, output
from backstory.cli.output import styled
from backstory.model.errors import BackstoryError
from backstory.system import wire
from backstory.system.git import Git

SAMPLE = Path(__file__).with_name("sample")
_PASSED_ON = ("PATH", "TERM", "NO_COLOR", "LANG", "LC_ALL", "TZ", "PYTHONPATH")
_CODE = {
    "shop/auth.py": "COOKIE_MINUTES = 15\nRENEW_ON_REQUEST = True\n",
    "shop/payments.py": "from shop import provider\n\nBACKOFF_SECONDS = 7\n",
    "shop/refunds.py": "from shop import provider\n\n\n# Called by the nightly job.\n"
    "def refund(order):\n"
    '    provider.refund(order.charge_id, idempotency_key=f"refund-{order.id}")\n',
}
_COMMITTER = {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in {"NAME": "Alice", "EMAIL": "", "DATE": "2026-11-10T16:00:00Z"}.items()
}


class Teammate:
    """A made-up person with a home folder, a checkout and the sample's transcripts."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name, self.home = name, folder / name
        self.checkout = self.home / "shop"
        self.checkout.mkdir(parents=True)
        git = Git(self.checkout / ".git")
        git.run("init", "--quiet", "--initial-branch=main")
        git.run("config", "core.bare", "false")
        git.run("config", "remote.origin.url", "https://github.com/acme/shop.git")
        for path, content in _CODE.items():
            (self.checkout / path).parent.mkdir(exist_ok=True)
            (self.checkout / path).write_text(content)
        git = Git(self.checkout / ".git", self.checkout)
        git.run("add", *_CODE)
        git.run("commit", "-m", "Fix refunds, retries and log-outs", env=_COMMITTER)
        for source in (SAMPLE / name).rglob("*.jsonl"):
            target = self.home / f".{source.relative_to(SAMPLE / name)}"
            target.parent.mkdir(parents=True, exist_ok=True)
            text = source.read_text("utf-8").replace("{repo}", json.dumps(str(self.checkout))[1:-1])
            target.write_text(text.replace("{password}", os.urandom(8).hex()), "utf-8")
        self.env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        self.env |= {"HOME": str(self.home), "PAGER": "cat", "BACKSTORY_WORKER": "0"}
        self.env["BACKSTORY_EMBEDDING_MODEL"] = "off"  # So that the demo downloads nothing.

    def run(self, remark: str, *arguments: str) -> None:
        output.say(styled(f"\n# {remark}", dim=True) if remark else "")
        output.say(styled(f"{self.name}$ backstory {shlex.join(arguments)}", fg="cyan", bold=True))
        command = wire.command(*arguments)
        with subprocess.Popen(
            command, cwd=self.checkout, env=self.env, stdin=subprocess.DEVNULL
        ) as process:
            try:
                code = process.wait()
            finally:  # It must be gone before its folder is deleted.
                process.terminate()
                process.wait()
        if code:
            raise BackstoryError("The demo stopped at that command.", hint="Its error is above.")


@options.command("demo", reports=False)
@click.option("--serve", is_flag=True, help="Go on to serve the dashboard on the sample.")
@options.port(0)
def demo_command(serve: bool, port: int) -> None:
    """Try it on a sample, touching nothing of yours."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="backstory-") as name:
        folder = Path(name).resolve()
        alice, bob = Teammate(folder, "alice"), Teammate(folder, "bob")
        link = "--remote", str(folder / "shop-history.git")
        alice.run("Alice has used Claude Code on the shop.", "init", "--actor", "alice", *link)
        alice.run("Each edit sits under its prompt. The password is gone.", "diff", "5677a250")
        alice.run("She sees what would leave, and shares it.", "push", "--yes")
        bob.run(
            "Bob uses Codex, and links the same private remote.", "init", "--actor", "bob", *link
        )
        bob.run("", "sessions")
        prompt = "could a Redis lock fix the duplicate refunds?"
        bob.run("What his agent is told when he proposes Alice's dead end.", "recall", prompt)
        bob.run("He wonders about a line that he did not write.", "why", "shop/refunds.py:6")
        bob.run("He asks about Alice's change.", "ask", "why is backoff 7 seconds?")
        if serve:
            bob.run("He puts the shop in a team.", "teams", "add", "payments", ".")
            with suppress(KeyboardInterrupt):
                bob.run("He opens the dashboard.", "serve", "--port", str(port))
