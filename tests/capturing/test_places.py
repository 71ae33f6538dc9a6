"""Sessions reach the right project, under the right names."""

import shutil

import pytest
from test_readers import PARENT, rollout, said


def test_subfolders_symlinks_and_worktrees_are_one_project(alice):
    (alice.repo / "web").mkdir()
    (alice.home / "link").symlink_to(alice.repo)
    tree = alice.home / "tree"
    alice.git("worktree", "add", "-q", tree)
    alice.chat("sub", alice.repo / "web").edit("a.py", "1", "2")
    alice.chat("link", alice.home / "link/web").edit("a.py", "1", "2")
    alice.chat("tree", tree).edit("web/a.py", "1", "2")
    alice.chat("neighbour", alice.checkout("shop-two")).prompt("not ours")
    alice.chat("nested", alice.checkout("shop/vendor")).prompt("not ours")
    assert alice.init(cwd=tree)["store"] == str(alice.store)
    alice.chat("removed", tree).edit("web/a.py", "2", "3")
    alice.git("worktree", "remove", tree)
    alice.run("import", cwd=alice.repo / "web")
    files = {name: session["files"] for name, session in alice.sessions().items()}
    assert files == {name: ["web/a.py"] for name in ("sub", "link", "tree", "removed")}
    assert ".backstory" not in alice.git("status", "--porcelain")


def test_moved_checkout_keeps_its_identity_and_its_old_sessions(alice):
    old = alice.checkout("plain")
    project = alice.init(cwd=old)["project"]
    alice.chat("before", old).edit("a.py", "1", "2")
    new = old.rename(alice.home / "renamed")
    alice.chat("after", new).prompt("hello")
    alice.run("import", cwd=new)
    sessions = alice.sessions(cwd=new)
    assert {s["project"] for s in sessions.values()} == {project}
    assert (len(sessions), sessions["before"]["files"]) == (2, ["a.py"])
    alice.chat("successor", alice.checkout("plain")).prompt("another repository")
    assert alice.imported(cwd=new)["events"] == 0


def test_sessions_from_before_a_move_are_claimed_by_origin_or_on_request(alice):
    gone = alice.home / "gone"
    alice.chat("claude", gone).prompt("hello")
    origin = {"repository_url": "https://github.com/Acme/shop"}
    rollout(alice, PARENT, said("hello"), cwd=str(gone), git=origin)
    alice.init()
    assert list(alice.sessions()) == [PARENT]
    alice.run("projects", "--former-path", gone)
    alice.run("import")
    assert len(alice.sessions()) == 2


def test_copied_checkout_becomes_another_writer(alice):
    alice.chat("s1").prompt("hello")
    first = alice.init()["writer"]
    copy = shutil.copytree(alice.repo, alice.home / "copy")
    assert alice.ask("status", cwd=copy, code=1)["error"]["kind"] == "not_set_up"
    assert alice.init(cwd=copy)["writer"] != first
    assert alice.ask("status")["writer"] == first


@pytest.mark.parametrize("together", [True, False])
def test_each_edit_goes_to_the_repository_that_holds_the_file(alice, together):
    other = alice.checkout("billing")
    for repo in (alice.repo, other):
        alice.init(cwd=repo)
    chat = alice.chat("s1").prompt("shop only").edit("cart.py", "1", "2")
    chat.prompt("now billing").edit(other / "tax.py", "1", "billing_rate")
    alice.chat("s2", alice.home).prompt("diary").prompt("from home").edit(other / "b.py", "1", "2")
    for arguments in [("--all",)] if together else [(), ("--cwd", other)]:
        alice.run("import", *arguments)
    assert {k: s["files"] for k, s in alice.sessions().items()} == {"s1": ["cart.py"]}
    assert "billing_rate" not in alice.run("export", "s1").stdout
    there = [
        (e["kind"], e.get("path") or e["text"])
        for s in ("s1", "s2")
        for e in alice.events(s, cwd=other)
    ]
    assert there == [
        ("prompt", "now billing"),
        ("edit", "tax.py"),
        ("prompt", "from home"),
        ("edit", "b.py"),
    ]


