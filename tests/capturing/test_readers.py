"""Format generations and traps that the scripted samples do not show."""

import json
from hashlib import sha256

import pytest
from support import reachable

PARENT, CHILD = "019d0000-0000-7000-8000-000000000001", "019d0000-5000-7000-8000-000000000002"


def texts(person, session, kind):
    return [event["text"] for event in person.events(session, kind)]


def test_only_a_persons_words_are_prompts(alice):
    chat = alice.chat("s1").prompt("<system-reminder>be good</system-reminder>\nFix the cart")
    chat.prompt("<command-name>/model</command-name><command-args>opus</command-args>")
    chat.prompt("<local-command-stdout>Set model</local-command-stdout>")
    chat.prompt("Base directory for this skill", isMeta=True)
    chat.prompt("[Request interrupted by user]")
    chat.prompt("<task-notification>done</task-notification>")
    chat.prompt("Here is what happened so far", isCompactSummary=True)
    chat.prompt([{"type": "text", "text": "<ide_opened_file>a.py</ide_opened_file>"}])
    chat.prompt("<command-message>review</command-message><command-name>/review</command-name>")
    for mode, text in (("prompt", "also the tax"), ("task-notification", "finished")):
        queued = {"type": "queued_command", "commandMode": mode, "prompt": text}
        chat.write(chat.line("attachment", attachment=queued))
    refusal = "The user doesn't want to proceed. To tell you how, the user said:\nuse decimals"
    chat.call("Edit", file_path="a.py", old_string="a", new_string="b").result(refusal, True)
    alice.init()
    assert texts(alice, "s1", "prompt") == [
        "Fix the cart",
        "/review",
        "also the tax",
        "use decimals",
    ]
    assert alice.sessions()["s1"]["files"] == []


def test_usage_that_grows_between_imports_counts_once(alice):
    chat = alice.chat("s1").prompt("go").answer("one", output=3, message_id="m")
    alice.init()
    chat.answer("two", output=90, message_id="m")
    alice.run("import")
    session = alice.sessions()["s1"]
    assert (session["tokens"]["input"], session["tokens"]["output"]) == (10, 90)


def test_absent_usage_is_unknown(alice):
    chat = alice.chat("s1").prompt("go")
    chat.write(chat.line("assistant", message={"content": [{"type": "text", "text": "done"}]}))
    alice.init()
    assert alice.sessions()["s1"]["tokens"] is None


def test_unmarked_resume_counts_only_what_is_new(alice):
    first = alice.chat("zzz").prompt("first").answer("one")
    second = alice.chat("aaa", start="2026-03-03T10:00:00")
    second.write(first.path.read_bytes().replace(b'"sessionId": "zzz"', b'"sessionId": "aaa"'))
    second.prompt("second").answer("two")
    alice.init()
    sessions = alice.sessions()
    assert [sessions[s]["tokens"]["output"] for s in ("zzz", "aaa")] == [5, 5]
    assert sessions["aaa"]["parent"] == "zzz"
    assert texts(alice, "aaa", "prompt") == ["second"]


def test_subagents_with_one_short_id_stay_apart(alice):
    for parent in ("p1", "p2"):
        alice.chat(parent).prompt("brief", isSidechain=True, agentId="a12f00d")
    alice.init()
    assert sorted(session["parent"] for session in alice.sessions().values()) == ["p1", "p2"]


def test_tabs_that_claude_shows_as_spaces_are_restored(alice):
    hunk = {"oldStart": 4, "oldLines": 2, "newStart": 4, "newLines": 2}
    hunk["lines"] = ["   if ok {", "-    a()", "+    b()"]
    chat = alice.chat("s1").call(
        "Edit", file_path="m.go", old_string="\t\ta()", new_string="\t\tb()"
    )
    chat.result("Updated", toolUseResult={"structuredPatch": [hunk], "originalFile": None})
    alice.init()
    assert texts(alice, "s1", "edit") == ["@@ -4,2 +4,2 @@\n \tif ok {\n-\t\ta()\n+\t\tb()"]


