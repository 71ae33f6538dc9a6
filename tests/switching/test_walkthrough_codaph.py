"""Codaph's team workflows, typed with only the changes that docs/coming-from.md gives."""

import fcntl
import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from driving import driven, opened
from hooks_support import end_turn, eventually, queued
from walking import answers, sync_log, types

from backstory.cli import main
from backstory.system import locks

pytestmark = pytest.mark.real

pytest_plugins = ["mubit_server"]

ALICES, BOBS = "Refactor auth to rotate tokens", "Cover auth with tests"


def team_init(mubit):
    return (
        f"backstory init --mubit-api-key {mubit.key} --mubit-project-id owner/repo"
        f" --mubit-run-scope project --mubit-actor-id alice --mubit-endpoint {mubit.url}"
    )


def health(person):
    return person.ask("status")["sync"]["mubit"]


def shares(person, session):
    person.chat(session).prompt(f"Work on {session}")
    types(person, "backstory push --yes")


def has(person, session):
    """Looks at the files, since a command would first do what the hooks have queued."""
    return any(person.store.glob(f"history/*/*/{session}.*"))


@pytest.fixture
def chat(alice):
    chat = alice.chat("s1").prompt(ALICES)
    chat.reply({"type": "thinking", "thinking": "A stolen token must expire."})
    return chat.edit("auth.py", "a", "by_alice").answer("Tokens rotate hourly.")


@pytest.fixture
def team(alice, bob, mubit, chat):
    types(alice, team_init(mubit))
    types(alice, "backstory push --yes")
    types(bob, team_init(mubit).replace("alice", "bob"))


def test_a_team_sets_up_and_sees_each_others_work(alice, bob, mubit, chat):
    for person in (alice, bob):
        person.git("config", "user.name", "Someone Else")
    types(alice, f"{team_init(mubit)} --project-file")
    alice.git("add", ".backstory.json")
    alice.git("commit", "-m", "Name the project")
    assert alice.git("status", "--porcelain") == ""
    assert mubit.key not in alice.git("show")
    assert "1 session" in types(alice, "backstory sync | grep 'To push'")
    assert not mubit.holds(ALICES)
    assert "Pushed." in answers(alice, "backstory push", "y")

    bob.git("fetch", alice.repo, "main")
    bob.git("reset", "--hard", "FETCH_HEAD")
    bob.chat("b1").prompt(BOBS)
    types(bob, f"backstory setup --mubit-api-key {mubit.key} --mubit-endpoint {mubit.url}")
    shown = answers(bob, "backstory init --mubit-actor-id bob", "y", "y")
    assert f"Share through {mubit.url}" in shown
    assert "Pulled 1 session" in shown
    bob.git("commit", "--allow-empty", "-m", "He agreed to push automatically")
    types(bob, "backstory sync")
    assert "Pulled 1 session" in types(alice, "backstory pull")

    for person in (alice, bob):
        assert {s["actor"] for s in person.sessions().values()} == {"alice", "bob"}
        assert "repoId: owner/repo" in types(person, "backstory status | grep repoId")
        assert "Mubit run scope: project" in types(person, 'backstory status | grep "run scope"')
    assert "Mubit runtime: enabled" in types(bob, "backstory doctor")
    runs = {f"codaph{kind}:owner/repo" for kind in ("", "-prompts", "-sessions", "-diffs")}
    assert {entry["run_id"] for entry in mubit.timeline} == runs


