"""Putting the hooks in, beside what people already have, and taking them out."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from hooks_support import fire, queued, queued_names
from hypothesis import given
from hypothesis import strategies as st
from real_agents import BIN
from support import Person

from backstory.system import jsonc

SETTINGS = {
    "empty object": b"{}",
    "empty hooks": b'{"hooks": {}}\n',
    "one line": b'{"model":"opus","hooks":{"SessionEnd":[]}}',
    "tabs, CRLF and a mark": '\ufeff{\r\n\t"name": "Zoë" // me\r\n}\r\n'.encode(),
    "comments": b"""// Mine.
{
    /* the "usual" */
    "url": "https://example.com/*", // not a comment inside
    "hooks": {
        "SessionStart": [
            {"hooks": [{"type": "command", "command": "say hi"}]} // greets
        ]
    }
}
""",
}


def files_of(person):
    """Everything but our own folders and git's bookkeeping."""
    ours = {".backstory", "backstory-writer", "exclude", "objects", "logs", "refs", "index"}
    return {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in person.home.rglob("*")
        if ours.isdisjoint(path.relative_to(person.home).parts)
    }


def write(path, content, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path


def check(person, name):
    return next(
        check for check in person.ask("doctor", code=None)["checks"] if check["name"] == name
    )


def commit_and_push(person):
    """Returns the triggers that this queued."""
    for file in queued(person):
        file.unlink()
    person.git("init", "-q", "--bare", code := person.home.parent / f"{person.home.name}-code.git")
    (person.repo / "work.txt").write_text(os.urandom(4).hex())
    person.git("add", "work.txt")
    person.git("commit", "-m", "More")
    person.git("push", code, "main", check=False)
    return queued_names(person)


@pytest.mark.parametrize("content", SETTINGS.values(), ids=SETTINGS)
def test_settings_keep_all_else_and_get_their_bytes_back(alice, content):
    paths = [alice.home / name for name in (".claude/settings.json", ".gemini/settings.json")]
    for path in paths:
        write(path, content, 0o640)
    before = files_of(alice)
    assert all(hook["installed"] for hook in alice.ask("init", "--local")["hooks"])
    installed = files_of(alice)
    for path in paths:
        theirs, now = jsonc.loads(content), jsonc.loads(path.read_bytes())
        assert now["hooks"]["SessionStart"][:-1] == theirs.pop("hooks", {}).get("SessionStart", [])
        assert now == theirs | {"hooks": now["hooks"]}
        assert path.read_bytes().count(b"// ") == content.count(b"// ")
    alice.run("init")
    assert files_of(alice) == installed
    alice.run("uninstall")
    assert files_of(alice) == before


VALUES = st.recursive(
    st.sampled_from([None, 1, "a", "//", 'é"/*']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)
OBJECTS = st.dictionaries(st.sampled_from("abcd"), VALUES)


@given(OBJECTS, OBJECTS, st.sampled_from(["", " // note", " /* note */"]))
def test_any_change_to_json_gives_the_value_asked_for(old, new, comment):
    text = json.dumps(old, indent=2).replace("\n", f"{comment}\n")
    assert jsonc.loads(jsonc.updated(text.encode(), new)) == new


@pytest.mark.parametrize("content", [b'{"a": 1,,}', b"[]", b'{"hooks": []}', "{}".encode("utf-16")])
def test_settings_that_cannot_be_read_are_left_alone_and_named(alice, content):
    path = write(alice.home / ".claude/settings.json", content)
    assert str(path) in alice.run("init", "--local").stderr
    assert path.read_bytes() == content
    assert str(path) in check(alice, "claude")["message"]
    assert check(alice, "gemini")["hook"]["installed"]


def test_linked_settings_stay_linked_and_later_changes_survive_uninstall(alice):
    real = write(alice.home / "dotfiles/claude.json", "{}")
    (alice.home / ".claude").mkdir()
    (link := alice.home / ".claude/settings.json").symlink_to(real)
    alice.run("init", "--local")
    settings, theirs = (
        json.loads(real.read_text()),
        {"type": "command", "command": "~/backstory-hooks/bye"},
    )
    settings["hooks"]["Stop"][0]["hooks"].append(theirs)
    real.write_text(json.dumps(settings | {"model": "opus"}))
    alice.run("uninstall")
    assert link.is_symlink()
    assert json.loads(real.read_text()) == {
        "hooks": {"Stop": [{"hooks": [theirs]}]},
        "model": "opus",
    }


def test_settings_that_the_repository_tracks_are_not_changed(alice):
    write(alice.repo / ".claude/settings.json", "{}")
    alice.git("add", ".")
    said = alice.run("init", "--local", env={"CLAUDE_CONFIG_DIR": str(alice.repo / ".claude")})
    assert "tracks it" in said.stderr
    assert alice.git("diff") == ""


def test_agents_hooks_go_with_the_last_repository_and_history_stays(alice):
    blog = alice.checkout("blog")
    alice.chat("s1").prompt("alpha plan")
    before = files_of(alice)
    for repo in (alice.repo, blog):
        alice.run("init", "--local", cwd=repo)
    assert alice.ask("uninstall")["still_used_by"] == [str(blog)]
    fire(alice, "stop")
    assert not queued(alice)
    alice.run("purge", "--yes", cwd=blog)
    assert files_of(alice) == before
    assert list(alice.sessions()) == ["s1"]


def test_doctor_says_what_is_installed_and_what_has_fired(tmp_path):
    alice = Person(tmp_path.resolve() / "Al's $HOME \\ é")
    alice.chat("s1").prompt("alpha plan")
    alice.run("init", "--local")
    assert check(alice, "claude")["hook"] == {"installed": True, "trusted": True, "fired": False}
    assert "never fired" in check(alice, "claude")["message"]
    fire(alice, "stop")
    assert commit_and_push(alice) == ["post-commit", "pre-push"]
    assert {check(alice, name)["state"] for name in ("claude", "post-commit", "pre-push")} == {"ok"}

    (alice.home / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    shutil.rmtree(alice.home / ".backstory/bin")
    assert commit_and_push(alice) == []
    assert not check(alice, "claude")["hook"]["installed"]
    alice.run("doctor", code=1)
    alice.run("doctor", "--fix")
    assert check(alice, "claude")["hook"] == {"installed": True, "trusted": False, "fired": True}


RECORDER = {
    "sh": '#!/bin/sh\necho "$(basename "$0") $# $(cat)" > ~/seen\nexit 1\n',
    "both": f"""#!/bin/sh
'''exec' {sys.executable} "$0" "$@"
' '''
import os, sys
open(os.path.expanduser("~/seen"), "w").write("pre-push 2 " + sys.stdin.read())
sys.exit(1)
""",
    "python": f"""#!{sys.executable}
import os, sys
assert os.path.exists(os.path.dirname(sys.argv[0]) + "/neighbour")
seen = f"{{os.path.basename(sys.argv[0])}} {{len(sys.argv) - 1}} {{sys.stdin.read()}}"
open(os.path.expanduser("~/seen"), "w").write(seen)
sys.exit(1)
""",
}


@pytest.mark.parametrize("kind", ["sh", "python", "both", "link", "global"])
def test_existing_hook_keeps_its_name_arguments_input_and_verdict(alice, kind):
    folder = alice.home / "hooks" if kind == "global" else alice.repo / ".git/hooks"
    write(folder / "neighbour", "")
    if kind == "link":
        write(alice.repo / "scripts/check", RECORDER["sh"])
        alice.git("add", "scripts")
        (folder / "pre-push").symlink_to("../../scripts/check")
    else:
        write(folder / "pre-push", RECORDER.get(kind, RECORDER["sh"]))
    if kind == "global":
        alice.git("config", "--global", "core.hooksPath", "~/hooks")
    before = files_of(alice)
    alice.run("init", "--local")
    installed = files_of(alice)
    alice.run("init")
    assert files_of(alice) == installed
    alice.run("uninstall")
    assert files_of(alice) == before

    alice.run("sync", "setup")
    assert commit_and_push(alice) == ["post-commit", "pre-push"]
    assert (alice.home / "seen").read_text().startswith("pre-push 2 refs/heads/main ")
    assert alice.git("ls-remote", f"{alice.home}-code.git") == ""
    assert alice.git("diff") == ""


def test_tracked_hooks_folder_gets_only_hidden_files(alice):
    write(alice.repo / ".githooks/pre-push", "#!/bin/sh\n")
    alice.git("add", ".")
    alice.git("commit", "-m", "Add hooks")
    alice.git("config", "core.hooksPath", ".githooks")
    assert "backstory hook git pre-push" in alice.run("init", "--local").stderr
    assert commit_and_push(alice) == ["post-commit"]
    assert alice.git("status", "--porcelain") == ""
    alice.run("uninstall")
    assert alice.git("status", "--porcelain", "--ignored") == "!! .backstory/\n"


def test_hook_of_ones_own_in_place_of_ours_is_no_longer_hidden(alice):
    alice.git("config", "core.hooksPath", ".githooks")
    alice.run("init", "--local")
    with (alice.repo / ".githooks/pre-push").open("a") as file:
        file.write("make test\n")
    alice.run("doctor", "--fix")
    assert alice.git("status", "--porcelain", "-uall") == "?? .githooks/pre-push\n"
    assert str(alice.home) not in (alice.repo / ".githooks/pre-push").read_text()


def test_hooks_folder_that_another_repository_tracks_is_not_changed(alice):
    write(alice.repo / ".githooks/pre-push", "#!/bin/sh\n")
    inner = alice.checkout("shop/lib")
    alice.git("add", ".githooks", "lib")
    alice.git("commit", "-m", "Add hooks")
    alice.git("config", "core.hooksPath", "../.githooks", cwd=inner)
    alice.run("init", "--local", cwd=inner)
    assert alice.git("status", "--porcelain") == ""


def test_git_lfs_that_came_later_gets_its_input_and_outlasts_us(alice):
    alice.run("init", "--local")
    write(alice.home / "bin/git-lfs", '#!/bin/sh\ncat > ~/"lfs-$1"\n')
    alice.env["PATH"] = f"{alice.home}/bin:{alice.env['PATH']}"
    (alice.repo / ".git/lfs").mkdir()
    with (alice.repo / ".git/hooks/pre-push").open("a") as file:
        file.write("cat > ~/seen\n")
    commit_and_push(alice)
    assert (alice.home / "seen").read_text().startswith("refs/heads/main ")
    assert (alice.home / "seen").read_text() == (alice.home / "lfs-pre-push").read_text()
    (alice.home / "lfs-post-commit").unlink()
    alice.run("uninstall")
    assert commit_and_push(alice) == []
    assert (alice.home / "lfs-post-commit").exists()


def test_git_lfs_that_came_first_still_knows_its_hook_and_can_stop_a_push(alice):
    theirs = b'#!/bin/sh\ncommand -v git-lfs >/dev/null || exit 2\ngit lfs pre-push "$@"\n'
    hook = write(alice.repo / ".git/hooks/pre-push", theirs)
    write(alice.home / "bin/git-lfs", "#!/bin/sh\n[ ! -e ~/offline ]\n")
    alice.env["PATH"] = f"{alice.home}/bin:{alice.env['PATH']}"
    alice.run("init", "--local")
    assert hook.read_bytes()[:1024].strip() == theirs.strip()  # All that it compares.
    assert commit_and_push(alice) == ["post-commit", "pre-push"]
    (alice.home / "offline").touch()
    assert subprocess.run([hook], cwd=alice.repo, env=alice.env).returncode == 1
    alice.run("uninstall")
    assert hook.read_bytes() == theirs


def test_codex_trust_in_another_hook_is_not_trust_in_ours(alice):
    alice.run("init", "--local")
    events = "session_start", "user_prompt_submit", "post_tool_use", "stop", "session_end"
    answer = '[hooks.state."{}/.codex/hooks.json:{}:0:0"]\ntrusted_hash = "sha256:0f82"\n'
    write(alice.home / ".codex/config.toml", "".join(answer.format(alice.home, e) for e in events))
    assert not check(alice, "codex")["hook"]["trusted"]


def test_hooks_and_mcp_entries_outlive_a_moved_installation(alice):
    write(alice.home / "bin/claude", '#!/bin/sh\necho "$*" > ~/called\n')
    write(alice.home / "bin/backstory", f'#!/bin/sh\nexec {sys.executable} -m backstory "$@"\n')
    alice.env["PATH"] = f"{alice.home}/bin:{alice.env['PATH']}"
    alice.run("init", "--local")
    alice.run("mcp", "setup", "claude")
    for name in ("bin/backstory-hook", "installed.json"):
        path = alice.home / ".backstory" / name
        path.write_text(path.read_text().replace(sys.executable, "/moved/python"))
    fire(alice, "stop")
    assert queued_names(alice) == ["agent-complete"]
    (alice.home / "called").unlink()
    assert check(alice, "mcp")["state"] == "fault"
    alice.run("doctor", "--fix")
    assert sys.executable in (alice.home / "called").read_text()


def test_a_hook_whose_installation_is_gone_runs_nothing_of_the_repositorys(alice):
    alice.run("init", "--local")
    script = alice.home / ".backstory/bin/backstory-hook"
    script.write_text(script.read_text().replace(sys.executable, "/moved/python"))
    write(alice.repo / "node_modules/.bin/backstory", "#!/bin/sh\ntouch ~/ran\n")
    alice.env["PATH"] = f"node_modules/.bin:{alice.env['PATH']}"  # As Husky has it.
    fire(alice, "stop")
    assert not (alice.home / "ran").exists()


def test_hooks_that_were_turned_off_stay_off_at_the_next_init(alice, remote):
    alice.run("init", "--local")
    alice.run("uninstall")
    before = files_of(alice)
    assert "Hooks stay off" in alice.run("init", "--remote", remote).stdout
    assert files_of(alice) == before
    assert alice.ask("init", "--auto-sync")["sync"]["automation"]["enabled"]


def test_second_home_adds_its_hooks_and_takes_only_its_own(alice):
    alice.run("init", "--local")
    blog, other = alice.checkout("blog"), {"BACKSTORY_HOME": str(alice.home / "x/.backstory")}
    (alice.home / "x").mkdir()
    before = files_of(alice)
    alice.run("init", "--local", cwd=blog, env=other)
    assert all(check(alice, name)["hook"]["installed"] for name in ("claude", "opencode"))
    alice.run("uninstall", cwd=blog, env=other)
    assert files_of(alice) == before


MANAGERS = {
    "husky": ([BIN / "husky"], {".husky/pre-push": "touch ~/ran"}),
    "lefthook": (
        [BIN / "lefthook", "install"],
        {"lefthook.yml": "pre-push:\n  commands:\n    theirs:\n      run: touch ~/ran\n"},
    ),
    "pre-commit": (
        [sys.executable, "-m", "pre_commit", "install", "-t", "pre-push"],
        {
            ".pre-commit-config.yaml": """repos: [{repo: local, hooks: [
                {id: t, name: t, language: system, entry: "sh -c 'touch ~/ran'"}]}]"""
        },
    ),
}


@pytest.mark.real
@pytest.mark.parametrize("manager", MANAGERS)
def test_hook_manager_and_our_hooks_both_run_even_after_it_reinstalls(alice, manager):
    install, configuration = MANAGERS[manager]
    alice.env["PATH"] += f":{BIN}"
    for name, content in configuration.items():
        write(alice.repo / name, content)
    subprocess.run(install, cwd=alice.repo, env=alice.env, check=True)
    alice.git("add", ".")
    alice.git("commit", "-m", "Add hooks")
    before = files_of(alice)
    alice.run("init", "--local")
    assert all(files_of(alice)[path] == content for path, content in before.items())
    alice.run("uninstall")
    assert files_of(alice) == before

    alice.run("sync", "setup")
    subprocess.run(install, cwd=alice.repo, env=alice.env, check=True)
    assert commit_and_push(alice) == ["post-commit", "pre-push"]
    assert (alice.home / "ran").exists()
    assert alice.git("status", "--porcelain") == ""
    assert check(alice, "pre-push")["state"] == "ok"


def test_time_outs_are_in_each_agents_unit_and_init_warns_of_claudes_clean_up(alice):
    alice.chat("s1").prompt("hello")
    assert "after 30 days" in alice.run("init", "--local").stdout
    for name, key, expected in (
        (".claude/settings.json", "timeout", {"10"}),
        (".codex/hooks.json", "timeout", {"10", "3"}),
        (".gemini/settings.json", "timeout", {"10000"}),
        (".copilot/hooks/backstory.json", "timeoutSec", {"10"}),
    ):
        assert set(re.findall(rf'"{key}": (\d+)', (alice.home / name).read_text())) == expected


def test_hook_that_was_set_aside_is_never_overwritten(alice):
    hook = write(alice.repo / ".git/hooks/pre-push", first := "#!/usr/bin/env perl\n# first\n")
    alice.run("init", "--local")
    write(hook, second := "#!/usr/bin/env perl\n# second\n")
    assert "holds an earlier hook" in alice.run("init").stderr
    kept = alice.repo / ".git/hooks.before-backstory/pre-push"
    assert (kept.read_text(), hook.read_text()) == (first, second)
