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

SECTIONS = {
    "Every day": {
        "tui": "tui",
        "serve": "serving",
        "ask": "asking",
        "search": "searching",
        "sessions": "browsing",
        "show": "browsing",
        "diff": "browsing",
        "contributors": "browsing",
        "export": "browsing",
        "usage": "usage",
        "import": "importing",
        "run": "launching",
    },
    "Code": {
        "why": "explaining",
        "blame": "blaming",
        "review": "handing_over",
        "handoff": "handing_over",
    },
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
        "push": "sharing",
        "teams": "teams",
        "mubit": "mubit",
        "private": "taking_back",
        "forget": "taking_back",
        "scrub": "taking_back",
    },
    "Setting up": {
        "init": "setting_up",
        "demo": "demo",
        "status": "health",
        "setup": "settings",
        "projects": "health",
        "proxy": "proxy",
        "hub": "hub",
        "doctor": "health",
        "index": "importing",
        "watch": "automation",
        "completion": "setting_up",
        "uninstall": "automation",
        "purge": "setting_up",
    },
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}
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
        if (
            args[0] not in MODULES | _HIDDEN
            and not ctx.resilient_parsing
            and not args[0].startswith("-")
        ):
            from difflib import get_close_matches

            close = get_close_matches(args[0], MODULES, 1)
            raise BadUsage(
                f"There is no command {args[0]!r}.",
                hint=f"Did you mean `backstory {close[0]}`?"
                if close
                else "See `backstory --help`.",
            )
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, MODULES))
        for title, names in SECTIONS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(title):
                formatter.write_dl(
                    [(n.ljust(width), c.get_short_help_str(64)) for n, c in commands if c]
                )


@click.group(
    cls=Commands,
    invoke_without_command=True,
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
        click.echo(ctx.get_help())
    return None


def main() -> NoReturn:
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        code = 0
    sys.stderr.flush()
    # Every file is closed by now, and tearing down the interpreter would add a tenth to a search.
    os._exit(code)


def run(arguments: list[str]) -> int:
    try:
        return int(backstory.main(arguments, "backstory", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "backstory"
        failure: BackstoryError = BadUsage(error.format_message(), f"See `{command} --help`.")
    except click.Abort:
        failure = BackstoryError("Stopped. Nothing is lost.")
    except BackstoryError as error:
        failure = error
    except BrokenPipeError:
        raise
    except Exception as error:
        from backstory.services.failures import explained

        failure = explained(error)
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    output.failure(failure, as_json="--json" in flags)
    return failure.exit_code