def test_who_and_where_come_from_flags_then_variables_then_settings_then_git(alice):
    def bound(line="backstory init", **env):
        types(alice, line, env=env)
        status = alice.ask("status")
        return status["project"], status["actor"]

    assert bound() == ("acme/shop", "alice")
    types(alice, "backstory setup --mubit-project-id owner/repo")
    assert bound("backstory setup --mubit-actor-id bob") == ("owner/repo", "bob")
    assert bound(CODAPH_PROJECT_ID="a/one", CODAPH_ACTOR_ID="carol") == ("a/one", "carol")
    assert bound(MUBIT_PROJECT_ID="a/two", CODAPH_PROJECT_ID="a/one") == ("a/two", "carol")
    flags = "backstory init --mubit-project-id owner/repo --mubit-actor-id alice"
    assert bound(flags, MUBIT_PROJECT_ID="a/two", CODAPH_ACTOR_ID="dan") == ("owner/repo", "alice")
    assert bound("backstory sync", CODAPH_ACTOR_ID="dan") == ("owner/repo", "alice")


def test_run_scope_is_chosen_in_three_ways(alice, bob, mubit, team):
    def scope(line, **env):
        types(alice, line, env=env)
        return types(alice, 'backstory status | grep -o "Mubit run scope: [a-z]*"').split()[-1]

    assert scope("backstory init", CODAPH_MUBIT_RUN_SCOPE="session") == "session"
    shares(alice, "s2")
    assert "codaph:owner/repo:s2" in {entry["run_id"] for entry in mubit.entries}
    assert "Pulled 1 session" in types(bob, "backstory pull")
    assert scope("backstory init --mubit-run-scope project") == "project"
    assert scope("backstory setup --mubit-run-scope session") == "session"
    assert scope("backstory setup --mubit-run-scope project") == "project"


def test_run_scope_is_not_dropped_in_silence_with_no_link(alice):
    assert "did nothing" in alice.run("init", "--mubit-run-scope", "session").stderr
    assert "session" in types(alice, 'backstory setup --mubit-run-scope session | grep "run scope"')


@driven
async def test_a_session_is_reviewed_by_contributor(alice, bob, mubit, team, chat):
    resumed = bob.chat("s1", start="2026-03-03T10:00:00")
    shutil.copy(chat.path, resumed.path)
    resumed.count = 50
    resumed.prompt(BOBS).edit("test_auth.py", "a", "by_bob")
    bob.run("import", resumed.path.parent)
    types(bob, "backstory push --yes")
    types(alice, "backstory pull")

    async with opened(alice.repo) as ui:
        await ui.press("enter", "c")
        assert ui.chosen.split()[:5] == ["│▎alice", "1", "1", "1", "1"]
        assert all(text in ui.pane("trace") for text in (ALICES, "A stolen token", "auth.py"))
        await ui.press("down")
        assert ui.chosen.split()[:5] == ["│▎bob", "1", "1", "0", "1"]
        await ui.press("enter")
        assert ALICES not in ui.pane("prompts")
        assert "by_bob" in ui.pane("diff")
        await ui.press("f", "f")
        assert BOBS not in ui.pane("prompts")
        assert "by_alice" in ui.pane("diff")

        await ui.press("m", "ctrl+t")
        assert BOBS in await ui.type([*"cover", "enter"])
        assert mubit.calls("query")[-1]["query"] == "cover"


def test_queries_and_snapshots_reach_a_teammates_work(bob, mubit, team):
    def sent(route, *names):
        return [mubit.calls(route)[-1][name] for name in names]

    query, run = "backstory mubit query", "codaph:owner/repo"
    shown = types(bob, f'{query} "what changed in auth" --run {run} --limit 10')
    assert ALICES in shown
    assert "alice, 2026-03-02" in shown
    assert ALICES in types(bob, f'{query} "why refactor it?" --session s1')
    types(bob, f'{query} "auth" --run {run}')
    assert sent("query", "run_id", "limit", "mode") == [run, 8, "direct_bypass"]
    types(bob, f'{query} "auth" --run {run} --limit 10 --mode direct_bypass --lane hdql_query')
    assert sent("query", "limit", "direct_lane") == [10, "semantic_search"]
    assert "owner/repo" in bob.run("mubit", "query", "auth", "--run", "codaph:a/b", code=2).stderr

    shown = types(bob, f"backstory mubit snapshot --run {run} --timeline-limit 1000 --refresh")
    assert "Tokens rotate hourly." in shown
    assert sent("snapshot", "run_id", "timeline_limit", "refresh") == [run, 1000, True]
    types(bob, "backstory mubit snapshot")
    assert sent("snapshot", "timeline_limit", "refresh") == [500, False]


