"""Who may choose a Mubit destination, and where its key goes."""

import json
import re

import pytest
from support import Person, on_terminal

from backstory.config.bindings import Choice
from backstory.config.project_file import NAME
from backstory.model import addresses
from backstory.model.errors import BadUsage
from backstory.model.mubit import mubit_wire as wire
from backstory.services.mubit import mubit_linking
from backstory.services.project import project_at

pytest_plugins = ["mubit_server", "hub_support"]

QUIETLY = "init", "--yes", "--no-auto-sync"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" HTTPS://Hub.Example.com/ ", "https://hub.example.com"),
        ("hub.example.com:8443/mubit/", "https://hub.example.com:8443/mubit"),
        ("localhost:3000", "http://localhost:3000"),
        ("http://[::1]:3000", "http://[::1]:3000"),
        ("http://hub.example.com", None),
        ("http://localhost.example.com", None),
        ("http://127.0.0.1.example.com", None),
        ("http://localhost:sesame@example.com", None),
        ("https://hub.example.com/?key=sesame", None),
        ("https://hub.example.com:99999", None),
        ("", None),
    ],
)
def test_addresses(typed, meant):
    if meant:
        assert addresses.endpoint(typed) == meant
    else:
        with pytest.raises(BadUsage) as refusal:
            addresses.endpoint(typed)
        assert "sesame" not in refusal.value.message


def test_only_a_typed_key_of_mubits_own_means_the_hosted_service(monkeypatch):
    """This only chooses an address. Nothing is sent."""
    choice = mubit_linking.endpoint(None, None, "mbt_acme_key_secret")
    assert (choice.value, mubit_linking.is_approved(choice)) == (wire.HOSTED, True)
    assert mubit_linking.endpoint(None, None, f"mbt_{'a' * 8}_{'b' * 48}") is None
    assert mubit_linking.endpoint(None, None, "mbt_local_key_secret") is None
    monkeypatch.setenv("MUBIT_API_KEY", "mbt_acme_key_secret")
    assert not mubit_linking.is_approved(mubit_linking.endpoint(None, None, None))


def test_a_variable_or_a_cloned_file_approves_nothing(alice, bob, mubit, monkeypatch):
    env = {"MUBIT_ENDPOINT": mubit.url, "MUBIT_API_KEY": mubit.key}
    assert alice.ask(*QUIETLY, env=env)["sync"]["remote"] is None
    refusal = alice.ask(*QUIETLY, "--mubit-api-key", mubit.key, env=env, code=2)["error"]
    assert f"--mubit-endpoint {mubit.url}" in refusal["hint"]
    (bob.repo / ".backstory.json").write_text(json.dumps({"mubit": mubit.url}))
    bob.run(*QUIETLY, "--mubit-api-key", "any", code=2)
    assert mubit.requests == []

    env |= {"CODAPH_MUBIT_RUN_SCOPE": "Session"}
    assert "Share through" in on_terminal(alice, "init", "--auto-sync", typed="y\ny\n", **env)
    status = alice.ask("status")["sync"]
    assert (status["auto_push"], status["mubit"]["runId"]) == (True, "codaph:acme/shop:<session>")
    # A key in the environment was not set for an address that a cloned file names.
    monkeypatch.setenv("MUBIT_API_KEY", "other")
    assert mubit_linking.known_key(project_at(alice.repo), Choice(f"{mubit.url}/b", NAME)) is None


def test_both_of_a_project_files_remotes_are_offered_and_a_bad_one_stops_nothing(
    alice, bob, mubit, remote
):
    (alice.repo / ".backstory.json").write_text(
        json.dumps({"remote": str(remote), "mubit": mubit.url})
    )
    env = {"MUBIT_ENDPOINT": mubit.url, "MUBIT_API_KEY": mubit.key}
    on_terminal(alice, "init", "--no-auto-sync", typed="\ny\n", **env)
    assert alice.ask("status")["sync"]["remote"] == f"{remote} and {mubit.url}"
    (bob.repo / ".backstory.json").write_text('{"mubit": "not an address"}')
    shown = on_terminal(bob, "init", "--no-auto-sync", typed="skip\n")
    assert all(words in shown for words in ("Mubit is not linked", "is set up"))


def test_the_key_stays_private_and_follows_no_redirect(alice, mubit):
    alice.chat("s1").prompt("alpha")
    alice.run(
        *QUIETLY, "--mubit-endpoint", mubit.url, "--mubit-api-key", "-", stdin=f"{mubit.key}\r\n"
    )
    said = ""
    for status in (307, 401):
        mubit.troubles = {"ingest": [status]}
        said += alice.run("push", "--yes", code=1).stderr + alice.run("doctor", "--json").stdout
    assert all(words in said for words in ("No redirect", "Bearer [key]"))
    assert mubit.key not in said
    assert mubit.calls("moved") == []
    (path,) = alice.holds(mubit.key)
    assert (path.name, path.stat().st_mode & 0o777) == ("keys.json", 0o600)
    alice.run("pull", env={"MUBIT_API_KEY": "other", "MUBIT_ENDPOINT": f"{mubit.url}/other"})
    assert "needs a key" in alice.run(*QUIETLY, "--mubit-endpoint", f"{mubit.url}/b", code=2).stderr
    alice.run(*QUIETLY, "--local")
    assert (alice.holds(mubit.key), alice.ask("status")["sync"]["mubit"]) == ([], None)


