import shlex

from markdown_it import MarkdownIt
from support import on_terminal

from backstory.cli.main import MODULES


def test_demo_ends_with_an_answer_and_leaves_nothing(alice):
    before = sorted(alice.home.rglob("*"))
    recalled, _, answered = (
        " ".join(alice.run("demo").stdout.split())
        .partition("bob$ backstory recall")[2]
        .partition("backstory ask")
    )
    assert "[dead-end, alice" in recalled
    assert "expires on failover" in recalled
    assert "logged out" not in recalled
    assert "rate limit resets" in answered
    assert "the replica never saw the lock" in recalled.partition("backstory why")[2]
    assert sorted(alice.home.rglob("*")) == before


def test_init_suggests_a_search_that_works(alice):
    alice.chat("s1").prompt("Why do the refunds run twice?")
    command = shlex.split(alice.run("init").stdout.partition("Try: backstory ")[2])
    assert "refunds run twice" in alice.run(*command).stdout


def test_errors_have_a_kind_a_hint_and_an_exit_code(alice):
    assert alice.ask("sessions", code=1)["error"]["hint"] == "Run `backstory init`."
    assert "not in a git" in alice.ask("init", "--cwd", alice.home, code=1)["error"]["message"]
    assert "search" in alice.ask("serach", code=2)["error"]["hint"]
    assert alice.ask("sessions", "--limit", "-1", code=2)["error"]["kind"] == "usage"
    for session in ("abc1", "abc2"):
        alice.chat(session).prompt("hello")
    alice.init()
    assert "abc1, abc2" in alice.ask("show", "abc", code=2)["error"]["message"]
    assert alice.ask("export", "x", code=1)["error"]["kind"] == "not_found"


def test_transcript_text_cannot_drive_the_terminal(alice):
    hostile = "evil \x1b]0;title\x07 \x9b2J \u202e [red]x[/red] \r"
    chat = alice.chat("s1")
    chat.branch = hostile
    chat.prompt(hostile).shell(hostile, hostile).edit(hostile, "a", hostile).answer(hostile)
    alice.init()
    for command in ("sessions", "show s1", "show s1 --full", "diff s1", "export s1", "search evil"):
        shown = on_terminal(alice, *command.split(), NO_COLOR="1", PAGER="cat")
        assert "[red]x[/red]" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e"), command


def test_colour_and_pager_only_on_a_terminal(alice):
    alice.chat("s1").edit("a.py", "old", "new\n" * 100).edit("b.py", "one", "two")
    alice.init()
    assert "\x1b[32m+two" in on_terminal(alice, "diff", "s1", "--file", "b.py")
    assert "paged:" in on_terminal(alice, "diff", "s1", PAGER="sed s/^/paged:/")
    assert "\x1b" not in alice.run("diff", "s1").stdout


def test_markdown_export_cannot_become_markup(alice):
    hostile = "```\n<script>x</script>\n![a](https://example.com/a.png)\n# Heading"
    chat = alice.chat("s1").prompt(hostile).shell(hostile, hostile).answer("<img src=x>")
    chat.answer("Use `<b>` **here**")
    alice.init()
    exported = alice.run("export", "s1").stdout
    page = MarkdownIt().render(exported)
    assert hostile in exported
    assert "<strong>here</strong>" in page
    assert [tag for tag in ("<script", "<img", "<h1>Heading") if tag in page] == []


def test_diff_includes_subagents_under_the_persons_prompt(alice):
    alice.chat("parent").prompt("write notes")
    child = alice.chat("child", start="2026-03-02T11:00:00")
    child.id = "parent"
    child.count = 100
    child.prompt("brief", isSidechain=True, agentId="a1").edit("notes.md", "a", "b\nc")
    alice.init()
    (change,) = alice.ask("diff", "parent")["changes"]
    assert (change["session"], change["prompt"], change["added"]) == ("a1", "write notes", 2)
    assert [s["id"] for s in alice.ask("sessions")["sessions"]] == ["parent"]
    (person,) = alice.ask("contributors")["contributors"]
    assert (person["sessions"], person["prompts"], person["files"]) == (1, 1, 1)


def test_completion_offers_commands_and_session_ids(alice):
    alice.chat("abc123").prompt("hello")
    alice.init()
    assert "complete -o nosort" in alice.run("completion", "bash").stdout
    for words, offered in (("backstory sea", "search"), ("backstory show ab", "abc123")):
        env = {"_BACKSTORY_COMPLETE": "bash_complete", "COMP_WORDS": words}
        env["COMP_CWORD"] = str(words.count(" "))
        assert offered in alice.run(env=env).stdout


def test_help_names_every_command_on_one_screen(alice):
    shown = alice.run("--help").stdout
    assert set(MODULES) <= set(shown.split())
    assert len(shown.splitlines()) < 24
    assert max(map(len, shown.splitlines())) <= 80


def test_importing_a_whole_home_passes_over_our_own_files(alice):
    alice.chat("s1").prompt("hello")
    alice.init()
    assert alice.imported(alice.home)["problems"] == []


def test_words_from_other_tools_lead_to_the_right_command(alice):
    assert "`backstory init`" in alice.run("install", code=2).stderr
    assert "`backstory push`" in alice.run("pusj", code=2).stderr
    assert "Every day" in alice.run("help").stdout
    assert "--cooldown" in alice.run("help", "sync", "setup").stdout


def test_a_search_loads_no_heavy_library(alice):
    alice.init()
    loaded = alice.run("search", "x", "--keyword", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in loaded.splitlines()}
    assert "tantivy" in modules
    assert not modules & {"rich", "re2", "subprocess", "numpy", "ruamel.yaml", "httpx"}


def test_a_subagent_with_no_parent_counts_wherever_it_is_listed(alice):
    alice.chat("s1").prompt("hello")
    for name, parent in (("a1", "s1"), ("a2", "lost")):
        child = alice.chat(name)
        child.id, child.count = parent, 100
        child.prompt("look around", isSidechain=True, agentId=name)
    alice.init()
    (person,) = alice.ask("contributors")["contributors"]
    assert person["sessions"] == len(alice.ask("sessions")["sessions"]) == 2
