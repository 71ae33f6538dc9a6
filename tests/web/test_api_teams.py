"""The API across projects: what a person selects, and what an agent is told."""

import pytest
from web_support import in_process

from backstory.services.knowledge import knowledge
from backstory.services.project import project_at
from backstory.services.teams import team_editing, team_matrix

NAMES = ("shop", "ledger", "secret")
QUESTION = "why do the quokka webhooks time out behind the gateway?"


@pytest.fixture
def api(alice):
    """Each project's session and lesson are newer than the one's before."""
    for day, name in enumerate(NAMES, 1):
        repo = alice.repo if day == 1 else alice.checkout(name, f"git@github.com:acme/{name}.git")
        alice.chat(name, repo, f"2026-03-0{day}T10:00:00").prompt(f"Tidy the {name} imports")
        alice.init(cwd=repo)
        lesson = f"The quokka webhooks time out behind the gateway in {name}."
        knowledge.add(project_at(repo), lesson, "gotcha")
    client = in_process(alice.home)
    pay, hidden = {"repos": ["~/shop", "~/ledger"]}, {"repos": ["~/secret"]}
    assert put(client, teams={"pay": pay, "hidden": hidden}).status_code == 200
    return client


def put(api, **body):
    return api.put("/api/teams", json=body)


def told(api, **body):
    answer = api.post("/api/retrieve", json={"query": QUESTION, **body}).json()
    names = {item["project"].removeprefix("acme/") for item in answer["items"]}
    assert names == {name for name in NAMES if f"in {name}." in answer["markdown"]}
    return names


def test_teams_filter_before_paging_and_the_selection_is_the_default(api):
    def newest(**parameters):
        def get(path):
            return api.get(path, params={"limit": 1, **parameters}).json()

        pages = [get(f"/api/coding/{tier}") for tier in ("observations", "digests", "insights")]
        entities, spans = get("/api/v1/entities"), get("/api/coding/lsl/sessions")["data"]
        rows = [page["data"][0] for page in pages] + [entities["data"][0]["metadata"]]
        rows += spans["sessions"] + get("/api/v1/sessions")["sessions"]
        (project,) = {row["project"] for row in rows}
        (total,) = {page["total"] for page in (*pages, entities, spans)}
        return project, total

    assert newest() == newest(teams="") == newest(teams="Pay, hidden") == ("acme/secret", 3)
    assert newest(teams="pay") == ("acme/ledger", 2)
    assert newest(teams="acme/shop") == ("acme/shop", 1)
    secret = api.get("/api/v1/entities").json()["data"][0]["id"]

    assert put(api, active=["pay"]).json()["active"] == ["pay"]
    assert newest() == ("acme/ledger", 2)
    assert newest(teams="hidden") == ("acme/secret", 1)
    assert api.get("/api/v1/search?q=secret&keyword=true").json()["hits"] == []
    assert api.get("/api/v1/sessions/secret").status_code == 404
    assert api.delete(f"/api/v1/entities/{secret}").status_code == 404

    unplaced = api.post("/api/v1/entities", json={"name": "A fact"})
    assert "acme/ledger, acme/shop" in unplaced.json()["error"]["hint"]
    placed = api.post("/api/v1/entities", json={"name": "x", "metadata": {"project": "acme/shop"}})
    assert placed.json()["data"]["metadata"]["project"] == "acme/shop"


