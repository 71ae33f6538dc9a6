"""`tui`."""

import os
import sys
from pathlib import Path

from backstory.cli import options
from backstory.model.errors import BadUsage


@options.command("tui", reports=False, catches_up=False)
@options.team
def tui_command(teams: tuple[str, ...]) -> int:
    """Browse, review and ask, on the whole screen.

    `backstory` alone does this too, on a terminal. `?` shows the keys.
    """
    if not has_terminal():
        raise BadUsage(
            "The terminal interface needs a terminal for its input and output.",
            hint="In a script, use `backstory sessions`, `show` or `search`.",
        )
    # Textual reads this as it loads. A key waits for up to three frames, which at 60 is 50 ms.
    os.environ.setdefault("TEXTUAL_FPS", "200")
    from backstory.tui.running import run

    return run(Path.cwd(), teams)


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
