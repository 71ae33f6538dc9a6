"""Copilot CLI's forks and earlier versions, which the scripted samples do not show."""

import json

import pytest
from test_samples import lay_out

MAIN = "ad05ee44-e4f7-451c-a933-0770d8815713"


def rows(*records):
    return "".join(
        json.dumps({"type": kind, "data": data, "id": str(n), "timestamp": "2027-02-01T10:00:00Z"})
        + "\n"
        for n, (kind, data) in enumerate(records)
    )


def imported(person, *records):
    start = {"sessionId": "s1", "context": {"cwd": str(person.repo)}}
    path = person.home / ".copilot/session-state/s1.jsonl"
    path.parent.mkdir(parents=True)
    path.write_text(rows(("session.start", start), *records))
    assert person.init()["imported"]["problems"] == []


def call(name, args, **result):
    return (
        ("tool.execution_start", {"toolCallId": "1", "toolName": name, "arguments": args}),
        ("tool.execution_complete", {"toolCallId": "1", "success": True, "result": result}),
    )


def test_a_fork_holds_only_what_is_new(alice):
    [(path, data)] = lay_out(alice, "copilot/full").items()
    alice.init()
    before = alice.sessions()
    header, _, copied = data.decode().partition("\n")
    fork = path.parent.with_name("fork") / path.name
    fork.parent.mkdir()
    new = rows(("user.message", {"content": "And now?"}))
    fork.write_text(f"{header.replace(MAIN, 'fork')}\n{copied}{new}")
    alice.run("import")
    sessions = alice.sessions()
    made = sessions.pop("fork")
    assert (made["parent"], made["relation"], made["prompts"]) == (MAIN, "fork", 1)
    assert (made["files"], made["model_calls"], sessions) == ([], 0, before)


@pytest.mark.parametrize("second", [(3000, 50), (4000, 70)], ids=["this run", "all runs"])
def test_totals_at_shutdown_count_each_run_once(alice, second):
    def run(said, fresh, output):
        usage = {"inputTokens": fresh, "outputTokens": output}
        yield "assistant.message", {"content": "ok", "outputTokens": said}
        yield "session.shutdown", {"modelMetrics": {"m": {"usage": usage}}}
        yield "session.resume", {}

    imported(alice, *run(20, 1000, 20), *run(50, *second))
    tokens = alice.sessions()["s1"]["tokens"]
    assert (tokens["input"], tokens["output"]) == (4000, 70)


def test_only_a_persons_words_are_prompts(alice):
    refusal = {"kind": "denied-interactively-by-user", "feedback": "Use the queue"}
    imported(
        alice,
        ("user.message", {"content": "Fix it", "transformedContent": "Fix it quokka"}),
        ("user.message", {"content": "quokka", "source": "skill-pdf"}),
        ("user.message", {"content": "Go on", "isAutopilotContinuation": True}),
        ("user.message", {"content": "From a colleague", "source": "agent-7"}),
        ("permission.completed", {"result": refusal}),
        *call("bash", {"command": "backstory search x"}, content="<command with shellId: 7 …>"),
        *call("read_bash", {"shellId": "7"}, content="quokka"),
    )
    assert [e["text"] for e in alice.events("s1", "prompt")] == ["Fix it", "Use the queue"]
    assert alice.holds("quokka") == []


def test_edits_without_a_list_of_files(alice):
    patch = "*** Begin Patch\n*** Update File: a.py\n-a\n+b\n*** Delete File: b.py\n*** End Patch"
    shown = "diff --git a/x/a.py b/x/a.py\n@@ -3,1 +3,1 @@\n-a\n+b\n"
    imported(
        alice,
        *call("apply_patch", patch, content="Modified", detailedContent=shown),
        *call("view", {"path": "c.py"}, content="a", detailedContent=shown),
        *call("str_replace_editor", {"command": "create", "path": "d.py", "file_text": "d\n"}),
    )
    assert [(e["path"], e["change"], e.get("text", "")) for e in alice.events("s1", "edit")] == [
        ("a.py", "update", "@@ -3,1 +3,1 @@\n-a\n+b"),
        ("b.py", "delete", ""),
        ("d.py", "add", "@@ -0,0 +1,1 @@\n+d"),
    ]