@pytest.mark.parametrize(
    ("origin", "project"),
    [
        ("git@github.com:Acme/Api.git", "acme/api"),
        ("https://me:hunter2@github.com/acme/api/", "acme/api"),
        ("ssh://git@gitlab.example.com:2222/group/sub/api.git", "gitlab.example.com/group/sub/api"),
    ],
)
def test_project_comes_from_the_origin(alice, origin, project):
    status = alice.init(cwd=alice.checkout("api", origin))
    assert (status["project"], status["project_source"]) == (project, "git remote origin")


def test_identity_is_resolved_in_order(alice):
    def fresh(*flags, **env):
        status = alice.init(*flags, env=env)
        alice.run("purge", "--yes")
        return status["project"], status["actor"], status["actor_source"]

    gh = alice.home / "bin/gh"
    gh.parent.mkdir()
    gh.write_text("#!/bin/sh\nexit 4\n")
    gh.chmod(0o755)
    alice.env["PATH"] = f"{gh.parent}:{alice.env['PATH']}"
    assert fresh() == ("acme/shop", "alice", "git config user.name")
    (alice.home / ".gitconfig").unlink()
    assert fresh(USER="login")[1] == "login"
    gh.write_text("#!/bin/sh\necho octo\n")
    assert fresh(USER="login")[1:] == ("octo", "GitHub login")
    alice.run("setup", "--mubit-actor-id", "set", "--mubit-project-id", "set/p")
    assert fresh() == ("set/p", "set", "settings")
    env = {"MUBIT_PROJECT_ID": "env/p", "CODAPH_ACTOR_ID": "env"}
    assert fresh(**env) == ("env/p", "env", "environment variable CODAPH_ACTOR_ID")
    assert fresh("--mubit-project-id", "f/p", "--mubit-actor-id", "f", **env) == (
        "f/p",
        "f",
        "flag",
    )


def test_later_commands_use_what_was_bound(alice):
    alice.init()
    alice.chat("s1").prompt("hello")
    alice.run("import", env={"CODAPH_ACTOR_ID": "mallory", "MUBIT_PROJECT_ID": "other"})
    session = alice.sessions()["s1"]
    assert (session["actor"], session["project"]) == ("alice", "acme/shop")


def test_new_name_and_project_id_keep_the_history(alice):
    chat = alice.chat("s1").prompt("hello")
    alice.init()
    alice.run("setup", "--actor", "al", "--project", "acme/new")
    chat.prompt("again")
    alice.run("import")
    session = alice.sessions()["s1"]
    assert session["project"] == "acme/new"
    assert [(c["actor"], c["prompts"]) for c in session["contributors"]] == [
        ("alice", 1),
        ("al", 1),
    ]
    assert alice.ask("doctor")["ok"]


def test_a_variable_cannot_silently_join_unrelated_checkouts(alice):
    env = {"MUBIT_PROJECT_ID": "one"}
    alice.init(env=env)
    assert (
        "unrelated" in alice.init(cwd=alice.checkout("other"), env=env, code=2)["error"]["message"]
    )


def test_two_servers_on_one_host_are_not_silently_one(alice):
    first = alice.checkout("first", "https://git.test:8443/acme/api.git")
    alice.init(cwd=first)
    second = alice.checkout("second", "https://git.test:9443/acme/api.git")
    assert "unrelated" in alice.init(cwd=second, code=2)["error"]["message"]
    alice.git("clone", first, clone := alice.home / "clone")
    alice.git("remote", "set-url", "origin", "ssh://git@git.test:2222/acme/api", cwd=clone)
    assert alice.init(cwd=clone)["project"] == "git.test/acme/api"


@pytest.mark.parametrize("seen_since", [False, True])
def test_folder_that_two_projects_have_had_mixes_nothing(alice, seen_since):
    old = alice.checkout("api", "git@example.com:first/api.git")
    alice.chat("captured", old).prompt("walrus one")
    alice.init(cwd=old)
    alice.chat("missed", old).prompt("walrus two").edit("a.py", "a", "b")
    old = old.rename(alice.home / "api-old")
    if seen_since:
        alice.run("status", cwd=old)
    new = alice.checkout("api", "git@example.com:second/api.git")
    alice.chat("new", new).prompt("walrus three")
    alice.init(cwd=new)
    assert set(alice.found("walrus", cwd=new)) == {"new"}
    new.rename(alice.home / "api-new")
    alice.run("import", "--full", cwd=old)
    assert set(alice.found("walrus", cwd=old)) == {"captured"}
