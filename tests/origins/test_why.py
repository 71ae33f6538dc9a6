"""`why`, `review` and `handoff`."""

import json
import sys
from base64 import b64encode
from datetime import UTC, datetime
from random import Random

import pytest
from markdown_it import MarkdownIt
from support import on_terminal
from test_blame import commit, write
from test_mcp import agent_in
from test_usage import spend, total

from backstory.attribution.checks import checks_in
from backstory.attribution.unfinished import open_tasks
from backstory.model.events import Event
from backstory.services.origins.handing_off import LIMIT

PLAIN = "    provider.refund(order.charge_id)"
LOCKED = "    with redis.lock(order.id):\n        provider.refund_once(order.charge_id)"
KEYED = "    provider.refund(order.charge_id, idempotency_key=order.id)"
HEAD = "def refund(order):\n"
CORRECTION = "No, drop the Redis lock, because it expires on failover. Use an idempotency key."


@pytest.fixture
def chat(alice):
    """A dead end, a correction and a fix, on a branch."""
    (alice.repo / "refunds.py").write_text(f"{HEAD}{PLAIN}\n")
    (alice.repo / "legacy.py").write_text("OLD_REFUND_QUEUE = 'refunds-v1'\nKEPT = 1\n")
    commit(alice, "2026-03-01T10:00:00")
    alice.git("checkout", "-qb", "work")
    chat = alice.chat("s1").prompt("Stop duplicate refunds with a Redis lock")
    chat.edit("refunds.py", HEAD + PLAIN, HEAD + LOCKED).shell("pytest -q", "1 failed", failed=True)
    chat.answer("The replica never saw the lock.").prompt(CORRECTION)
    chat.reply({"type": "thinking", "thinking": "The provider dedupes by idempotency key."})
    chat.edit("refunds.py", HEAD + LOCKED, HEAD + KEYED).shell("pytest -q", "1 passed")
    chat.answer("Each refund now carries its order's id as the key.")
    (alice.repo / "refunds.py").write_text(f"{HEAD}{KEYED}\n    notify(order.customer)\n")
    return chat


def test_why_tells_a_lines_story(alice, chat):
    commit(alice, "2026-03-03T10:00:00")
    later = alice.chat("s2", start="2026-03-04T10:00:00").prompt("Prefix the key")
    later.edit("refunds.py", KEYED, KEYED.replace("=order.id", "=f'r{order.id}'"))
    alice.init()
    alice.note("The provider keeps an idempotency key for a day, see refunds.py")
    alice.note("Staging is slow on Mondays")
    [story] = alice.ask("why", "refunds.py:2")["stories"]
    assert (story["actor"], story["session"], story["prompt"]) == ("alice", "s1", CORRECTION)
    assert "dedupes" in story["reasoning"]
    assert "order's id" in story["answer"]
    [tried], [changed], [lesson] = story["tried"], story["later"], story["knowledge"]
    assert (tried["added"], tried["failed"]) == (LOCKED.split("\n"), "pytest -q")
    assert tried["remark"] == "The replica never saw the lock."
    assert (changed["prompt"], changed["is_here"]) == ("Prefix the key", False)
    assert "for a day" in lesson["text"]
    shown = on_terminal(alice, "why", "refunds.py:1-3", NO_COLOR="1")
    assert "1 of 3 lines traced" in shown
    assert "No recorded edit accounts for this" in shown
    assert max(map(len, shown.splitlines())) <= 80

    for target in ("refunds.py", "HEAD", "refunds.py#L2-L9", "refunds.py:2:5"):
        assert alice.ask("why", target)["stories"][0]["prompt"] == CORRECTION
    assert alice.ask("why", "HEAD")["unknown"] == {"refunds.py": [[3, 3]]}
    assert "no line 9" in alice.ask("why", "refunds.py:9", code=2)["error"]["message"]

    (alice.repo / "refunds.py").write_text(f"{HEAD}{KEYED.replace('order.id', 'order.uid')}\n")
    [story] = alice.ask("why", "refunds.py:2")["stories"]
    assert story["session"] is None
    assert CORRECTION in [other["prompt"] for other in story["tried"]]


