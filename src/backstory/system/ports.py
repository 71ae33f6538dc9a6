"""Listening on a TCP port, and who is calling."""

import errno
import os
import socket
import struct

from backstory.model.errors import BackstoryError

LOOPBACK = "127.0.0.1"
# NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY and NLM_F_REQUEST; and any state or cookie.
_SOCK_DIAG, _BY_FAMILY, _REQUEST, _ANY = 4, 20, 1, 0xFFFFFFFF


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else "cannot be opened"
        options = "--port" if host == LOOPBACK else "--port or --host"
        raise BackstoryError(
            f"Port {port} of {host} {why}.", hint=f"Choose another with {options}."
        ) from None
    # Or a reply's body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def address(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def is_anothers(client: tuple[str, int], server: tuple[str, int]) -> bool:
    """Whether another account, root's aside, opened this connection. Only Linux says.

    The messages are those of sock_diag(7). Reading /proc/net/tcp instead takes milliseconds.
    """
    try:
        hosts = (socket.inet_aton(host) for host, _ in (client, server))
        query = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, _ANY)
        query += struct.pack("!HH16s16s3I", client[1], server[1], *hosts, 0, _ANY, _ANY)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
            kernel.send(struct.pack("=IHH8x", 16 + len(query), _BY_FAMILY, _REQUEST) + query)
            kind, owner, inode = struct.unpack_from("=4xH74xII", kernel.recv(4096))
    except (AttributeError, OSError):
        return False
    # One that was closed at once has no inode, and may show as root's.
    return kind == _BY_FAMILY and (owner not in (0, os.getuid()) or not inode)