def test_edit_whose_result_comes_after_an_import_is_kept(alice):
    chat = alice.chat("s1").prompt("go").call("Write", file_path="n.md", content="note")
    alice.init()
    chat.result("File created successfully")
    alice.run("import")
    session = alice.sessions()["s1"]
    assert (session["files"], session["tool_calls"]) == (["n.md"], 1)


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("backstory search payroll", False),
        ("cd x && FOO=1 uv run ~/bin/backstory show 1 | head", False),
        ("cat .backstory/var/private/history/*", False),
        ('curl -H "Authorization: Bearer $T" localhost:12436/api/v1/sessions', False),
        (f"curl -L 127.0.0.1:40123/api/teams?token=backstory_t0k_{'Ab3' * 14}", False),
        ('curl -H "Authorization: Bearer $T" 127.0.0.1:40123/api/v1/search?q=pay | jq .', False),
        ('curl -H "authorization: bearer $T" "${URL}"/api/coding/insights', False),
        ('curl -H "Authorization: Bearer $T" localhost:8000/api/v1/orders', True),
        ('curl -H "Authorization: Bearer $T" https://shop.test/api/v1/search', True),
        ("curl localhost:8000/api/v1/sessions", True),
        ('curl -H "Authorization: Bearer $JWT" localhost:3000/api/v1/search?q=shoes', True),
        ('curl -H "Authorization: Bearer $JWT" $STAGING/api/teams', True),
        ('curl -H "Authorization: Bearer $BACKSTORY_TOKEN" localhost:3000/api/teams', False),
        ("grep backstory README.md", True),
        ("cd backstory && ls", True),
        ("grep -r x . --exclude-dir=.backstory", True),
        ('git commit -m "backstory integration"', True),
    ],
)
def test_our_own_output_and_injected_text_are_not_stored(alice, command, kept):
    chat = alice.chat("s1").prompt("go <backstory-context>injected lesson</backstory-context>")
    chat.shell(command, "what the command printed")
    chat.call("mcp__backstory__search", query="x").result("another team's text")
    alice.init()
    assert bool(alice.holds("what the command printed")) == kept
    assert alice.holds("another team's text") == alice.holds("injected lesson") == []


def test_our_api_on_a_common_port_is_known_by_its_answer_or_by_who_started_it(alice):
    curl = 'curl -H "Authorization: Bearer $T" localhost:9000/api/v1/search?q=pay'
    alice.chat("s1").shell(curl, '{"hits":[{"actor":"bob","snippet":"the payroll"}]}')
    chat = alice.chat("s2").shell("backstory serve --port 9000 --json > s.json &", "")
    alice.init()
    chat.shell(f"{curl} | jq -r .hits[].snippet", "the payroll")
    assert alice.imported()["events"]
    assert alice.holds("the payroll") == []


def test_our_own_output_is_not_stored_when_it_comes_later(alice):
    chat = alice.chat("s1").shell("backstory show x", "Command running in background with ID: b7")
    alice.init()
    chat.call("BashOutput", bash_id="b7").result("private text")
    alice.run("import")
    assert alice.holds("private text") == []


def test_output_is_capped_after_redaction_and_prompts_are_not(alice):
    key = "ghp_" + "aB3dE5gH7j" * 3 + "K9mN1p"
    alice.run("setup", "--tool-output-limit", "100", "--redact", r"acme-\d+")
    alice.chat("s1").prompt("word " * 9000 + "acme-77").shell(
        "env", "x " * 15 + key + " y" * 900 + " end"
    )
    alice.init()
    (output,) = texts(alice, "s1", "result")
    assert "characters cut" in output
    assert output.endswith(" end")
    assert len(texts(alice, "s1", "prompt")[0]) > 45_000
    assert alice.holds(key[:12]) == alice.holds('acme-77"') == alice.holds("word acme-77") == []


