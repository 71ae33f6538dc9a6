"""`coding`'s workflows, typed with only the changes that docs/coming-from.md gives."""

import json
from pathlib import Path

import pytest
from hooks_support import fire
from ruamel.yaml import YAML
from support import reachable
from walking import answers, types
from web_support import serving

pytestmark = pytest.mark.real

QUESTION = "why do the quokka webhooks time out behind the gateway?"
ASKS = "Where should"
TEAMS = """\
teams:
  raas:
    label: RaaS
    kind: team                  # not a project
    repos:
      - ~/src/automations
      - https://git.invalid/me/shop-history.git   # never checked out here
      - { path: ~/src/x2, id: x }
    include: ['rapid-*']
  payroll:
active: [raas]                  # what I look at
discovery:
  roots: ['~']
  depth: 4
"""
HERE = ("automations", "x2", "rapid-ui", "payroll")
RAAS = {"acme/automations", "acme/x2", "acme/rapid-ui", "acme/shop"}


def lesson(place):
    return f"The quokka webhooks time out behind the gateway in {place}."


def answer_kept(person):
    path = person.home / ".backstory/repos.yaml"
    kept = YAML().load(path)["repos"][str(person.repo)] if path.exists() else {}
    return kept.get("remote") or ("skip" if kept.get("skip") else None)


@pytest.fixture
def launcher(alice, remote):
    """A program stands for Claude Code, and the suggested remote is on disk."""
    agent = alice.home / "bin/claude"
    agent.parent.mkdir()
    agent.write_text("#!/bin/sh\necho started\n")
    agent.chmod(0o755)
    alice.env["PATH"] = f"{agent.parent}:{alice.env['PATH']}"
    alice.env["LSL_HISTORY_REMOTE_TEMPLATE"] = f"{remote.parent}/{{project}}-history.git"
    alice.chat("s1").prompt("alpha plan")


@pytest.mark.parametrize("reply", ["", "skip"])
def test_first_launch_on_a_terminal_asks_once(alice, remote, launcher, reply):
    shown = answers(alice, "backstory run claude", reply)
    assert shown.index(ASKS) < shown.index(str(remote)) < shown.index("started")
    assert answer_kept(alice) == (reply or str(remote))
    assert answers(alice, "backstory run claude").strip() == "started"

    assert "history/" in alice.git("ls-files", cwd=alice.store)
    assert "var/" in alice.git("check-ignore", "var/x", cwd=alice.store)
    assert ".backstory" in (alice.repo / ".git/info/exclude").read_text()
    assert alice.git("status", "--porcelain") == ""


def test_unattended_launch_links_only_when_told_to(alice, remote, launcher):
    for env in ({}, {"LSL_HISTORY_AUTO": "no"}):
        assert types(alice, "backstory run claude", env=env) == "started\n"
        assert (answer_kept(alice), list(alice.sessions())) == (None, ["s1"])
    types(alice, "backstory run claude", env={"LSL_HISTORY_AUTO": "yes"})
    assert answer_kept(alice) == str(remote)
    assert reachable(remote) == ""


def test_linking_by_hand_can_leave_the_question_for_later(alice, remote, launcher):
    assert ASKS not in answers(alice, f"backstory init --cwd {alice.repo} --no-ask")
    assert answer_kept(alice) is None
    answers(alice, f"backstory init --cwd {alice.repo} --remote {remote} --no-ask")
    assert answer_kept(alice) == str(remote)


def test_launch_copies_an_old_layout_without_a_question(alice, launcher):
    old = alice.repo / ".specstory/history/2026-01-05_09-00Z-quokka.md"
    old.parent.mkdir(parents=True)
    text = "_**User (2026-01-05 09:00Z)**_\n\nFeed the quokka\n\n---\n\n_**Assistant**_\n\nDone.\n"
    old.write_text(text)
    types(alice, "backstory run claude")
    assert alice.found("quokka")
    assert old.read_text() == text


def test_sync_commits_everywhere_and_pushes_only_when_asked(alice, bob, remote, launcher):
    other = alice.checkout("ledger", "git@github.com:acme/ledger.git")
    alice.init(cwd=other)
    for person in (alice, bob):
        types(person, f"backstory init --remote {remote}")
    alice.chat("l1", other).prompt("ledger plan")
    alice.note(lesson("shop"), "--kind", "gotcha")
    bob.note("Deploy on Tuesdays.")

    types(alice, "backstory sync commit")
    assert "l1." in alice.git("ls-files", cwd=other / ".backstory")
    for shown in (
        types(alice, "backstory sync status"),
        types(alice, "backstory sync", cwd=alice.home),
    ):
        assert "acme/ledger" in shown
        assert "1 session, 1 knowledge change" in shown
    types(alice, "backstory sync")
    assert "--yes" in alice.run("sync", "--push", code=None).stderr
    assert "Push this?" in answers(alice, "backstory sync --push", "n")
    assert reachable(remote) == ""
    assert "Pushed." in answers(alice, "backstory sync --push", "y")

    assert "Pulled 1 session" in types(bob, "backstory sync pull --repo .")
    assert lesson("shop") in fire(bob, "prompt", prompt=QUESTION)
    types(bob, "backstory sync --push --yes")
    assert "1 knowledge change" in types(alice, "backstory sync pull")
    assert alice.graph() == bob.graph()
    assert len(alice.notes()) == 2


