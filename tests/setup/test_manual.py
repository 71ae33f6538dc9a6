"""The manual is true, as far as a program can tell."""

import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt
from support import COMMAND

from backstory.cli.demo import Teammate
from backstory.cli.main import MODULES, backstory
from backstory.model.events import KINDS

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
FLAG = r"--[a-z][\w-]*"


def test_readme_examples_run_on_the_sample(tmp_path, remote):
    alice = Teammate(tmp_path.resolve(), "alice")
    alice.env["USER"], shown = "alice", {}
    # `mcp setup` runs an agent, so it is tried in the rig.
    for line in re.findall(r"(?m)^backstory (?!mcp setup)(.*)", PAGES[0].read_text()):
        arguments = shlex.split(re.sub(r"git@\S+", str(remote), line), comments=True)
        arguments += ["--yes"] * (arguments[0] == "push")
        shown[arguments[0]] = subprocess.check_output(
            [*COMMAND, *arguments], cwd=alice.checkout, env=alice.env, input="", text=True
        )
    assert "Drop the Redis lock" in shown["why"]
    assert "rate limit resets" in " ".join(shown["ask"].split())
    assert "Pushed." in shown["push"]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
    for link in re.findall(
        r'(?:href|src)="(?!http)([^"]*)"', MarkdownIt().render(page.read_text())
    ):
        name, _, anchor = link.partition("#")
        target = page.parent / (name or page.name)
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("command", MODULES)
def test_manual_covers_command(command):
    assert f"`{command}" in (TOP / "docs/commands.md").read_text()


def own_flags(command):
    return {flag for each in command.params for flag in each.opts + each.secondary_opts}


def flags_of(words):
    """Those of the command that the words begin with."""
    command = backstory
    while words and isinstance(command, click.Group) and not words[0].startswith("-"):
        _, command, words = command.resolve_command(click.Context(command), words)
    return own_flags(command) | {"--help"}


def every_flag(command):
    names = command.list_commands(None) if isinstance(command, click.Group) else []
    below = (every_flag(command.get_command(None, name)) for name in names)
    return own_flags(command).union(*below)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_use_flags_that_their_command_has(page):
    text, commands = page.read_text(), "|".join(MODULES)
    in_blocks = re.findall(r"(?m)^(?:\$ )?backstory ([^#\n]*)", text)
    inline = re.findall(rf"`(?:backstory )?((?:{commands}) [^`]*)`", text)
    for example in in_blocks + inline:
        if flags := set(re.findall(FLAG, example)):
            assert flags <= flags_of(example.split()), example


def test_the_list_of_commands_names_only_real_flags():
    named = set(re.findall(FLAG, (TOP / "docs/commands.md").read_text()))
    assert named <= every_flag(backstory) | flags_of(["sync", "setup"])


@pytest.mark.parametrize("kind", KINDS)
def test_format_guide_covers_kind(kind):
    assert f"`{kind}`" in (TOP / "docs/format.md").read_text()