def test_status_tells_whether_syncing_is_healthy(alice, bob, mubit, team):
    before = health(bob)
    shares(alice, "s2")
    types(bob, "backstory pull --refresh")
    after = health(bob)
    assert after["lastSuccessAt"] > before["lastSuccessAt"]
    assert min(after[n] for n in ("receivedTimelineCount", "lastImported", "lastDeduplicated")) > 0
    assert (after["consecutiveSameSnapshotCount"], after["lastError"]) == (0, None)
    types(bob, "backstory pull --refresh")
    assert ", 0 imported" in types(bob, "backstory status | grep 'Last read'")

    mubit.is_down = True
    types(bob, "backstory pull", code=1)
    assert mubit.url in types(bob, "backstory status | grep Failed")
    assert health(bob)["lastError"]
    assert sync_log(bob)[-1]["error"]


@pytest.fixture
def with_worker(bob, team):
    del bob.env["BACKSTORY_WORKER"]
    yield
    types(bob, "backstory uninstall --all")


def test_hooks_capture_at_once_and_pull_when_the_cooldown_is_over(alice, bob, with_worker):
    def commit_brings(session):
        bob.git("commit", "--allow-empty", "-m", "More")
        eventually(lambda: has(bob, session) and not queued(bob), 30)

    def last_pull_was(seconds_ago):
        state = json.loads((bob.state / "sync.json").read_text())
        state["last_attempt"] = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).isoformat()
        (bob.state / "sync.json").write_text(json.dumps(state))

    types(bob, "backstory sync setup")
    for hooked in ("shop/.git/hooks/post-commit", "shop/.git/hooks/pre-push", ".codex/hooks.json"):
        assert "backstory-hook" in (bob.home / hooked).read_text()
    assert "backstory-hook" in (bob.home / ".gemini/settings.json").read_text()
    shown = types(bob, "backstory status | grep Auto-sync")
    assert "enabled (post-commit:on, agent-complete:on" in shown
    assert "cooldown=600s" in shown
    end_turn(bob, bob.chat("turn").prompt(BOBS))
    eventually(lambda: has(bob, "turn") and not queued(bob), 30)

    shares(alice, "s2")
    last_pull_was(400)
    bob.chat("b1").prompt(BOBS)
    commit_brings("b1")
    assert not has(bob, "s2")
    switches = '{\n"autoPullOnSync": true,\n"remotePullCooldownSec": 300  // shorter\n}'
    (bob.home / ".backstory/settings.json").write_text(
        f'// by hand\n{{"projects": {{"{bob.repo}": {{"syncAutomation": {switches}}}}}}}'
    )
    assert "cooldown=300s" in types(bob, "backstory status")
    commit_brings("s2")

    shares(alice, "s3")
    assert "Pulled 1 session" in types(bob, "backstory pull")


def test_a_busy_lock_queues_hooks_and_holds_up_a_person(alice, team, monkeypatch, capsys):
    assert locks.PATIENCE == 30
    monkeypatch.setattr(locks, "PATIENCE", 0.1)
    monkeypatch.chdir(alice.repo)
    alice.chat("s2").prompt("Work on s2")
    with (alice.state / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        alice.git("commit", "--allow-empty", "-m", "More")
        pending = health(alice)["pendingTrigger"]
        assert pending["pending"]
        assert pending["source"] == "post-commit"
        assert main.run(["sync"]) == 3
        assert "Another" in capsys.readouterr().err
        waiting = alice.start("sync")
        assert not has(alice, "s2")
    # Its holder has gone without deleting the file.
    assert waiting.wait(60) == 0
    assert has(alice, "s2")
    assert not health(alice)["pendingTrigger"]["pending"]
