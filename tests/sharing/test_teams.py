import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstory.model import scope
from backstory.model.scope import Repo, Team


@pytest.fixture
def repos(alice):
    """Each has one session, named like its project, that mentions a walrus."""
    places = {"web": "src/web-app", "api1": "one/api", "api2": "two/api", "hr": "hr"}
    found = {"shop": alice.repo}
    found |= {
        name: alice.checkout(place, f"git@example.com:acme/{name}.git")
        for name, place in places.items()
    }
    for name, repo in found.items():
        alice.chat(name, repo).prompt(f"Why does the walrus tusk crack in {name}?")
        alice.init(cwd=repo)
    return found


def write(person, text):
    (person.home / ".backstory/teams.yaml").write_bytes(text.encode())


def told(person, cwd, **env):
    items = person.ask("recall", "why does the walrus tusk crack?", cwd=cwd, env=env)["items"]
    return {session for item in items for session in item["sessions"]}


def seen(person, cwd, *flags, **env):
    return set(person.found("walrus", *flags, cwd=cwd, env=env))


def test_one_scope_rule(alice, repos):
    write(
        alice,
        "teams:\n  store: {repos: [~/shop], include: ['web-*']}\n"
        "  back: {repos: [~/shop, ~/one/api]}\n  hr:\nactive: [hr]\n",
    )
    assert told(alice, repos["shop"]) == {"shop", "web", "api1"}
    assert told(alice, repos["web"]) == {"shop", "web"}
    assert told(alice, repos["api2"]) == {"api2"}
    assert told(alice, repos["shop"], CODING_TEAMS="back, hr") == {"shop", "api1"}
    assert told(alice, alice.home) == told(alice, alice.checkout("new")) == set()
    assert seen(alice, repos["shop"]) == {"shop"}
    assert seen(alice, repos["shop"], "--team", "HR") == {"shop", "hr"}
    assert seen(alice, alice.home) == {"hr"}
    assert seen(alice, alice.home, CODING_TEAMS="store") == {"shop", "web"}
    assert set(alice.sessions("--team", "back")) == {"shop", "api1"}
    alice.run("show", "hr", code=1)
    alice.run("show", "hr", "--team", "hr")
    alice.run("search", "x", "--team", "nobody", code=1)
    why = {m["project"]: m["why"] for m in alice.ask("teams", "explain", cwd=repos["web"])["agent"]}
    assert why == {"example.com/acme/web": "this repository", "acme/shop": "team store: listed"}


def test_two_called_api_never_mix_and_one_under_two_names_never_splits(alice, repos):
    write(alice, "teams:\n  api:\n  all: {repos: [~/hr, ~/shop]}\n")
    assert told(alice, repos["api1"]) == {"api1"}
    second = alice.checkout("shop-hotfix", "https://github.com/acme/shop")
    alice.chat("hotfix", second).prompt("Why does the walrus tusk crack again?")
    alice.init(cwd=second)
    assert seen(alice, second) == {"shop", "hotfix"}
    assert told(alice, repos["hr"]) == told(alice, second) == {"hr", "shop", "hotfix"}


def test_file_as_people_type_it(alice, repos):
    lines = [
        "\ufeffTeams:",
        "  Store:",
        "    Label: The Store",
        "    REPOS:",
        "      - ~/SHOP/",
        "      - ~/missing",
    ]
    lines += [
        "      - https://EXAMPLE.com/acme/api2",
        "      - {path: ~/elsewhere, id: Example.com/acme/HR}",
        "Active: STORE",
    ]
    write(alice, "\r\n".join([*lines, "discovery: {roots: [~], depth: 2}"]))
    assert seen(alice, alice.home) == told(alice, alice.repo) == {"shop", "api2", "hr"}
    assert alice.ask("teams", "list")["teams"][0]["missing"] == ["~/missing"]
    assert alice.ask("teams") == alice.ask("teams", "list")
    assert len(alice.ask("teams", "discover")["repositories"]) == 5


@pytest.mark.parametrize(
    "text",
    [
        "teams:\n  hr:\n    repo: [~/shop]\n",
        "teams:\n  hr:\n\trepos: [~/shop]\n",
        "teams:\n  hr:\n  HR:\n",
        "teams:\n  hr:\n    include: [[x]]\n",
        "teams:\n  hr:\nactiv: [hr]\n",
    ],
)
def test_wrong_file_names_the_line_and_never_widens(alice, text):
    alice.chat("shop").prompt("Why does the walrus tusk crack?")
    alice.init()
    write(alice, text)
    assert "line 3" in alice.ask("search", "walrus", cwd=alice.home, code=1)["error"]["message"]
    assert told(alice, alice.repo) == seen(alice, alice.repo) == {"shop"}


def test_commands_keep_comments(alice, repos):
    write(alice, "# my teams\nteams:\n  Store:  # the best\n    repos:\n      - ~/shop  # ours\n")
    alice.run("teams", "add", "store", ".", repos["hr"], "--include", "web-*")
    alice.run("teams", "add", "other", repos["api1"])
    alice.run("teams", "use", "store")
    assert seen(alice, alice.home) == {"shop", "hr", "web"}
    alice.run("teams", "remove", "store", repos["hr"], "web-*")
    alice.run("teams", "remove", "store", code=2)
    alice.run("teams", "remove", "other")
    assert seen(alice, alice.home) == {"shop"}
    text = (alice.home / ".backstory/teams.yaml").read_text()
    assert all(comment in text for comment in ("# my teams", "# the best", "# ours"))
    assert text.count("~/shop") == 1


