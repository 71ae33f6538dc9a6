"""Time one command and its peak memory, in a network namespace that holds only loopback."""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from machine import Machine

OUTER_NAMESPACE = "BENCH_OUTER_NAMESPACE"
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1

# Linux starts a child's ru_maxrss at the size of the process that spawned it. A bare
# interpreter (about 9 MB) does the spawning, so the benchmark's own memory stays out of the
# figure. The clock runs inside it, so its start-up stays out too.
LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
seconds = time.perf_counter() - began
if status:
    sys.exit(f"{sys.argv[1]} ended with status {os.waitstatus_to_exitcode(status)}")
print(f"\\n{seconds} {usage.ru_maxrss * 1024}", end="")
"""


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_bytes: int  # The largest single process: the command, or a descendant that was waited for.
    output: str


def timed(machine: Machine, cwd: Path, *command: str | Path) -> Timed:
    os.sync()  # Nobody pays for the pages that the previous command left dirty.
    done = machine.run(cwd, sys.executable, "-ISc", LAUNCHER, *command, check=False)
    if done.returncode:
        said = f"{done.stdout[-1000:]}\n{done.stderr[-1000:]}".strip()
        raise SystemExit(f"`{' '.join(map(str, command))}` failed:\n{said}")
    output, _, figures = done.stdout.rpartition("\n")
    seconds, peak_bytes = figures.split()
    return Timed(float(seconds), int(peak_bytes), output)


def cpu_seconds(pid: int, of_children: bool = False) -> float:
    """What a process has used, or the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks = fields[13:15] if of_children else fields[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def leave_network() -> None:
    """Run this program again in a new network namespace; return only once inside it."""
    if sys.platform != "linux" or shutil.which("unshare") is None:
        raise SystemExit("The benchmark needs Linux and `unshare` (util-linux) to cut the network.")
    namespace = os.readlink("/proc/self/ns/net")
    if os.environ.get(OUTER_NAMESPACE, namespace) != namespace:
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        # Unwind when terminated, so that servers stop and the corpus is deleted.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        # The tools run in other folders, where a relative entry such as .venv/bin would be lost.
        os.environ["PATH"] = os.pathsep.join(map(os.path.abspath, os.get_exec_path()))
        return
    for unshare in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        probe = subprocess.run([*unshare, "true"], capture_output=True, text=True, check=False)
        if probe.returncode == 0:
            command = [*unshare, sys.executable, *sys.argv]
            os.execvpe("unshare", command, os.environ | {OUTER_NAMESPACE: namespace})
    raise SystemExit(
        f"Cannot make a network namespace ({probe.stderr.strip()}). "
        "Run as root, or allow unprivileged user namespaces."
    )
