import json
import shutil

import git_server
import pytest
from support import Person, on_terminal, reachable


@pytest.fixture
def server(remote):
    with git_server.serve(remote) as running:
        yield running
        running.shutdown()


def sign_in(person, password):
    (person.home / ".netrc").write_text(f"machine 127.0.0.1 login team password {password}\n")


def test_open_server_is_refused_even_with_credentials_at_hand(alice, server):
    sign_in(alice, "anything")
    assert alice.link(server.url, code=1)["error"]["kind"] == "remote_refused"
    assert alice.ask("status")["sync"]["remote"] is None


def test_server_with_a_password_works_until_it_is_opened(alice, server, remote):
    server.password = "sesame77"
    assert "refused your credentials" in alice.link(server.url, code=1)["error"]["message"]
    sign_in(alice, "sesame77")
    alice.chat("s1").prompt("first")
    alice.link(server.url)
    alice.push()
    alice.chat("s2").prompt("second")
    server.password = None
    assert "Anyone can read" in alice.push(code=1)["error"]["message"]
    assert ("first" in reachable(remote), "second" in reachable(remote)) == (True, False)


def test_doctor_names_a_remote_that_stopped_letting_us_in(alice, server):
    server.password = "sesame77"
    sign_in(alice, "sesame77")
    assert alice.link(server.url)["sync"]["last_pull"]
    (alice.home / ".netrc").unlink()
    alice.run("pull", code=1)
    assert "refused your credentials" in alice.run("doctor").stdout


def test_password_in_the_address_is_shown_and_committed_nowhere(alice, server):
    server.password = "sesame77"
    shown = alice.run(
        "init", "--remote", server.url.replace("//", "//team:sesame77@"), "--project-file"
    )
    assert (
        "sesame77"
        not in shown.stdout + alice.run("push", "--yes").stdout + alice.run("status").stdout
    )
    assert json.loads((alice.repo / ".backstory.json").read_text())["remote"] == server.url
    assert [place for place in alice.holds("sesame77") if "repos.yaml" not in place.name] == []


def test_when_a_request_cannot_tell_the_person_is_asked_once(alice, server):
    server.password, server.sign_in_page = "sesame77", True
    sign_in(alice, "sesame77")
    assert alice.ask("init", "--remote", server.url, code=2)["error"]["kind"] == "unverified_remote"
    assert "Is it private?" in on_terminal(alice, "init", "--remote", server.url, typed="y\n")
    alice.note("hello")
    assert alice.push()["commit"]


def test_the_codes_own_repositories_are_refused(alice, tmp_path):
    code = tmp_path / "code.git"
    alice.git("clone", "-q", "--bare", alice.repo, code)
    alice.git("remote", "add", "mirror", code)
    (tmp_path / "alias").symlink_to(code)
    for address in (
        "https://github.com/ACME/shop",
        tmp_path / "alias",
        f"file://{code}",
        ".",
        "skpi",
    ):
        assert "a repository of its own" in alice.link(address, code=1)["error"]["message"]
    other = alice.checkout("other")
    (other / "app.py").write_text("x")
    alice.git("add", "-A", cwd=other)
    alice.git("commit", "-qm", "Code", cwd=other)
    assert "not look like a history store" in alice.link(other / ".git", code=1)["error"]["message"]
    for address in ("ext::sh -c id", "-oProxyCommand=x", "git://127.0.0.1/x"):
        alice.ask("init", f"--remote={address}", code=2)


def test_missing_remote_is_created_private_with_gh(alice, remote):
    gh = alice.home / "bin/gh"
    gh.parent.mkdir()
    gh.write_text(
        f'#!/bin/sh\necho "$@" >> ~/gh.log\n[ "$1" != repo ] || git init -q --bare {remote}\n'
    )
    gh.chmod(0o755)
    alice.env["PATH"] = f"{gh.parent}:{alice.env['PATH']}"
    alice.git("config", "--global", f"url.{remote.parent}/.insteadOf", "git@github.com:acme/")
    status = alice.ask("init", env={"LSL_HISTORY_AUTO": "yes"})
    assert status["linked"]["remote"] == "git@github.com:acme/shop-history.git"
    assert (
        "repo create --private -- github.com/acme/shop-history"
        in (alice.home / "gh.log").read_text()
    )
    assert reachable(remote) == ""


def test_unattended_stays_local_and_asks_next_time(alice, remote):
    alice.env["LSL_HISTORY_REMOTE_TEMPLATE"] = str(remote.parent / "{project}-history.git")
    assert alice.ask("init", "--yes")["linked"] is None
    assert alice.ask("init", env={"LSL_HISTORY_AUTO": "no"})["linked"] is None
    assert f"Created {remote}" in on_terminal(alice, "init", typed="\n")
    assert "Where should" not in on_terminal(alice, "init")


