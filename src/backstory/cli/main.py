"""The `backstory` command. Each subcommand's module loads only when it is used."""

import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

# Collections during start-up find nothing, and cost a tenth of a search.
gc.set_threshold(200_000)

import click  # noqa: E402

from backstory.cli import options, output  # noqa: E402
from backstory.model.errors import BackstoryError, BadUsage  # noqa: E402

EVERY_DAY = {
    "init": "setting_up",
    "ask": "asking",
    "why": "explaining",
    "search": "searching",
    "push": "sharing",
    "tui": "tui",
    "serve": "serving",
}
SECTIONS = {
    "Sessions": {
        "sessions": "browsing",
        "show": "browsing",
        "diff": "browsing",
        "contributors": "browsing",
        "export": "browsing",
        "usage": "usage",
        "import": "importing",
        "run": "launching",
        "watch": "automation",
    },
    "Code": {"blame": "blaming", "review": "handing_over", "handoff": "handing_over"},
    "Knowledge": {
        "kb": "knowledge",
        "brief": "recalling",
        "digest": "recalling",
        "recall": "recalling",
        "mcp": "mcp",
    },
    "Sharing": {
        "sync": "sharing",
        "pull": "sharing",
        "teams": "teams",
        "private": "taking_back",
        "forget": "taking_back",
        "scrub": "taking_back",
        "mubit": "mubit",
        "hub": "hub",
    },
    "Setting up": {
        "demo": "demo",
        "setup": "settings",
        "projects": "health",
        "proxy": "proxy",
        "completion": "setting_up",
        "uninstall": "automation",
        "purge": "setting_up",
    },
    "Health": {"status": "health", "doctor": "health", "index": "importing"},
}
MODULES = EVERY_DAY | {name: to for section in SECTIONS.values() for name, to in section.items()}
_MEANT = {
    "install": "init",
    "join": "init --remote URL",
    "link": "init --remote URL",
    "remote": "init --remote URL",
    "log": "sessions",
    "list": "sessions",
    "config": "setup",
    "version": "--version",
}
"""Words from other tools. By spelling alone, `install` would get `uninstall`."""
_HIDDEN = {"merge-driver": "sharing", "sync-setup": "automation"}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (name := MODULES.get(cmd_name) or _HIDDEN.get(cmd_name)):
            return None
        module = import_module(f"backstory.cli.{name}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[:2] == ["sync", "setup"]:
            return "sync setup", self.get_command(ctx, "sync-setup"), args[2:]
        if args[0] == "help" and not ctx.resilient_parsing:
            if len(args) == 1:
                raise click.exceptions.NoArgsIsHelpError(ctx)
            return self.resolve_command(ctx, [*args[1:], "--help"])
        if (
            args[0] not in MODULES | _HIDDEN
            and not ctx.resilient_parsing
            and not args[0].startswith("-")
        ):
            from difflib import get_close_matches

            close = get_close_matches(args[0], [*MODULES, *_MEANT], 1, 0.7)
            raise BadUsage(
                f"There is no command {args[0]!r}.",
                hint=f"Did you mean `backstory {_MEANT.get(close[0], close[0])}`?"
                if close
                else "See `backstory --help`.",
            )
        return super().resolve_command(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """In place of click's lists, so that it all fits in 24 lines."""
        commands = ((name, self.get_command(ctx, name)) for name in EVERY_DAY)
        width = max(map(len, SECTIONS))
        with formatter.section("Every day"):
            formatter.write_dl(
                [(n.ljust(width), c.get_short_help_str(64)) for n, c in commands if c]
            )
        with formatter.section("More (see `backstory COMMAND --help`)"):
            formatter.write_dl([(title, " ".join(names)) for title, names in SECTIONS.items()])


@click.group(
    cls=Commands,
    invoke_without_command=True,
    options_metavar="[--cwd FOLDER] [--version]",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="backstory", message="backstory %(version)s")
@options.cwd
@click.pass_context
def backstory(ctx: click.Context) -> object:
    """A team's memory of what its coding agents did and why."""
    if ctx.invoked_subcommand is None:
        from backstory.cli import tui

        if tui.has_terminal():
            return ctx.invoke(tui.tui_command)
        output.say(ctx.get_help())
    return None


def main() -> NoReturn:
    code = run(sys.argv[1:])
    # Every file is flushed by now, and tearing down the interpreter would add a tenth to a search.
    os._exit(code)


def run(arguments: list[str]) -> int:
    try:
        return int(backstory.main(arguments, "backstory", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        output.say(error.format_message())
        return 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "backstory"
        failure: BackstoryError = BadUsage(error.format_message(), f"See `{command} --help`.")
    except click.Abort:
        if sys.stderr.isatty():
            click.echo(err=True)  # The terminal has echoed ^C, and stayed on that line.
        failure = BackstoryError("Stopped. Nothing is lost.")
    except BackstoryError as error:
        failure = error
    except Exception as error:
        from backstory.services.failures import explained

        failure = explained(error)
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    output.failure(failure, as_json="--json" in flags)
    return failure.exit_code