def test_a_wrong_key_or_address_links_nothing(alice, mubit):
    for url, key, said in ((mubit.url, "wrong", "401"), (f"{mubit.url}/x", mubit.key, "404")):
        done = alice.run(*QUIETLY, "--mubit-endpoint", url, "--mubit-api-key", key, code=1)
        assert said in done.stderr
    assert "colon" in mubit.link(alice, "--project", "a:b", code=1)["error"]["message"]
    assert alice.ask("status")["sync"]["remote"] is None


def test_setup_and_the_health_fields(alice, mubit, remote):
    alice.link(remote)
    alice.run("sync", "setup", "--auto-push", "--yes")
    alice.run("setup", "--mubit-endpoint", mubit.url, "--mubit-api-key", mubit.key)
    assert mubit.requests == []
    alice.run("init", "--mubit", "--project-file")
    assert json.loads((alice.repo / ".backstory.json").read_text())["mubit"] == mubit.url
    alice.chat("s1").prompt("alpha")
    assert alice.ask("sync", "--trigger", "post-commit")["pushed"]
    assert not mubit.holds("alpha")  # The word that was given for git is for git alone.
    alice.run("setup", "--mubit-run-scope", "session")
    alice.run("pull", "--refresh", "--timeline-limit", "50")
    assert "Mubit run scope: session, repoId: acme/shop" in alice.run("status").stdout
    assert "Mubit runtime: enabled" in alice.run("doctor").stdout
    health = alice.ask("status")["sync"]["mubit"]
    assert health["lastSuccessAt"]
    names = "requestedTimelineLimit consecutiveSameSnapshotCount suspectedServerCap lastError"
    assert [health[name] for name in names.split()] == [50, 1, False, None]
    assert alice.ask("init", "--no-mubit")["sync"]["remote"] == str(remote)


def join(person, hub, actor, **options):
    token = hub.token(actor, "acme/shop", **options)
    assert not re.match(wire.HOSTED_KEY, token)
    return person.run(*QUIETLY, "--mubit-endpoint", hub.url, "--mubit-api-key", token)


@pytest.mark.real
def test_a_hub_names_the_author_and_nobody_gets_anothers_credit(alice, bob, hub, remote, tmp_path):
    carol = Person(tmp_path.resolve() / "carol", "carol")
    bob.link(remote)
    bob.chat("b1").prompt("by git only")
    bob.note("from bob")
    bob.push()
    alice.link(remote)
    alice.chat("s1").prompt("alpha").answer("done")
    alice.note("from alice")
    assert "knows you as a.smith" in join(alice, hub, "a.smith").stderr
    assert any("Left out: 1 record" in note for note in alice.push()["notes"])
    join(carol, hub, "carol")
    assert {id_: s["actor"] for id_, s in carol.sessions().items()} == {"s1": "a.smith"}
    assert [(e["text"], e["actor"]) for e in carol.ask("kb", "list")["entities"]] == [
        ("from alice", "a.smith")
    ]
    join(bob, hub, "bob")
    for person in (bob, alice):
        person.run("pull", "--refresh")
        assert (len(person.events("s1")), person.notes()) == (3, ["from alice", "from bob"])
        assert len(person.sessions()["s1"]["contributors"]) == 1
    alice.push()
    assert "Nothing to push" in alice.run("push").stdout
    found = carol.ask("ask", "--mubit", "alpha")
    assert (found["mode"], found["citations"][0]["session"]) == ("quoted", "s1")


@pytest.mark.real
def test_a_token_names_the_project_and_may_only_read(alice, bob, hub):
    alice.chat("s1").prompt("huge " + "x y " * 3_000_000).prompt("small")
    join(alice, hub, "alice")
    alice.push()
    bob.git("remote", "remove", "origin")
    bob.chat("b1").prompt("beta")
    assert "Joined the project acme/shop" in join(bob, hub, "bob", access="read").stdout
    assert ["characters cut" in e["text"] for e in bob.events("s1")] == [True, False]
    assert "can only read" in bob.run("push").stdout
    assert "Link one that can write" in bob.run("forget", "s1", "--yes", code=1).stdout


@pytest.mark.real
def test_a_teammates_scrubbed_event_is_not_sent_under_our_name(alice, bob, hub, remote):
    bob.chat("b1").prompt("use zebra-quartz here")
    for person in (bob, alice):
        person.link(remote)
        join(person, hub, person.name)
        person.push()
    bob.run("init", "--no-mubit", "--no-auto-sync")
    bob.run("scrub", "--yes", stdin="zebra-quartz")
    alice.push()
    assert (hub.holds("zebra-quartz"), hub.holds("here")) == (False, False)