def test_mistyped_remote_is_not_created_unasked(alice, bob, remote):
    alice.link(remote)
    alice.note("hello")
    alice.push()
    typo = remote.with_name("shop-histroy.git")
    assert "Create it?" in on_terminal(bob, "init", "--remote", str(typo), typed="n\n")
    on_terminal(bob, "init", typed=f"{typo}\nn\n{remote}\n")
    assert (typo.exists(), bob.notes()) == (False, ["hello"])


def test_cloned_project_file_only_suggests(alice, bob, team, remote):
    carol = Person(bob.home.parent / "carol", "carol")
    suggestion = {"project": "acme/shop", "remote": str(remote), "auto_push": True}
    (carol.repo / ".backstory.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(suggestion).encode())
    carol.git("remote", "remove", "origin")
    status = carol.ask("init", "--yes", env={"LSL_HISTORY_AUTO": "yes"})
    assert (status["project"], status["linked"]) == ("acme/shop", None)
    assert "Pulled 1 session" in on_terminal(carol, "init", typed="\n")
    shown = alice.run("init", "--project-file").stdout
    assert ("only has to confirm" in shown, f"init --remote {remote}" in shown) == (False, True)
    assert json.loads((alice.repo / ".backstory.json").read_text()) == {"project": "acme/shop"}


@pytest.mark.parametrize("linked_while_empty", [True, False])
def test_joining_takes_the_stores_id_and_keeps_local_work(alice, bob, remote, linked_while_empty):
    bob.git("remote", "remove", "origin")
    bob.chat("b1").prompt("bob's work")
    bob.init()
    bob.note("bob's note")
    alice.link(remote)
    if linked_while_empty:
        bob.link(remote)
    alice.note("alice's note")
    alice.push()
    if not linked_while_empty:
        bob.link(remote)
    bob.push()
    assert alice.ask("pull")["problems"] == {}
    assert alice.sessions()["b1"]["project"] == bob.ask("status")["project"] == "acme/shop"
    assert alice.notes() == ["alice's note", "bob's note"]
    assert alice.graph() == bob.graph()
    bob.ask("setup", "--project", "other", code=1)


def test_another_projects_store_is_not_joined_by_accident(alice, team, remote):
    other = alice.checkout("billing", "git@github.com:acme/billing.git")
    assert alice.link(remote, cwd=other, code=2)["error"]["kind"] == "shared_project_id"
    assert alice.sessions(cwd=other) == {}
    assert "alpha plan" not in alice.git(
        "cat-file", "--batch-all-objects", "--batch", cwd=other / ".backstory"
    )


def test_link_follows_a_move_and_no_successor_inherits_it(alice, team, remote):
    moved = alice.repo.rename(alice.home / "moved")
    assert alice.ask("status", cwd=moved)["sync"]["remote"] == str(remote)
    alice.checkout("shop")
    assert alice.ask("init", "--yes")["sync"]["remote"] is None


def test_repos_file_as_people_type_it(alice, remote):
    alice.init()
    path = alice.home / ".backstory/repos.yaml"
    text = f"\ufeff# mine\r\nrepos:\r\n  ~/shop/:\r\n    remote: {remote}  # the NAS\r\n"
    path.write_bytes(text.encode())
    assert alice.ask("status")["sync"]["remote"] == str(remote)
    alice.init(cwd=alice.checkout("other"))
    assert "# mine" in path.read_text()
    assert "# the NAS" in path.read_text()
    path.write_text("repos:\n  a: b\n c: d\n")
    assert "line 3" in alice.ask("pull", code=1)["error"]["message"]


def test_work_of_a_lost_home_folder_is_still_pushed(alice, bob, team, remote):
    alice.chat("s2").prompt("never pushed")
    alice.run("import")
    for folder in (".backstory", ".claude"):
        shutil.rmtree(alice.home / folder)
    alice.link(remote)
    assert [session["id"] for session in alice.push()["pushed"]["sessions"]] == ["s2"]
    bob.run("pull")
    assert sorted(bob.sessions()) == ["s1", "s2"]


def test_knowledge_only_survives_a_lost_home_folder(alice, remote):
    alice.chat("s1").prompt("hello")
    alice.link(remote, "--share", "knowledge")
    shutil.rmtree(alice.home / ".backstory")
    alice.link(remote)
    assert alice.push()["pushed"]["sessions"] == []


def test_joining_a_store_of_another_name_needs_a_yes(alice, bob, remote):
    alice.link(remote)
    alice.note("x")
    alice.push()
    bob.git("remote", "set-url", "origin", "git@github.com:bob/fork.git")
    assert bob.ask("init", "--remote", remote, code=2)["error"]["kind"] == "other_project"
    assert bob.link(remote)["project"] == "acme/shop"


def test_linking_sends_no_knowledge_that_was_there_before(alice, remote):
    alice.init()
    alice.note("from before")
    alice.link(remote)
    assert (reachable(remote), alice.notes()) == ("", ["from before"])