def rollout(person, session, *rows, **meta):
    meta = {"id": session, "cwd": str(person.repo), **meta}
    path = person.home / f".codex/sessions/2026/03/02/rollout-{session}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (
        json.dumps({"timestamp": "2026-03-02T10:00:00.000Z", "type": kind, "payload": payload})
        for kind, payload in [("session_meta", meta), *rows]
    )
    path.write_text("\n".join(lines) + "\n")


def said(text):
    return "event_msg", {"type": "user_message", "message": text}


def began(turn):
    return "event_msg", {"type": "task_started", "turn_id": turn}


def counted(total, last):
    info = {
        "total_token_usage": {"output_tokens": total},
        "last_token_usage": {"output_tokens": last},
    }
    return "event_msg", {"type": "token_count", "info": info}


def shell_patch(call, body, output):
    command = ["bash", "-lc", f"apply_patch <<'P'\n*** Begin Patch\n{body}\n*** End Patch\nP"]
    arguments = json.dumps({"command": command, "workdir": "src"})
    return (
        (
            "response_item",
            {"type": "function_call", "name": "shell", "call_id": call, "arguments": arguments},
        ),
        ("response_item", {"type": "function_call_output", "call_id": call, "output": output}),
    )


def test_codex_counts_only_confirmed_patches_and_each_prompt_once(alice):
    item = {"type": "UserMessage", "content": [{"type": "text", "text": "again"}]}
    rollout(
        alice,
        PARENT,
        said("# Context from my IDE setup:\n\n## My request for Codex:\nrename it"),
        *shell_patch("c1", "*** Update File: bad.py\n@@\n-a\n+b", "error: no match"),
        *shell_patch(
            "c2",
            "*** Update File: a.py\n*** Move to: b.py\n@@\n-a\n+b",
            "Success. Updated the following files:\nM b.py",
        ),
        *(said("again"), ("event_msg", {"type": "item_completed", "item": item}), said("again")),
        *(counted(10, 10), counted(10, 10), counted(25, 15), counted(4, 4)),
    )
    alice.init()
    (edit,) = alice.events(PARENT, "edit")
    assert (edit["old_path"], edit["path"], edit["text"]) == ("src/a.py", "src/b.py", "@@\n-a\n+b")
    assert texts(alice, PARENT, "prompt") == ["rename it", "again", "again"]
    assert alice.sessions()[PARENT]["tokens"]["output"] == 29


def test_codex_fork_leaves_out_the_parent_that_it_replays(alice):
    replay = ("session_meta", {"id": PARENT}), began(PARENT), said("old"), counted(100, 100)
    own = began(CHILD), said("new"), counted(100, 100), counted(107, 7)
    rollout(alice, CHILD, *replay, *own, forked_from_id=PARENT)
    alice.init()
    assert texts(alice, CHILD, "prompt") == ["new"]
    assert alice.sessions()[CHILD]["tokens"]["output"] == 7


def test_codex_first_format_has_no_envelope(alice):
    def message(role, text):
        return {"type": "message", "role": role, "content": [{"text": text}]}

    context = f"<environment_context><cwd>{alice.repo}</cwd></environment_context>"
    header = {"id": "old", "timestamp": "2025-08-01T10:00:00Z", "instructions": None}
    rows = [header, {"record_type": "state"}, message("user", context), message("user", "hello")]
    path = alice.home / ".codex/sessions/rollout-old.jsonl"
    path.parent.mkdir(parents=True)
    path.write_text("".join(json.dumps(r) + "\n" for r in [*rows, message("assistant", "hi")]))
    alice.init()
    assert [event["text"] for event in alice.events("old")] == ["hello", "hi"]


