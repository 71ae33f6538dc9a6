"""Running the command in a fork of a process that has already loaded its modules.

Loading them is most of a short command. The rest is as from a shell: a process of its own, with
its own environment, folder, streams and exit code.
"""

import multiprocessing
import os
import sys
import time
from contextlib import chdir
from functools import cache
from multiprocessing import forkserver
from subprocess import CompletedProcess
from tempfile import NamedTemporaryFile

from backstory import launch

_READ_AT_START = ("PYTHON", "LC_", "LD_", "LANG")

_forks = multiprocessing.get_context("forkserver")
# Each fork also runs the imports of this file and of pytest's own script.
_forks.set_forkserver_preload(["pytest", "forking", "warm"])


@cache
def _start_server():
    """It looks for modules in the folder where it starts."""
    with chdir(os.path.dirname(__file__)):
        forkserver.ensure_running()


def can_run(env):
    return all(env[name] == os.getenv(name) for name in env if name.startswith(_READ_AT_START))


def start(arguments, cwd, env, streams=(os.devnull,) * 3):
    _start_server()
    process = _forks.Process(target=_become, args=(arguments, cwd, env, streams), daemon=True)
    process.start()
    return process


def run(arguments, cwd, env, stdin):
    with (
        NamedTemporaryFile("w") as given,
        NamedTemporaryFile("r") as out,
        NamedTemporaryFile("r") as err,
    ):
        given.write(stdin)
        given.flush()
        process = start(arguments, cwd, env, (given.name, out.name, err.name))
        process.join()
        return CompletedProcess(arguments, process.exitcode, out.read(), err.read())


def _become(arguments, cwd, env, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update({name: os.fspath(value) for name, value in env.items()})
    time.tzset()
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), number)
    sys.stdin, sys.argv = open(0, closefd=False), ["backstory", *arguments]  # noqa: SIM115
    launch.main()