@pytest.fixture
def places(alice, bob, remote):
    """Alice has four checkouts. The shop is Bob's, and she has only its history's address."""
    bob.chat("shop").prompt("Tidy the shop imports")
    bob.link(remote)
    bob.note(lesson("shop"), "--kind", "gotcha")
    bob.push()
    alice.git("config", "--global", f"url.{remote.parent}/.insteadOf", "https://git.invalid/me/")
    found = {}
    for name in HERE:
        repo = found[name] = alice.checkout(f"src/{name}", f"git@github.com:acme/{name}.git")
        alice.chat(name, repo).prompt(f"Tidy the {name} imports")
        types(alice, "backstory init --local", cwd=repo)
        alice.run("kb", "add", lesson(name), "--kind", "gotcha", cwd=repo)
    (alice.home / ".backstory/teams.yaml").write_text(TEAMS)
    types(alice, "backstory sync", cwd=found["automations"])
    return found


def test_teams_decide_what_is_seen_told_and_served(alice, places):
    def told(cwd):
        said = fire(alice, "prompt", cwd.name, cwd, prompt=QUESTION)
        return {name for name in (*HERE, "shop") if lesson(name) in said}

    assert told(places["payroll"]) == {"payroll"}
    assert told(places["x2"]) - {"x2"}
    assert "payroll" not in told(places["rapid-ui"])
    assert told(alice.home) == set()
    assert set(alice.sessions(cwd=alice.home)) == {"automations", "x2", "rapid-ui", "shop"}
    assert set(alice.sessions(cwd=alice.home, env={"CODING_TEAMS": "payroll"})) == {"payroll"}
    assert list((alice.home / ".backstory/shared").rglob("shop.*.jsonl"))

    with serving(alice, alice.home) as served:
        api = served.api

        def projects(**parameters):
            def rows(path):
                return api.get(path, params=parameters).json()["data"]

            pages = [rows(f"/api/coding/{t}") for t in ("observations", "digests", "insights")]
            pages.append(rows("/api/coding/lsl/sessions")["sessions"])
            pages.append([entity["metadata"] for entity in rows("/api/v1/entities")])
            (found,) = {frozenset(row["project"] for row in page) for page in pages}
            return found

        def retrieved(**body):
            answer = api.post("/api/retrieve", json={"query": QUESTION, **body}).json()
            return {item["project"] for item in answer["items"]}

        listed = api.get("/api/teams").json()
        assert listed["active"] == ["raas"]
        members = {team["id"]: {p["project"] for p in team["projects"]} for team in listed["teams"]}
        assert members == {"raas": RAAS, "payroll": {"acme/payroll"}}
        assert projects() == RAAS
        assert projects(teams="raas,payroll") == RAAS | {"acme/payroll"}
        assert projects(teams="PAYROLL", limit=1) == {"acme/payroll"}

        payroll = {"acme/payroll"}
        assert retrieved(teams=["payroll"]) == retrieved(context={"teams": "payroll"}) == payroll
        assert retrieved(context={"cwd": str(places["payroll"])}) == payroll
        assert retrieved(context={"cwd": str(places["payroll"])}, teams=["raas"]) == payroll
        assert retrieved(context={"cwd": str(alice.home)}) == set()

        layout = api.get("/api/kb/layout").json()["projects"]
        assert (layout["acme/x2"]["kind"], layout["acme/shop"]["kind"]) == ("local", "shared")
        graph = Path(layout["acme/x2"]["file"])
        edited = json.loads(graph.read_text())
        edited["nodes"][0]["attributes"] |= {
            "description": "Edited by hand.",
            "updatedAt": "2100-01-01T00:00:00.000Z",
        }
        graph.write_text(json.dumps(edited))
        assert api.post("/api/kb/reload").json()["replaced"] == 1
        assert "Edited by hand." in api.get("/api/v1/entities").text
        assert api.get("/api/kb/layout", headers={"Authorization": ""}).status_code == 401
