"""Identifiers, and how they are written in file names and compared."""

import re

from backstory.model.errors import BadUsage

HOOK_PROGRAM = "backstory-hook"
"""Our entries in others' files are known by this name."""
MAX_NAME = 200

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_URL = r"(?i)[a-z][a-z0-9+.-]*://(?:[^/]*@)?([^/:]+)(?::\d*)?/(.+)"
_SCP = r"(?:[^/@]*@)?([^/:]+):(?!//)(.+)"


def escape(identifier: str) -> str:
    """Percent-encode all but letters, digits, `_` and `-`, so `unquote` reverses it."""
    return _UNSAFE.sub(lambda m: "".join(f"%{byte:02X}" for byte in m[0].encode()), identifier)


def short_session(id_: str) -> str:
    """For where no index can say how little is enough. A Codex id begins with this much time."""
    return id_[:13]


def short_entity(id_: str) -> str:
    """Its end, since ids made close in time begin alike."""
    return id_[-8:]


def checked_label(what: str, text: str) -> str:
    label = text.strip()
    if not label or not label.isprintable() or len(escape(label)) > MAX_NAME:
        raise BadUsage(
            f"{text[:60]!r} cannot be {what}.",
            hint="Use a short name on one line, such as `alice` or `acme/shop`.",
        )
    return label


def words_in(*typed: str) -> list[str]:
    """A list as people type it, with commas or spaces: each word once, in lower case."""
    return list(dict.fromkeys(" ".join(typed).lower().replace(",", " ").split()))


def host_and_path(url: str) -> tuple[str, str] | None:
    """Where a git URL points, equally for its ssh and https spellings. None for a local path."""
    match = re.fullmatch(_URL, url.strip()) or re.fullmatch(_SCP, url.strip())
    if not match:
        return None
    return match[1].lower(), match[2].strip("/").removesuffix(".git")


def port_of(url: str) -> str:
    found = re.match(r"[\w+]+://[^/]*:(\d+)/", url)
    return found[1] if found else ""


def project_of_origin(url: str) -> str | None:
    """`owner/repo` on GitHub and `host/owner/repo` elsewhere, in lower case."""
    if not (parts := host_and_path(url)):
        return None
    host, path = parts
    on_github = host in ("github.com", "ssh.github.com", "www.github.com")
    return (path if on_github else f"{host}/{path}").lower()