def test_repository_that_is_not_checked_out_is_cloned_and_only_read(alice, bob, remote, repos):
    # Its remote claims the id of a project of ours that is in no team.
    bob.git("remote", "set-url", "origin", "git@example.com:acme/hr.git")
    bob.chat("theirs").prompt("Why does the walrus tusk crack, Bob?")
    bob.link(remote)
    bob.push()
    alice.run("teams", "add", "store", ".", remote)
    alice.run("teams", "sync")
    assert told(alice, alice.repo) == {"shop", "theirs"}
    assert told(alice, repos["hr"]) == {"hr"}
    bob.run("forget", "theirs", "--yes")
    alice.run("sync")
    assert alice.holds("crack, Bob") == []
    alice.run("teams", "remove", "store", remote)
    alice.run("teams", "sync")
    assert list(alice.home.glob(".backstory/shared/*")) == []


NAMES, PROJECTS = (
    st.sampled_from(["api", "web", "web-2", "ops"]),
    st.sampled_from(["a/api", "b/api", "c/web", "d/ops"]),
)
REPOS = st.lists(st.tuples(PROJECTS, NAMES, st.booleans()), min_size=1, max_size=6).map(
    lambda rows: [
        Repo(str(i), p, name, frozenset({f"at{i}"}), clone)
        for i, (p, name, clone) in enumerate(rows)
    ]
)
TEAMS = st.dictionaries(
    NAMES,
    st.just(Team(lists_nothing=True))
    | st.builds(
        Team,
        st.lists(st.sampled_from([f"at{i}" for i in range(7)]), max_size=3).map(tuple),
        st.lists(PROJECTS, max_size=1).map(tuple),
        st.lists(st.sampled_from(["web*", "api", "x*"]), max_size=1).map(tuple),
    ),
)


@settings(derandomize=True, max_examples=500, database=None, deadline=None)
@given(REPOS, TEAMS, st.lists(NAMES, max_size=2))
def test_random_layouts_leak_nothing(repos, teams, only):
    def named_in(name, repo):
        team = teams[name]
        if f"at{repo.key}" in team.addresses or repo.is_clone:
            return f"at{repo.key}" in team.addresses
        rivals = {r.project for r in repos if r.folder_name == name and not r.is_clone}
        by_glob = any(
            repo.folder_name.startswith(g[:-1]) if g[-1] == "*" else repo.folder_name == g
            for g in team.include
        )
        return (
            repo.project in team.projects
            or by_glob
            or (team.lists_nothing and repo.folder_name == name and len(rivals) == 1)
        )

    def same(a, b):
        return a is b or (a.project == b.project and not a.is_clone and not b.is_clone)

    def inside(name, repo):
        return any(named_in(name, other) for other in repos if same(other, repo))

    assert scope.for_agent(None, teams, repos, only) == {}
    for here in (repo for repo in repos if not repo.is_clone):
        allowed = {
            r.key
            for r in repos
            if same(here, r) or any(inside(t, here) and inside(t, r) for t in teams)
        }
        assert scope.for_agent(here, teams, repos).keys() == allowed
        assert scope.for_agent(here, teams, repos, only).keys() <= allowed
        assert scope.for_person(here, teams, repos, (), only).keys() == {
            r.key for r in repos if same(here, r)
        }


def test_edits_leave_other_teams_and_their_comments_alone(alice, repos):
    path = alice.home / ".backstory/teams.yaml"
    text = "teams:\n  007:\n    repos:\n      - ~/shop\n\n  # Confidential\n  hr:\n"
    write(alice, text)
    alice.run("teams", "add", "007", repos["web"])
    assert path.read_text() == text.replace("shop\n", "shop\n      - ~/src/web-app\n")
    alice.run("teams", "remove", "007")
    assert "  # Confidential\n  hr:\n" in path.read_text()
    alice.run("teams", "add", "hr", repos["web"])
    assert told(alice, repos["web"]) == {"web", "hr"}

    write(alice, text := "teams:\n  one: {repos: &base [~/shop]}\n  two: {repos: *base}\n")
    assert "alias" in alice.run("teams", "add", "two", repos["hr"], code=2).stderr
    assert path.read_text() == text


def test_misspelt_selection_is_named_and_an_odd_path_is_only_missing(alice, repos):
    write(alice, f"teams:\n  hr: {{repos: [~/hr, ~/{'x' * 300}]}}\nactive: [hrr]\n")
    assert "'hrr'" in alice.run("search", "walrus", cwd=alice.home, code=1).stderr
    assert told(alice, repos["hr"]) == {"hr"}


def test_clone_goes_once_its_remote_is_checked_out(alice, bob, remote):
    bob.chat("s1").prompt("Why does the walrus tusk crack?")
    bob.link(remote)
    bob.run("push", "--yes")
    alice.run("teams", "add", "zoo", remote)
    alice.run("teams", "sync")
    assert seen(alice, alice.home, "--team", "acme/shop") == {"s1"}
    alice.link(remote)
    alice.run("forget", "s1", "--yes")
    assert not told(alice, alice.repo)
    assert not list((alice.home / ".backstory/shared").iterdir())
