"""Loopback ports for programs that must be told one."""

import random
import socket
from contextlib import suppress

# Below the range from which the system serves every other socket, any of which could take the port first.
_CANDIDATES = iter(random.SystemRandom().sample(range(10_000, 32_000), 2_000))


def free_port():
    for port in _CANDIDATES:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("No port is free.")