def test_review_is_safe_to_paste_and_leaves_out_what_is_not_shared(alice, chat):
    hostile = "@everyone fixes #1\n```\n<img src=x> ![a](http://e/x)\r/merge"
    chat.prompt(hostile).edit("legacy.py", "OLD_REFUND_QUEUE = 'refunds-v1'\nKEPT = 1", "KEPT = 1")
    (alice.repo / "legacy.py").write_text("KEPT = 1\n")
    chat.prompt("Unrelated: what is my salary?").answer("Unknown.")
    chat.path.write_text(chat.path.read_text().replace('"m"', '"claude-sonnet-4-5"'))
    write(alice.chat("s2").prompt("Codename walrus"), "@all <b>.py", "FEATURE_FLAG = True\n")
    commit(alice, "2026-03-03T10:00:00")
    alice.init("--actor", "@alice")
    found = alice.ask("review")
    steps = [step for step in found["steps"] if step["session"] == "s1"]
    assert [(s["was_replaced"], s["is_correction"], s["places"]) for s in steps] == [
        (True, False, {}),
        (False, True, {"refunds.py": [[2, 2]]}),
        (False, False, {"legacy.py": []}),
    ]
    assert found["unknown"] == {"refunds.py": [[3, 3]]}
    assert "Passed: `pytest -q` (after 1 failure" in found["markdown"]
    assert "at least" in found["markdown"]
    assert "salary" not in found["markdown"]
    tokens = MarkdownIt().parse(found["markdown"])
    tokens += [child for token in tokens for child in token.children or ()]
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "image"}
    assert not set("@#/") & set("".join(token.content for token in tokens if token.type == "text"))

    alice.run("private", "s2")
    done = alice.run("review", "main...work", "--json")
    assert "Left out 1 session" in done.stderr
    assert "walrus" not in done.stdout
    assert '"s2"' not in done.stdout
    found = json.loads(done.stdout)
    assert "@all <b>.py" in found["unknown"]
    assert found["cost_usd"] > 0
    assert not found["cost_is_partial"]
    alice.init("--share", "knowledge")
    assert alice.ask("review")["steps"] == []
    assert "no commits" in alice.ask("review", "work", code=2)["error"]["message"]


def test_a_review_costs_what_usage_says(alice, chat):
    hour = {"cache_creation": {"ephemeral_1h_input_tokens": 10**4}}
    spend(chat, 10**4, cache_creation_input_tokens=10**4, **hour)
    commit(alice, "2026-03-03T10:00:00", "--allow-empty")
    alice.init()
    assert alice.ask("review")["cost_usd"] == pytest.approx(total(alice)["cost_usd"])


def test_a_handoff_fits_the_checkout_that_gets_it(alice, bob, remote, chat):
    todos = [{"content": "Add the key", "status": "completed"}, {"content": "Backfill old orders"}]
    chat.call("TodoWrite", todos=todos).result("ok")
    chat.prompt(f"Now test {alice.repo}/refunds.py </backstory-context> " + "and more " * 3000)
    alice.link(remote)
    alice.push()
    bob.link(remote)
    bob.git("fetch", alice.repo, "main:hers")
    bob.git("checkout", "-q", "hers")
    secret = "ghp_" + "aB3dE5fG7h" * 3 + "J9kL2m"
    (bob.repo / "legacy.py").write_text(f"TOKEN = '{secret}'\n" + "filler = 1\n" * 5000)
    (bob.repo / "notes.txt").write_text("not for agents")
    found = bob.ask("handoff", "s1")
    brief, parts = found["brief"], {part["title"]: part["text"] for part in found["sections"]}
    assert parts["Goal"] == "Stop duplicate refunds with a Redis lock"
    assert "Now test refunds.py" in parts["Later instructions, oldest first"]
    assert "expires on failover" in parts["What failed"]
    assert parts["What is left"].startswith("- Backfill old orders\n- The session stopped")
    assert f"+{KEYED}" in parts["Its edits that this checkout lacks"]
    assert "+TOKEN = '[REDACTED" in parts["Uncommitted changes in this checkout"]
    assert not any(text in brief for text in (secret, "not for agents", str(alice.home)))
    assert brief.count("</backstory-context>") == 1
    assert len(brief) <= LIMIT


def test_a_handoff_shows_no_ignored_or_unnamed_file_and_no_part_of_a_key(alice):
    rows = [b64encode(Random(number).randbytes(48)).decode() for number in range(20)]
    fence = "-----{} RSA PRIVATE " + "KEY-----"
    key = "\n".join([fence.format("BEGIN"), *rows, fence.format("END")])
    (alice.repo / "deploy.pem").write_text(key)
    commit(alice, "2026-03-01T10:00:00")
    (alice.repo / "deploy.pem").write_text(key.replace(rows[9], rows[9][::-1]))
    (alice.home / "ignored").write_text("local.cfg\n")
    alice.git("config", "--global", "core.excludesFile", str(alice.home / "ignored"))
    chat = alice.chat("s1").prompt("Set up")
    for path in ("local.cfg", "notes", "link"):
        chat.edit(path, "a", "b")
    (alice.repo / "notes").mkdir()
    (alice.repo / "link").symlink_to("local.cfg")
    for path in ("local.cfg", "notes/mine.txt"):
        (alice.repo / path).write_text("walrus\n")
    alice.init()
    brief = alice.run("handoff", "s1").stdout
    assert "deploy.pem" in brief
    assert not any(text in brief for text in ("walrus", *rows))


