"""The one place that runs git."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from backstory.model.errors import GitFailed
from backstory.system.locks import Lock

TIMEOUT = 600.0

# Every other GIT_ variable may point at the repository whose hook started us.
_KEPT = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY", "GIT_EXEC_PATH", "GIT_HTTP")
_KEPT_CONFIG = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")

_ALWAYS = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.autocrlf=false",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "push.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
)


class Output(NamedTuple):
    code: int
    out: bytes
    err: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.out).strip()


class Git(NamedTuple):
    """Git on one repository, which is never discovered from the working directory."""

    git_dir: Path
    work_tree: Path | None = None
    lock: Lock | None = None

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        config: Sequence[str] = (),
        env: Mapping[str, str] = {},
        as_user: bool = False,
        check: bool = True,
        timeout: float = TIMEOUT,
    ) -> Output:
        """With `as_user`, the user's configuration applies: credentials, URL rewrites, names."""
        import subprocess

        command = ["git", f"--git-dir={self.git_dir}"]
        if self.work_tree:
            command.append(f"--work-tree={self.work_tree}")
        for setting in (*_ALWAYS, *config):
            command += ["-c", setting]
        try:
            done = subprocess.run(
                [*command, *arguments],
                input=stdin,
                capture_output=True,
                cwd=self.work_tree or "/",
                env={**_environment(as_user), **env},
                timeout=timeout,
                # Our lock must outlast a git that outlives us. A credential daemon, which a
                # user's configuration can start, would hold it for hours.
                pass_fds=() if as_user or not self.lock else self.lock.descriptors,
                check=False,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise GitFailed("Git is not installed.", hint="Install git 2.32 or later.") from None
        except subprocess.TimeoutExpired:
            raise GitFailed(
                f"`git {arguments[0]}` did not finish in {timeout:.0f} seconds.", hint="Try again."
            ) from None
        output = Output(done.returncode, done.stdout, done.stderr.decode(errors="replace").strip())
        if check and output.code:
            raise GitFailed(
                f"`git {arguments[0]}` failed in {self.git_dir}: {output.err}",
                hint="Check that the disk has room, then run `backstory doctor --fix`.",
            )
        return output

    def setting(self, name: str) -> str:
        return self.run("config", "--get", name, as_user=True, check=False).text

    def resolve(self, revision: str) -> str | None:
        return self.run("rev-parse", "--verify", "--quiet", revision, check=False).text or None


def _environment(as_user: bool) -> dict[str, str]:
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT + _KEPT_CONFIG)
    }
    env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_ATTR_NOSYSTEM": "1"}
    env |= {"GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
    if not as_user:
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return env
