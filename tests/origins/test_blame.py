"""Which prompt a line is credited to."""

import json
import os
from datetime import UTC, datetime

import pytest
from authorship import Simulation, percentages
from support import on_terminal
from test_meaning import until

from backstory.attribution.claims import NEVER, SAME, Bid, Evidence, Window
from backstory.attribution.credit import Credits
from backstory.attribution.lines import Lines
from backstory.model.events import Event
from backstory.model.writes import DIFF, RESTATED, SUBSTITUTION, Write, writes_of
from backstory.services.origins import blaming
from backstory.services.project import project_at

REFUND = """\
def refund(order, provider):
    key = f'refund-{order.id}'

    return provider.refund(order.charge_id, amount=order.total, idempotency_key=key)
"""


def write(chat, path, content):
    """As the agent would: in the transcript and on disk."""
    target = os.path.join(chat.cwd, path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with open(target, "w") as file:
        file.write(content)
    return chat.call("Write", file_path=target, content=content).result("File created")


def commit(person, when, *flags, cwd=None):
    person.git("add", "-A", cwd=cwd)
    person.env |= {"GIT_AUTHOR_DATE": f"{when}Z", "GIT_COMMITTER_DATE": f"{when}Z"}
    person.git("commit", "-q", "-m", f"Work of {when[:10]}", *flags, cwd=cwd)


def owners(person, path, *arguments, **options):
    return [line["session"] for line in person.ask("blame", path, *arguments, **options)["lines"]]


def credited(now, *hunks):
    """For each line, the number of the write that gets it, or a dot."""
    file = Lines(now.split("\n"))
    credits = Credits(file, [Window(0, NEVER, NEVER)] * len(file.texts))
    for number, text in enumerate(hunks):
        form = RESTATED if text.startswith("@@ whole") else DIFF
        evidence = Evidence(number, number + 1, Write("f", text, form), SAME)
        credits.take(Bid(evidence, file).within(credits.windows))
    rows = credits.by_row()
    return "".join(str(rows[r].evidence.key) if r in rows else "." for r in range(len(file.texts)))


CALL = (
    "@@\n+def pay(order):\n+    send(order.charge, amount=order.total, retries=0xff)\n+    done()"
)


@pytest.mark.parametrize(
    ("now", "hunks", "expected"),
    [
        ("def pay(order):\n  send(\n    order.charge,\n    amount=order.total,\n"
         "    retries=0xFF,\n  )\n  done()", [CALL], "0000000"),
        ("def pay(order):\n  send(\n    order.charge,\n    amount=order.net,\n"
         "    retries=0xff,\n  )\n  done()", [CALL], "000.000"),
        ("def pay(order):\n    send(order.charge, amount=order.total)\n    done()", [CALL], "0.0"),
        ("x = compute(first_value, 'a')", ['@@\n+x = compute(\n+  first_value,\n+  "a",\n+)'], "0"),
        ("callback = handler()", ["@@\n+callback = handler"], "."),
        ("def mine():\n  return None\ndef theirs(value):\n  return None",
         ["@@\n+def theirs(value):\n+  return None"], "..00"),
        ("def mine():\n  return None", ["@@\n def gone(value):\n+  pass\n+  x = 1"], ".."),
        ("kept_by_hand = 1\nadded = 2", ["@@\n kept_by_hand = 1\n-added = 1\n+added = 2"], ".0"),
        ("limit = 100", ["@@\n+limit = 100", "@@\n-limit = 100\n+limit = 200",
                         "@@\n-limit = 200\n+limit = 100"], "2"),
        ("first_line = 1\nsecond_line = 2",
         ["@@\n+first_line = 1", "@@ whole\n+first_line = 1\n+second_line = 2"], "01"),
        ("if ready:\n  start_engine()",
         ["@@\n+start_engine()", "@@\n-start_engine()\n+if ready:\n+  start_engine()"], "10"),
    ],
    ids="split split-then-changed cut-short joined called common gone context back rewritten "
    "indented".split(),
)  # fmt: skip
def test_matching(now, hunks, expected):
    assert credited(now, *hunks) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat > a.py <<'EOF'\nx = 1 > y\nEOF\npytest", [("a.py", "+x = 1 > y", RESTATED)]),
        ('cd web && cat <<EOF >> "my file"\nx\nEOF', [("web/my file", "+x", DIFF)]),
        ("tee -a $OUT/b.txt <<-END >/dev/null\nx\n\tEND", [("/b.txt", "+x", DIFF)]),
        ("git apply <<EOF\n--- a/c\n+++ b/c\n@@ -1 +1 @@\n-x\n+y\nEOF", [("c", "+y", DIFF)]),
        ("echo 'dist/' >> .gitignore", [(".gitignore", "+dist/", DIFF)]),
        (r"sed -i '' 's/\bold\.a/new/g' d.go", [("d.go", "+new", SUBSTITUTION)]),
        ("python - <<E\nold = '''x'''\nnew = '''y'''\nopen('e.py', 'w').write(new)\nE",
         [("e.py", "+y", RESTATED)]),
        ("git commit -m \"$(cat <<'EOF'\necho 'x' > f\nEOF\n)\"", []),
        ("cat a.py 2>&1 | grep 'x = 1' > /dev/null", []),
    ],
)  # fmt: skip
def test_what_a_shell_command_writes(command, expected):
    call = Event("0" * 16, "call", datetime.now(UTC), tool="Bash", args={"command": command})
    assert [(w.path, w.hunks.split("\n")[-1], w.form) for w in writes_of(call)] == expected
    call.tool = "user_shell"
    assert writes_of(call) == []