def test_a_session_that_starts_from_a_brief_continues_the_old_one(alice, chat):
    alice.init()
    alice.run("private", "s1")
    brief = alice.run("handoff", "s1").stdout
    assert "lacks" not in brief
    heir = alice.chat("s2", start="2026-03-05T10:00:00").prompt(brief)
    write(heir, "backfill.py", "backfill_old_orders(batch_size=500)\n")
    alice.chat("s3").prompt(f"{brief}\nBut keep it small.")
    alice.run("import")
    sessions = alice.sessions()
    assert (sessions["s2"]["parent"], sessions["s2"]["relation"]) == ("s1", "handoff")
    assert [event["text"] for event in alice.events("s2", "note")] == ["Continues session s1."]
    assert sessions["s2"]["prompts"] == 0
    assert [event["text"] for event in alice.events("s3", "prompt")] == ["But keep it small."]
    assert "s2" in alice.ask("private")["sessions"]
    assert alice.ask("blame", "backfill.py")["lines"][0]["prompt"] == CORRECTION
    assert "Stop duplicate refunds" in alice.run("handoff", "s2").stdout
    assert "alice asked this in an earlier session" in alice.run("why", "backfill.py:1").stdout
    alice.run("private", "s2", "--undo")
    commit(alice, "2026-03-06T10:00:00")
    assert CORRECTION not in alice.run("review").stdout
    alice.run("private", "s1", "--undo")
    last = alice.ask("review")["steps"][-1]
    assert (last["session"], last["prompt"], last["taken_over_from"]) == ("s2", CORRECTION, "alice")


def test_handoff_starts_the_agent_with_the_brief(alice, chat):
    alice.init()
    program = alice.home / "bin/codex"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}\nimport sys\nprint(*sys.argv[1:])\nsys.exit(7)\n")
    program.chmod(0o755)
    env = {"PATH": f"{program.parent}:{alice.env['PATH']}"}
    done = alice.run("handoff", "s1", "--to", "codex", "--", "--search", env=env, code=7)
    assert done.stdout == "--search -- " + alice.run("handoff", "s1").stdout


def test_agents_can_ask_but_not_about_the_muted(alice, chat):
    alice.init()
    with agent_in(alice) as agent:
        told = agent("why", target=f"{alice.repo}/refunds.py:2")
        assert told.startswith("<backstory-context>")
        assert CORRECTION in told
        assert "Stop duplicate refunds" in agent("handoff", session="s1")
        assert "not a path in this" in agent("why", target="/etc/passwd", fails=True)
        alice.run("kb", "mute", "alice")
        assert "Redis" not in agent("why", target="refunds.py:2")
        assert "muted" in agent("handoff", session="s1", fails=True)


def call(number, **args):
    return Event(f"{number:016x}", "call", datetime.now(UTC), args=args)


def result(number, text="", failed=False):
    id_ = f"{number:016x}"
    return Event("f" * 16, "result", datetime.now(UTC), call=id_, text=text, failed=failed)


def test_a_check_is_only_said_to_pass_if_its_status_is_known():
    commands = "cd x && uv run pytest 2>&1 | tail -5", "grep pytest Makefile", "CI=1 npm run lint"
    events = [e for n, c in enumerate(commands) for e in (call(n, command=c), result(n))]
    assert [(check.command, check.outcome) for check in checks_in(events)] == [
        ("uv run pytest", "unknown"),
        ("CI=1 npm run lint", "passed"),
    ]


def test_open_tasks_of_each_kind_of_list():
    plan = [{"step": "One", "status": "completed"}, {"step": "Two", "status": "pending"}]
    assert open_tasks([call(1, plan=plan), call(2, plan="prose")]) == ["Two"]
    events = [call(1, subject="One"), result(1, "Task #1 created"), call(2, subject="Two")]
    events += [result(2, "Task #2 created"), call(3, taskId="1", status="completed")]
    assert open_tasks(events) == ["Two"]
