"""The `backstory` program. A running worker answers before our libraries could load."""

import os
import sys

from backstory.system import wire

_PATIENCE = dict.fromkeys(("search", "recall", "ask", "sessions", "contributors", "brief"), 5)
_PATIENCE |= {"import": 15, "usage": 15, "blame": 600, "why": 600}
"""Seconds to wait for the worker, for each command that it answers."""


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["hook"] and len(arguments) > 2:
        from backstory import hook

        hook.main(arguments[1:])
    patience = _PATIENCE.get("".join(arguments[:1]))
    if patience and wire.worker_allowed() and "--batch" not in arguments:
        _forward(arguments, patience)
    from backstory.cli.main import main as run_here

    run_here()


def _forward(arguments: list[str], patience: float) -> None:
    """Returns only if the worker did not answer."""
    try:
        request = {
            "run": arguments,
            "cwd": os.getcwd(),
            "environ": dict(os.environ),
            "terminals": {n: tuple(os.get_terminal_size(n)) for n in (1, 2) if os.isatty(n)},
        }
        reply = wire.call(request, patience)
    except OSError:
        return
    except KeyboardInterrupt:
        sys.exit(130)
    if not reply:
        return
    try:
        if reply["overflows"]:
            from backstory.cli import output

            output.page([reply["out"].decode().removesuffix("\n")])
        else:
            sys.stdout.buffer.write(reply["out"])
        sys.stdout.flush()
    except BrokenPipeError:
        pass
    except OSError:  # Such as a full disk, which the command can word.
        return
    try:
        os.write(2, reply["err"])
    finally:
        os._exit(reply["code"])
