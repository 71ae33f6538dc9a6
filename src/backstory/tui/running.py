"""Running the application in this process's terminal."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from backstory.tui.app import Backstory
from backstory.tui.jobs import Place

# Git and ssh would ask for a password on the terminal that we are drawing on, and wait there.
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "force", "SSH_ASKPASS": "false"}


def run(cwd: Path, teams: tuple[str, ...]) -> int:
    app = Backstory(Place(cwd, teams))
    os.environ.update(_NO_PROMPTS)
    os.environ.setdefault("GIT_ASKPASS", "")  # Or git would try SSH_ASKPASS, and complain.
    # The screen's thread gets the interpreter back this soon from one that is importing.
    sys.setswitchinterval(0.001)
    # A loop of our own is not closed, which would wait for a pull. Stopping one loses nothing.
    loop = asyncio.new_event_loop()
    # Dying at once would leave the shell on the other screen, with the mouse reporting to it.
    loop.add_signal_handler(signal.SIGTERM, app.exit, None, 128 + signal.SIGTERM)
    app.run(loop=loop)
    return app.return_code or 0