def test_a_simulated_history(alice):
    simulation = Simulation(alice.home, alice.repo, alice.env, seed=1)
    simulation.run(branches=4)
    alice.init()
    project = project_at(alice.repo)
    tally = simulation.score(
        lambda path: [{"session": line.session} for line in blaming.blame(project, path).lines]
    )
    assert {"squash", "rebase", "cherry-pick", "rename", "move", "format"} <= set(simulation.done)
    assert percentages(tally)["precision"] >= 99
    assert percentages(tally)["recall"] >= 95


def test_a_teammates_prompt_is_found_in_any_worktree_and_git_is_left_alone(alice, bob, remote):
    chat = (
        alice.chat("s1").prompt("Make refunds idempotent").answer("Shall I?").prompt("Yes, go on")
    )
    write(chat, "pay/é f:1.py", REFUND)
    commit(alice, "2026-03-03T10:00:00")
    alice.link(remote)
    alice.push()
    bob.link(remote)
    bob.git("fetch", alice.repo, "main:hers")
    bob.git("worktree", "add", "-q", "../linked", "hers")
    bob.git("config", "blame.ignoreRevsFile", "missing")
    folder = bob.home / "linked/pay"
    (folder / "é f:1.py").write_text(
        "\ufeff" + REFUND.replace("key = f", "key = b"), newline="\r\n"
    )

    def stamps():
        return {path: path.stat().st_mtime_ns for path in (bob.repo / ".git").rglob("*")}

    before = stamps()
    first, changed, *rest = bob.ask("blame", "é f:1.py", cwd=folder)["lines"]
    assert (first["actor"], first["agent"], first["confidence"]) == ("alice", "claude", "low")
    assert (first["prompt"], first["text"]) == ("Make refunds idempotent", REFUND.split("\n")[0])
    assert rest[1]["commit"] == alice.git("rev-parse", "HEAD").strip()
    assert {changed[name] for name in ("session", "actor", "prompt", "confidence")} == {None}
    assert [line["session"] for line in rest] == ["s1", "s1"]
    then = bob.ask("blame", "pay/é f:1.py", "--rev", "hers")["lines"]
    assert {(line["session"], line["confidence"]) for line in then} == {("s1", "high")}
    assert bob.ask("why", "é f:1.py:4", cwd=folder)["stories"][0]["session"] == "s1"
    bob.run("review", alice.git("rev-parse", "HEAD~").strip(), cwd=folder)
    bob.run("handoff", "s1", cwd=folder)
    assert stamps() == before


def test_reading_rewriting_and_copying_earn_nothing_but_moving_and_the_shell_do(alice):
    (alice.repo / "old.py").write_text(hand := REFUND.replace("refund", "charge"))
    commit(alice, "2026-03-01T10:00:00")
    chat = alice.chat("s1").prompt("Tidy up").call("Read", file_path="old.py").result(hand)
    chat.shell(f"cat > old.py <<EOF\n{hand}LIMIT = 5\nEOF", "")
    write(chat, "a.py", REFUND)
    write(chat, "b.py", moved := REFUND.replace("order", "invoice"))
    alice.chat("s2").prompt("Rename").shell("sed -i 's/order.total/order.net/' old.py", "")
    net = hand.replace("order.total", "order.net")
    (alice.repo / "old.py").write_text(f"{net}LIMIT = 5\nmine = order.net\n")
    (alice.repo / "copy.py").write_text(REFUND)
    (alice.repo / "b.py").rename(alice.repo / "moved.py")
    alice.init()
    assert owners(alice, "old.py") == [None, None, None, "s2", "s1", None]
    assert owners(alice, "copy.py") == [None] * 4
    assert owners(alice, "moved.py") == ["s1"] * moved.count("\n")
    assert alice.ask("why", "moved.py:2")["stories"][0]["match"] == "moved"
    alice.run("forget", "s1", "--yes")
    assert owners(alice, "a.py") == [None] * 4


