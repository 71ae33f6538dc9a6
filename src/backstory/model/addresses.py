"""The addresses of git remotes and of Mubit services."""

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


def beside_codings(remote: str) -> str:
    """`<repo>-backstory`, for when `coding` has the usual name."""
    return beside(remote).removesuffix("-history.git").removesuffix("-history") + "-backstory.git"


def endpoint(address: str) -> str:
    """A Mubit service's address in one spelling. Refuses one that would expose a key."""
    parts = re.fullmatch(
        r"(?ai)(?:(https?)://)?([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?((?:/[\w.~-]*)*)", address.strip()
    )
    if not parts or int((parts[3] or ":1")[1:]) not in range(1, 2**16):
        shown = re.sub(r"[^/]*@|[?#].*", "", address)
        raise BadUsage(
            f"{shown[:200]!r} is not the address of a Mubit service or a hub.",
            hint="Give one like https://hub.example.com, with no password or query.",
        )
    place = parts[2].lower() + (parts[3] or "") + parts[4].rstrip("/")
    is_local = is_loopback(f"http://{place}")
    scheme = (parts[1] or ("http" if is_local else "https")).lower()
    if scheme == "http" and not is_local:
        raise BadUsage(
            f"Your key and your sessions would go to http://{place} unencrypted.",
            hint="Use https. Plain http is only for this machine.",
        )
    return f"{scheme}://{place}"


def is_loopback(endpoint: str) -> bool:
    return bool(re.match(r"(?a)https?://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/|$)", endpoint))