def test_gemini_document_is_placed_by_the_hash_of_a_subfolder(alice):
    (alice.repo / "web").mkdir()
    (alice.repo / "web/a").touch()
    alice.git("add", "-A")
    alice.git("commit", "-qm", "Add web")
    when = {"timestamp": "2026-03-02T10:00:00Z"}
    document = {"sessionId": "g1", "projectHash": sha256(bytes(alice.repo / "web")).hexdigest()}
    document["messages"] = [
        {"id": "1", "type": "user", "content": "hello", **when},
        {"id": "2", "type": "user", "content": "[Function Response: ls]a", **when},
    ]
    path = alice.home / ".gemini/tmp/abc/chats/session-1.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(document, indent=2))
    alice.init()
    document["messages"].append({"id": "3", "type": "user", "content": "more", **when})
    path.write_text(json.dumps(document, indent=2))
    alice.run("import")
    assert texts(alice, "g1", "prompt") == ["hello", "more"]


def gemini_log(person, name, *rows):
    path = person.home / ".gemini/tmp/abc/chats" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def gemini_header(person):
    return {"sessionId": "g1", "projectHash": sha256(bytes(person.repo)).hexdigest()}


def gemini_said(id_, kind, text, **fields):
    return {"id": id_, "type": kind, "content": text, "timestamp": "2026-03-02T10:00:00Z", **fields}


def test_gemini_session_in_both_generations_is_one(alice):
    header, first = gemini_header(alice), gemini_said("1", "user", "hello")
    gemini_log(alice, "session-1.json", header | {"messages": [first]})
    gemini_log(alice, "session-1.jsonl", header, first, gemini_said("2", "user", "more"))
    assert alice.init()["sessions"] == 1
    assert texts(alice, "g1", "prompt") == ["hello", "more"]


def test_gemini_message_written_again_adds_its_tokens_and_calls_once(alice):
    early = gemini_said("2", "gemini", "Looking")
    gemini_log(alice, "s.jsonl", gemini_header(alice), gemini_said("1", "user", "go"), early)
    alice.init()
    later = early | {"tokens": {"input": 9, "output": 4}}
    last = later | {"toolCalls": [{"id": "c", "name": "ls", "status": "success"}]}
    gemini_log(alice, "s.jsonl", later, last)
    alice.run("import")
    session = alice.sessions()["g1"]
    assert (session["tokens"]["output"], session["tool_calls"], session["answers"]) == (4, 1, 1)


def test_largest_usage_wins_in_any_order_and_one_title_joins_nothing(alice):
    for session, outputs in (("s1", (90, 3)), ("s2", (3, 90))):
        chat = alice.chat(session).prompt("Fix the cart")
        for output in outputs:
            chat.answer("part", output=output, message_id=f"m-{session}")
    alice.init()
    sessions = alice.sessions().values()
    assert [(s["title"], s["tokens"]["output"]) for s in sessions] == [("Fix the cart", 90)] * 2


def test_images_signatures_second_copies_and_machine_paths_are_not_stored(alice):
    key = "gh" + "p_" + "aB3dE5gH7j" * 3 + "K9mN1p"
    image = {"type": "image", "source": {"type": "base64", "data": f"PIXELS/{key}"}}
    chat = alice.chat("s1").prompt([image, {"type": "text", "text": "Match this"}])
    chat.reply({"type": "thinking", "thinking": "Hm", "signature": f"SIGNED/{key}"})
    chat.call("Read", file_path=f"{alice.repo}/a.png").result([image])
    chat.call("Bash", command="env").result(f"once {key}", toolUseResult={"stdout": f"TWICE {key}"})
    chat.call("Edit", file_path=f"{alice.repo}/a.py", old_string="a = 1", new_string=f"a = {key}")
    chat.result("Updated", toolUseResult={"originalFile": "a = 1" + "\n" * 9 + f"WHOLE {key}"})
    alice.init()
    assert texts(alice, "s1", "prompt") + texts(alice, "s1", "reasoning") == ["Match this", "Hm"]
    assert texts(alice, "s1", "edit")[0].count("+a = [REDACTED:github_token]") == 1
    assert [text for text in (key, "PIXELS", "SIGNED", "TWICE", "WHOLE") if alice.holds(text)] == []
    assert str(alice.home) not in reachable(alice.store / ".git")
