"""A seccomp filter for the ways out that no namespace closes: the kernel's keyrings, and a VM's host."""

import errno
import platform
import struct
from typing import NamedTuple


class _Machine(NamedTuple):
    architecture: int  # as linux/audit.h has it
    socket: int
    keyrings: tuple[int, int, int]


_MACHINES = {
    "x86_64": _Machine(0xC000003E, 41, (248, 249, 250)),
    "aarch64": _Machine(0xC00000B7, 198, (217, 218, 219)),
}
_IO_URING_SETUP = 425  # a ring could make a socket with no call of its own
_OTHER_ABI = 0x40000000
_AF_VSOCK = 40
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in struct seccomp_data
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS


def program() -> bytes | None:
    """None on a processor whose numbers are not known."""
    if (machine := _MACHINES.get(platform.machine())) is None:
        return None
    refuse, allow = _instruction(_RETURN, _REFUSE), _instruction(_RETURN, _ALLOW)
    refused = (*machine.keyrings, _IO_URING_SETUP)
    return b"".join(
        [
            _instruction(_LOAD, _ARCHITECTURE),
            _instruction(_IF_EQUAL, machine.architecture, skip_if_so=1) + refuse,
            _instruction(_LOAD, _NUMBER),
            _instruction(_IF_AT_LEAST, _OTHER_ABI, skip_if_not=1) + refuse,
            *(_instruction(_IF_EQUAL, number, skip_if_not=1) + refuse for number in refused),
            _instruction(_IF_EQUAL, machine.socket, skip_if_so=1) + allow,
            _instruction(_LOAD, _FIRST_ARGUMENT),
            _instruction(_IF_EQUAL, _AF_VSOCK, skip_if_not=1) + refuse,
            allow,
        ]
    )


def _instruction(code: int, operand: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_so, skip_if_not, operand)
