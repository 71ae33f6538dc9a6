"""The addresses of git remotes."""

import re

from backstory.model.errors import BadUsage
from backstory.model.names import host_and_path

_SCHEMES = ("https", "http", "ssh", "git+ssh", "file")


def checked(address: str) -> str:
    """Refuse what git would take for an option or a command."""
    address = address.strip()
    scheme = re.match(r"([A-Za-z][\w+.-]*)://", address)
    if scheme and scheme[1].lower() == "git":
        raise BadUsage(
            f"Anyone can read {label(address)}: git:// has no passwords.",
            hint="Use a private repository over ssh or https.",
        )
    odd = not address or not address.isprintable() or re.match(r"-|[\w+.-]+::", address)
    if odd or (scheme and scheme[1].lower() not in _SCHEMES):
        raise BadUsage(
            f"{label(address)[:200]!r} is not a git remote that Backstory can use.",
            hint="Give an https or ssh address, or the path of a bare repository.",
        )
    return address


def local_path(address: str) -> str | None:
    if address.startswith("file://"):
        from urllib.parse import unquote

        return unquote(address.removeprefix("file://"))
    return None if host_and_path(address) else address


def label(address: str) -> str:
    """The address without credentials, fit to show, log or commit."""
    address = re.sub(r"(?i)^(https?://)[^/]*@", r"\1", address)
    return re.sub(r"^(\w[\w+]*://[^/:@]*):[^/]*@", r"\1@", address)


def canonical(address: str) -> str:
    """Equal for the ssh and https spellings of one repository."""
    if parts := host_and_path(address):
        return "/".join(parts).lower()
    return (local_path(address) or "").rstrip("/").removesuffix("/.git").removesuffix(".git")


def beside(origin: str) -> str:
    """`<repo>-history`, next to the code's repository."""
    return label(origin).rstrip("/").removesuffix("/.git").removesuffix(".git") + "-history.git"
