"""Whether a loopback TCP connection comes from the OS account that runs this process."""

import ipaddress
import os
import platform
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil

Address = tuple[str, int]
_TCP_ESTABLISHED = "01"


def is_own_connection(client: Address, server: Address) -> bool:
    """Return True only if the socket at `client`, connected to `server`, is this account's."""
    try:
        if sys.platform == "linux":
            return _find_socket_uid(client, server) == os.geteuid()
        return is_in_own_process(client, server)
    except OSError, ValueError, psutil.Error:
        return False


def can_identify_accounts() -> bool:
    """Return whether the owner's browser will be recognised, by trying a connection to itself."""
    if "microsoft" in platform.release().lower():
        return False  # under WSL, a relay connects on behalf of the Windows browser
    try:
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_connection(listener.getsockname()) as client,
        ):
            return is_own_connection(client.getsockname(), listener.getsockname())
    except OSError:
        return False


def is_in_own_process(client: Address, server: Address) -> bool:
    """Search this account's processes, which needs no privileges on macOS or Windows."""
    username, expected = (
        psutil.Process().username(),
        (_normalize_address(client), _normalize_address(server)),
    )
    for process in psutil.process_iter(["username"]):
        if process.info["username"] != username:
            continue
        with suppress(psutil.Error):
            for connection in process.net_connections("tcp"):
                if not connection.raddr:
                    continue
                if (
                    _normalize_address(connection.laddr),
                    _normalize_address(connection.raddr),
                ) == expected:
                    return True
    return False


def _find_socket_uid(client: Address, server: Address) -> int | None:
    """Read Linux's socket tables. Unlike psutil, they cover sandboxed browsers and sshd."""
    expected = _normalize_address(client), _normalize_address(server)
    port_field = f":{client[1]:04X} "
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), Path("/proc/net", table).open(encoding="ascii") as lines:
            for line in lines:
                if port_field not in line:
                    continue
                _, local, remote, state, _, _, _, uid, *_ = line.split()
                # A socket that its process has closed is listed with UID 0, whoever opened it.
                if (
                    state == _TCP_ESTABLISHED
                    and (_parse_address(local), _parse_address(remote)) == expected
                ):
                    return int(uid)
    return None


def _parse_address(field: str) -> Address:
    """Parse `0100007F:2135`, whose host is hexadecimal 32-bit words in native byte order."""
    host, port = field.split(":")
    words = (int(host[start : start + 8], 16) for start in range(0, len(host), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    return _normalize_address((str(ipaddress.ip_address(packed)), int(port, 16)))


def _normalize_address(address: Address) -> Address:
    host = ipaddress.ip_address(address[0])
    return str(getattr(host, "ipv4_mapped", None) or host), address[1]
