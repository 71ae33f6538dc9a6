"""The five real CLIs, with the hooks that `init` installed."""

import json
import re
import shlex

import pytest
from real_agents import AGENTS, RealAgent, bodies
from support import COMMAND

pytestmark = pytest.mark.real

LESSON = "Caching the cart in Redis failed, because eviction dropped carts under zanzibar load."
ABOUT_A_FILE = "RETRIES in app.py stays at 1, or the quokka gateway bans us."
RELATED = "Should we cache the cart in Redis to survive eviction?"
ANSWER = [{"say": "All done."}]
MCP_CALLS = {
    "claude": {"tool": "mcp__backstory__search", "args": {"query": "Redis"}},
    "codex": {
        "tool": "exec",
        "args": 'text(await tools.mcp__backstory__search({query: "Redis"}));',
    },
    "gemini": {"tool": "mcp_backstory_search", "args": {"query": "Redis"}},
    "opencode": {"tool": "backstory_search", "args": {"query": "Redis"}},
    "copilot": {"tool": "backstory-search", "args": {"query": "Redis"}},
}
FLAGS = {
    "claude": ["--allowedTools", "mcp__backstory__search"],
    "codex": ["--dangerously-bypass-hook-trust"],
}


@pytest.fixture(params=AGENTS)
def agent(request, alice, bob, remote):
    """Bob's, once Alice has shared what she learned."""
    alice.link(remote)
    alice.note(LESSON, "--kind", "dead-end")
    alice.run("kb", "pin", alice.note(ABOUT_A_FILE, "--kind", "decision"))
    alice.push()
    (bob.repo / "src").mkdir()
    for name in ("app.py", "src/other.py"):
        (bob.repo / name).write_text("RETRIES = 1\n")
    bob.git("add", ".")
    bob.git("commit", "-m", "Add the app")
    agent = RealAgent(bob, request.param)
    bob.run("init", "--yes", "--remote", remote)
    return agent


def test_lesson_arrives_and_the_turn_is_captured_without_it(agent, bob):
    flags = FLAGS.get(agent.name, ())
    steps = [{"read": {"path": "app.py"}}, {"read": {"path": "app.py"}}, *ANSWER]
    first, after_read, last = bodies(agent.turn(RELATED, steps, flags))
    assert "zanzibar" in first
    assert "Backstory remembers" in first
    assert ("quokka" in first, after_read.count("quokka"), last.count("quokka")) == (False, 1, 1)

    (session,) = bob.sessions().values()
    assert (session["agent"], session["prompts"]) == (agent.name, 1)
    assert [event["text"] for event in bob.events(session["id"], "prompt")] == [RELATED]
    assert bob.events(session["id"], "answer")[-1]["text"] == "All done."
    stored = b"".join(path.read_bytes() for path in bob.store.glob("history/*/*/*"))
    for injected in (b"zanzibar", b"quokka", b"Backstory remembers", b"backstory-context"):
        assert injected not in stored
    (check,) = (c for c in bob.ask("doctor")["checks"] if c["name"] == agent.name)
    assert check["hook"]["fired"]
    assert bob.git("status", "--porcelain") == ""


def test_unrelated_prompt_adds_nothing_and_is_captured_from_a_worktree(agent, bob):
    bob.git("worktree", "add", "-q", bob.home / "linked")
    flags, folder = FLAGS.get(agent.name, ()), bob.home / "linked/src"
    (asked,) = bodies(agent.turn("Translate the greeting into Portuguese", ANSWER, flags, folder))
    assert asked.count("Quoted from this team's history") == 1  # The session's brief.
    assert "zanzibar" not in asked
    assert "quokka" not in asked
    assert [session["prompts"] for session in bob.sessions().values()] == [1]


def test_mcp_call_works_and_uninstall_takes_everything_out(agent, bob):
    backstory = shlex.join(COMMAND)
    agent.shell(f"{backstory} mcp setup {agent.name}")
    if agent.name == "codex":  # Or it would begin the turn before the server is up.
        config, table = bob.home / ".codex/config.toml", "[mcp_servers.backstory]\n"
        config.write_text(config.read_text().replace(table, f"{table}required = true\n"))
    steps = [MCP_CALLS[agent.name], *ANSWER]
    before, after = bodies(agent.turn("Look something up", steps, FLAGS.get(agent.name, ())))
    assert ("zanzibar" in before, "zanzibar" in after) == (False, True)
    (session,) = bob.sessions()
    assert "zanzibar" not in json.dumps(bob.events(session))

    agent.shell(f"{backstory} uninstall")
    (asked,) = bodies(agent.turn(RELATED, ANSWER, FLAGS.get(agent.name, ())))
    assert "zanzibar" not in asked
    assert not re.search(r"backstory[_-]+(search|context)", asked)


def test_agent_carries_on_when_our_program_is_gone(agent, bob):
    (bob.home / ".backstory/bin/backstory-hook").unlink()
    steps = [{"read": {"path": "app.py"}}, *ANSWER]
    _, after_read = bodies(agent.turn(RELATED, steps, FLAGS.get(agent.name, ())))
    assert "RETRIES = 1" in after_read


@pytest.mark.parametrize("agent", ["codex"], indirect=True)
def test_codex_trust_is_left_to_the_person_and_reported(agent, bob):
    def trusted():
        checks = bob.ask("doctor")["checks"]
        return next(check["hook"]["trusted"] for check in checks if check["name"] == "codex")

    assert not trusted()
    assert "zanzibar" not in bodies(agent.turn(RELATED, ANSWER))[0]
    # The person's answer, as Codex's own dialog would save it.
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "t", "version": "1"}}},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(bob.repo)]}},
    ]
    lines = shlex.join(map(json.dumps, requests))
    agent.shell(f"(printf '%s\\n' {lines}; until [ -s ~/listed ]; do sleep 0.1; done)"
                """ | codex app-server | grep -m1 '"id":2' > ~/listed""")  # fmt: skip
    with (bob.home / ".codex/config.toml").open("a") as config:
        for hook in json.loads((bob.home / "listed").read_text())["result"]["data"][0]["hooks"]:
            config.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')
    bob.run("init")
    assert trusted()
    assert "zanzibar" in bodies(agent.turn(RELATED, ANSWER))[0]