def test_retrieve_keeps_the_walls_whatever_is_selected(api, alice, monkeypatch):
    shop = {"cwd": str(alice.repo / "src")}
    for active in ([], ["hidden"]):
        put(api, active=active)
        assert told(api, context=shop) == {"shop", "ledger"}
        assert told(api, context={"project": "acme/shop"}) == {"shop", "ledger"}
        assert told(api, context=shop | {"project": "acme/secret"}) == {"shop", "ledger"}
        assert told(api, context=shop, teams=["hidden"]) == {"shop"}
        assert told(api, context=shop | {"teams": "hidden,pay"}) == {"shop", "ledger"}
        assert told(api, teams="hidden") == {"secret"}
        assert told(api) == told(api, teams=[" "]) == set()
        assert told(api, context={"cwd": str(alice.home)}, teams=["hidden"]) == set()
        assert told(api, context={"project": "unknown"}, teams=["hidden"]) == set()
    assert len(told(api, context=shop, budget=100)) == 1
    assert told(api, context=shop | {"session": "live"})
    assert not told(api, context=shop | {"session": "live"})
    monkeypatch.setenv("CODING_TEAMS", "hidden")
    assert told(api, context=shop) == {"shop"}


def test_an_edit_is_whole_and_keeps_what_was_typed(api, alice):
    file = alice.home / ".backstory/teams.yaml"
    typed = (
        "teams:\n  # Ours\n  pay:\n    repos:\n      # Old\n      - {path: ~/gone, id: acme/shop}\n"
    )
    file.write_text(typed + "active: [pay]\n")
    before = file.read_text()
    for status, body in [
        (404, {"teams": {"new": {}, "pay": {"repos": ["~/nowhere"]}}}),
        (404, {"teams": {"new": {}}, "active": ["unknown"]}),
        (400, {"teams": {"pay": None}}),
        (400, {"teams": {"pay": {"label": " "}}}),
        (400, {"teams": {"pay": {"repo": []}}}),
        (400, {"teams": {"no spaces": {}}}),
    ]:
        assert (put(api, **body).status_code, file.read_text()) == (status, before)

    (team,) = put(api, teams={"pay": {"repos": ["~/gone", "ledger"]}}).json()["teams"]
    assert {member["project"] for member in team["projects"]} == {"acme/shop", "acme/ledger"}
    assert file.read_text().startswith(typed)
    assert put(api, teams={"pay": {"repos": []}}).json()["teams"][0]["projects"] == []
    assert put(api, teams={"pay": None}, active=[]).json()["teams"] == []
    assert "# Ours" in file.read_text()
    assert "# Old" in file.read_text()

    file.write_text("teams: [")
    assert api.get("/api/v1/entities").status_code == 409


def test_a_cell_of_the_matrix_is_set_and_cleared(api):
    def members():
        return {row.project for row in team_matrix.matrix().repos if "shop" in row.teams}

    keys = {row.project: row.key for row in team_matrix.matrix().repos}
    team_editing.edit({"shop": {}})
    team_matrix.set_member("shop", keys["acme/ledger"], False)
    assert members() == {"acme/shop"}
    team_matrix.set_member("shop", keys["acme/ledger"], True)
    assert members() == {"acme/shop", "acme/ledger"}
    team_matrix.set_member("shop", keys["acme/shop"], False)
    assert members() == {"acme/ledger"}


def test_a_pull_only_project_is_read_and_never_written(alice, bob, remote):
    bob.link(remote)
    lesson = bob.note("Bob's lesson")
    bob.push()
    api = in_process(alice.home)
    put(api, teams={"pay": {"repos": [str(remote)]}})
    assert api.get("/api/v1/entities").json()["total"] == 0
    assert api.post("/api/teams/sync").json()["clones"][0]["project"] == "acme/shop"
    assert api.get("/api/kb/layout").json()["projects"]["acme/shop"]["kind"] == "shared"
    path = f"/api/v1/entities/{lesson}"
    assert api.get(path).json()["data"]["description"] == "Bob's lesson"
    for refused in (
        api.put(path, json={"description": "Mine"}),
        api.delete(path),
        api.post("/api/v1/entities", json={"description": "Mine"}),
    ):
        assert "read-only" in refused.json()["error"]["message"]
    (alice.repo / ".coding").mkdir()
    (found,) = api.post("/api/teams/discover").json()["repositories"]
    assert found["path"] == str(alice.repo)
