"""The five real CLIs, through `run --proxy`."""

import json
import shlex
from collections import Counter

import pytest
from real_agents import AGENTS, RealAgent
from support import COMMAND

pytestmark = pytest.mark.real

RUN = shlex.join([*COMMAND, "run", "--proxy"])
ARGUMENTS = {
    "claude": "-p Go --permission-mode acceptEdits --allowedTools Bash",
    "codex": "exec --trust Go",
    "gemini": "-m gemini-2.5-pro --approval-mode yolo -p Go",
    "opencode": "run Go",
    "copilot": "--allow-all-tools -p Go",
}


def check(person, agent, before=""):
    (person.repo / "app.py").write_text("RETRIES = 1\n")
    person.init()
    requests = agent.shell(f"{before} {RUN} {agent.name} {ARGUMENTS[agent.name]} </dev/null")
    assert "without the proxy" not in agent.done.stderr
    assert (person.repo / "app.py").read_text() == "RETRIES = 3\n"
    served = Counter()
    for request in (requests := [request for request in requests if "usage" in request]):
        served.update(request["usage"], calls=1)
    served["output"] += served.pop("reasoning")

    ledgers = "".join(path.read_text() for path in person.store.glob("kb/usage/*/*/*"))
    recorded = Counter()
    for call in map(json.loads, ledgers.splitlines()):
        if call.get("source") == "proxy":
            recorded.update(call["tokens"], calls=1)
    assert recorded == served
    assert sum(session["model_calls"] for session in person.sessions().values()) >= 5
    (row,) = person.ask("usage", "--by", "agent")["rows"]
    assert (row["agent"], {name: row[name] for name in served}) == (agent.name, served)
    return requests


@pytest.mark.parametrize("name", AGENTS)
def test_what_was_served_is_recorded_and_counted_once(alice, name):
    requests = check(alice, RealAgent(alice, name))
    assert {request["headers"]["x-project"] for request in requests} == {"demo"}


def test_claude_with_an_address_in_its_settings(alice):
    agent = RealAgent(alice, "claude")
    settings = alice.home / ".claude/settings.json"
    settings.parent.mkdir(exist_ok=True)
    settings.write_text('{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:8399/mine"}}')
    assert {r["path"].partition("?")[0] for r in check(alice, agent)} == {"/mine/v1/messages"}


def test_codex_with_openai_and_an_api_key(alice):
    agent = RealAgent(alice, "codex")
    settings = alice.home / ".codex/config.toml"
    mine = 'openai_base_url = "http://127.0.0.1:8399/mine"'
    settings.write_text(settings.read_text().replace('model_provider = "mock"', mine))
    requests = check(alice, agent, "echo dummy | codex login --with-api-key;")
    assert {request["path"] for request in requests} == {"/mine/responses"}