def test_a_subagents_lines_go_to_the_prompt_that_started_it(alice):
    alice.chat("s1").prompt("Make refunds idempotent")
    helper = alice.chat("s1", start="2026-03-02T10:05:00")
    helper.path, helper.count = helper.path.with_name("agent-a1.jsonl"), 100
    write(helper.prompt("Write refund()", isSidechain=True, agentId="a1"), "a.py", REFUND)
    alice.chat("s1", start="2026-03-02T11:00:00").prompt("Something else", uuid="later")
    alice.init()
    line = alice.ask("blame", "a.py")["lines"][0]
    assert (line["session"], line["subagent"]) == ("s1", "a1")
    assert line["prompt"] == "Make refunds idempotent"


def test_awkward_files_get_an_answer_or_a_reason(alice):
    write(alice.chat("s1").prompt("Refunds \x1b[2J\x07"), "gone.py", REFUND + "# \x1b]0;x\x07\n")
    (alice.repo / "logo.png").write_bytes(b"\x89PNG\0\0")
    (alice.repo / "empty").write_text("")
    commit(alice, "2026-03-03T10:00:00")
    alice.git("clone", "-q", "--depth=1", f"file://{alice.repo}", "../shallow")
    (alice.repo / "gone.py").unlink()
    commit(alice, "2026-03-04T10:00:00")
    (alice.repo / "huge.txt").write_text("line\n" * 2**20)
    (alice.repo / "folder").mkdir()
    alice.init()
    shown = on_terminal(alice, "blame", "gone.py", NO_COLOR="1")
    assert "┌ alice, claude, 2026-03-02, s1  Refunds" in shown
    assert "gone.py is deleted" in shown
    assert not {"\x1b", "\x07"} & set(shown)
    assert owners(alice, "empty") == []
    for arguments, reason in {
        ("logo.png",): "binary",
        ("huge.txt",): "over 4 MiB",
        ("folder",): "not a file",
        ("x" * 5000,): "no file",
        ("never.py",): "no file never.py",
        ("../.gitconfig",): "not a path in this repository",
        ("empty", "--rev=--output=x"): "no commit",
        ("gone.py", "--rev=HEAD"): "no file gone.py in commit",
    }.items():
        assert reason in alice.ask("blame", *arguments, code=None)["error"]["message"]
    shallow = alice.home / "shallow"
    alice.init(cwd=shallow)
    alice.run("import", alice.home / ".claude/projects", cwd=shallow)
    assert set(owners(alice, "gone.py", cwd=shallow)) == {"s1"}
    assert "unshallow" in alice.ask("review", "HEAD~1", cwd=shallow, code=1)["error"]["hint"]


@pytest.mark.parametrize("own_file", ["absent", "there", "later"])
def test_a_subagent_is_read_once_from_its_parents_progress_rows(alice, own_file):
    chat, helper = alice.chat("s1").prompt("Make refunds idempotent"), alice.chat("s1")
    helper.path, helper.count, helper.now = alice.home / "agent-a1.jsonl", 100, chat.now
    write(helper.prompt("Write refund()", isSidechain=True, agentId="a1"), "a.py", REFUND)
    for row in helper.path.read_text().splitlines():
        data = {"type": "agent_progress", "agentId": "a1", "message": json.loads(row)}
        chat.write(chat.line("progress", data=data))
    helper.answer("Written.")
    if own_file != "there":
        alice.init()
    if own_file != "absent":
        (folder := chat.path.parent / "s1/subagents").mkdir(parents=True)
        helper.path.rename(folder / helper.path.name)
        alice.init()
    line = alice.ask("blame", "a.py")["lines"][0]
    assert (line["subagent"], line["prompt"]) == ("a1", "Make refunds idempotent")
    kinds = [event["kind"] for event in alice.events("a1") if event["kind"] != "usage"]
    assert kinds == ["note", "call", "result", "edit"] + ["answer"] * (own_file != "absent")
    assert [event["kind"] for event in alice.events("s1")] == ["prompt"]


def test_a_submodules_file_is_not_said_to_be_uncommitted(alice):
    (alice.checkout("shop/vendor") / "a.py").write_text(REFUND)
    write(alice.chat("s1").prompt("Refunds"), "-a.py", REFUND)
    alice.init()
    assert "of its own" in alice.ask("why", "vendor/a.py:1", code=2)["error"]["message"]
    assert "backstory why ./-a.py:1" in alice.run("blame", "--", "-a.py").stdout


def test_the_worker_answers_alike_and_keeps_nothing(alice):
    write(alice.chat("s1").prompt("Make refunds idempotent"), "a.py", REFUND)
    alice.init()
    cold = alice.run("blame", "a.py").stdout
    alice.env["BACKSTORY_WORKER"] = "1"
    alice.run("import")
    until(lambda: alice.ask("status")["worker"])
    try:
        warm = alice.run("blame", "a.py", env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert warm.stdout == cold
        assert "click" not in warm.stderr
        alice.run("forget", "s1", "--yes")
        assert owners(alice, "a.py") == [None] * 4
    finally:
        alice.run("uninstall")
    until(lambda: not list((alice.home / ".backstory").glob("*.sock")))
