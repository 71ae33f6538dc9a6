"""How each agent is pointed at the proxy, and when it is not. test_real_proxy.py runs the CLIs."""

import json

import pytest

from backstory.agents.proxying import CannotProxy
from backstory.services.capturing.launching import through_proxy

PROXY = "http://127.0.0.1:1"
CLAUDE_URL = '{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test"}}'
GEMINI_KEY = {".gemini/settings.json": '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
CODEX_KEY = {".codex/auth.json": '{"OPENAI_API_KEY": "k"}'}
MINE = '\ufeffmodel_provider = "p"\r\n[model_providers.p]\r\nbase_url = "https://gateway.test"\r\n'


@pytest.fixture
def start(scratch_home, monkeypatch):
    def make(command, files=(), **env):
        agent, *arguments = command.split()
        for name, text in {f"bin/{agent}": "#!/bin/sh\n", "shop/app.py": "", **dict(files)}.items():
            (scratch_home / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch_home / name).write_text(text)
        (scratch_home / "bin" / agent).chmod(0o755)
        for name, value in {"PATH": f"{scratch_home}/bin", **env}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(scratch_home / "shop")
        return through_proxy(agent, arguments, PROXY)

    return make


@pytest.mark.parametrize(
    ("command", "files", "upstream"),
    [
        ("claude", {}, "https://api.anthropic.com"),
        ("claude", {".claude/settings.json": CLAUDE_URL}, "https://gateway.test"),
        ("codex", CODEX_KEY, "https://api.openai.com/v1"),
        ("codex -c model=o3", {".codex/config.toml": MINE}, "https://gateway.test"),
        ("gemini", GEMINI_KEY, "https://generativelanguage.googleapis.com"),
    ],
)
def test_it_forwards_to_where_the_agent_would_have_called(start, command, files, upstream):
    started = start(command, files, https_proxy="http://firewall.test", NO_PROXY="a.test")
    assert started.upstreams == {"to1": upstream}
    assert f"{PROXY}/to1" in str((started.arguments, started.env))
    assert started.env["no_proxy"] == started.env["NO_PROXY"] == "a.test,127.0.0.1"


@pytest.mark.parametrize(
    ("command", "files", "env"),
    [
        ("claude", {"shop/.claude/settings.json": CLAUDE_URL}, {}),
        ("claude", {".claude/settings.json": "{"}, {}),
        ("claude --settings=mine.json", {}, {}),
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}),
        ("codex", {".codex/auth.json": '{"OPENAI_API_KEY": "k", "tokens": {"a": 1}}'}, {}),
        ("codex -pwork", CODEX_KEY, {}),
        ("codex -c openai_base_url=https://gateway.test", CODEX_KEY, {}),
        ("codex", {".codex/config.toml": 'model_provider = "ollama"'}, {}),
        ("gemini", {}, {"GEMINI_API_KEY": "k"}),
        ("gemini -s", GEMINI_KEY, {}),
        ("gemini", GEMINI_KEY | {".env": "GOOGLE_GEMINI_BASE_URL=https://gateway.test"}, {}),
        ("copilot", {}, {}),
        ("opencode", {}, {"OPENAI_API_KEY": "k"}),
    ],
)
def test_it_gives_up_where_it_cannot_be_sure(start, command, files, env):
    with pytest.raises(CannotProxy):
        start(command, files, **env)


def test_opencode_keeps_the_users_own_layer(start):
    providers = {
        "mine": {"options": {"baseURL": "https://gateway.test"}},
        "amazon-bedrock": {"options": {"baseURL": "https://signed.test"}},
    }
    program = {"bin/opencode": f"#!/bin/sh\necho '{json.dumps({'provider': providers})}'"}
    layer = '{"provider": {"mine": {"options": {"headers": {"a": "b"}}}}}'
    started = start("opencode", program, OPENCODE_CONFIG_CONTENT=layer)
    options = {"headers": {"a": "b"}, "baseURL": f"{PROXY}/to1"}
    assert started.upstreams == {"to1": "https://gateway.test"}
    assert json.loads(started.env["OPENCODE_CONFIG_CONTENT"]) == {
        "provider": {"mine": {"options": options}}
    }


def test_run_says_why_and_starts_the_agent_as_it_was(alice):
    program = alice.home / "claude"
    program.write_text('#!/bin/sh\necho "$ANTHROPIC_BASE_URL" "$@"; exit 7\n')
    program.chmod(0o755)
    alice.init()
    address = "http://me:sesame@localhost"
    env = {"PATH": f"{alice.home}:{alice.env['PATH']}", "ANTHROPIC_BASE_URL": address}
    done = alice.run("run", "--proxy", "claude", "--proxy", env=env, code=7)
    assert done.stdout == f"{address} --proxy\n"
    assert ("runs without the proxy" in done.stderr, "sesame" in done.stderr) == (True, False)
