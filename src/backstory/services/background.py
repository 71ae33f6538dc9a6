"""Handing slow work to this user's worker."""

import os

from backstory.system import wire


def wake() -> None:
    """Say that there may be something new to embed, starting the worker if there is none."""
    wanted = wire.worker_allowed() and not os.environ.get("BACKSTORY_IS_WORKER")
    if wanted and not wire.call({"embed": True}, 0.2):
        wire.start_worker()


def worker_pid() -> int | None:
    reply = wire.call({"ping": True}, 1)
    return reply["pid"] if reply else None


def stop() -> None:
    wire.call({"stop": True}, 5)
