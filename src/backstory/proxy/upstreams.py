"""Where the proxy may forward to, and how it gets there."""

import os
import re
import ssl
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import certifi
from yarl import URL

from backstory.model.errors import BadUsage

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Behind a company's firewall, these are how the agents trust its certificates.
_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")


class Upstream(NamedTuple):
    base: str
    through: str | None
    """The HTTP proxy that the environment names for it."""


def upstream(name: str, address: str) -> Upstream:
    try:
        url = URL(address.strip())
    except ValueError:
        url = URL()
    plain = url.raw_host and not (url.user or url.password or url.query_string or url.fragment)
    if not (re.fullmatch(r"(?a)\w[\w.-]*", name) and plain and url.scheme in ("http", "https")):
        raise BadUsage(
            "An upstream needs a name and an http(s) address, with no password or query.",
            hint="For example: --upstream openrouter=https://openrouter.ai/api/v1",
        )
    proxies, direct = getproxies(), url.host in LOOPBACK or proxy_bypass(url.raw_authority)
    through = None if direct else proxies.get(url.scheme) or proxies.get("all")
    if through and "://" not in through:
        through = f"http://{through}"
    if through and not through.startswith("http"):
        raise BadUsage(
            f"{url.host} is reached through a SOCKS proxy, which Backstory cannot use.",
            hint="Name an HTTP proxy in HTTPS_PROXY.",
        )
    return Upstream(str(url).rstrip("/"), through)


def trusted() -> ssl.SSLContext:
    context = ssl.create_default_context()
    for path in (certifi.where(), *(os.environ.get(name, "") for name in _CERTIFICATES)):
        if os.path.isfile(path):
            context.load_verify_locations(path)
    return context
