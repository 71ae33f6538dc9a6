"""Whether anyone can read a git remote."""

from enum import Enum

from backstory.model import addresses
from backstory.model.names import host_and_path


class Visibility(Enum):
    PUBLIC = "public"
    PRIVATE = "private"
    UNKNOWN = "unknown"


def visibility(address: str) -> Visibility:
    """Ask for the refs as a stranger would. `git ls-remote` would send `.netrc` credentials."""
    parts = host_and_path(address)
    if parts is None:
        return Visibility.PRIVATE
    if address.lower().startswith("git://"):
        return Visibility.PUBLIC
    import httpx

    over_http = address.lower().startswith(("http://", "https://"))
    host = parts[0].removeprefix("ssh.").removeprefix("altssh.")
    base = addresses.label(address).rstrip("/") if over_http else f"https://{host}/{parts[1]}.git"
    url = f"{base}/info/refs?service=git-upload-pack"
    try:
        # Some hosts serve git only to a client that says that it is git.
        headers = {"User-Agent": "git/2 (backstory)"}
        with httpx.stream("GET", url, headers=headers, timeout=10, follow_redirects=True) as reply:
            start = next(reply.iter_bytes(64), b"") if reply.status_code == 200 else b""
    except (httpx.HTTPError, httpx.InvalidURL):
        return Visibility.UNKNOWN
    if reply.status_code == 200:
        # The smart protocol, the dumb one (which may have no refs yet), or else a sign-in page.
        is_git = b"# service=git-" in start or start[40:46] == b"\trefs/" or not start
        return Visibility.PUBLIC if is_git else Visibility.UNKNOWN
    # An ssh host's web server need not serve git at all, so its 404 says nothing.
    hidden = reply.status_code == 401 or (reply.status_code == 404 and over_http)
    return Visibility.PRIVATE if hidden else Visibility.UNKNOWN
