"""The `backstory` program. A running worker answers a search before our libraries could load."""

import os
import sys

from backstory.system import wire

_PATIENCE = 5.0
_PATIENCE_WITH_GIT = 600.0


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["hook"] and len(arguments) > 2:
        from backstory import hook

        hook.main(arguments[1:])
    if (
        arguments[:1] in (["search"], ["recall"], ["ask"])
        and wire.worker_allowed()
        and "--batch" not in arguments
    ):
        _forward(arguments, wire.SOCKET, _PATIENCE)
    if arguments[:1] in (["blame"], ["why"]) and wire.worker_allowed():
        _forward(arguments, wire.SLOW_SOCKET, _PATIENCE_WITH_GIT)
        wire.wake()  # One question about code is seldom the last.
    from backstory.cli.main import main as run_here

    run_here()


def _forward(arguments: list[str], socket: str, patience: float) -> None:
    """Returns only if the worker did not answer."""
    try:
        request = {
            "run": arguments,
            "cwd": os.getcwd(),
            "env": wire.environment(),
            "terminal": tuple(os.get_terminal_size(1)) if os.isatty(1) else None,
        }
        reply = wire.call(request, patience, socket)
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
    sys.stderr.buffer.write(reply["err"])
    sys.stderr.flush()
    os._exit(reply["code"])
