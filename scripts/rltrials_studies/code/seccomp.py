"""The seccomp program: the few system calls that computing a value needs. All others fail."""

import errno
import platform
import struct
import sys

# The kernel's AUDIT_ARCH_* word of each processor, in the order of the numbers below.
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
ALLOWED = {
    "write": (1, 64),
    "mmap": (9, 222),
    "munmap": (11, 215),
    "mremap": (25, 216),
    "brk": (12, 214),
    "futex": (202, 98),
    "clock_gettime": (228, 113),
    "rt_sigreturn": (15, 139),
    "exit_group": (231, 94),
}
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
NUMBER_OFFSET, ARCHITECTURE_OFFSET = 0, 4
KILL, FAIL, ALLOW = 0x80000000, 0x00050000 | errno.EPERM, 0x7FFF0000


def program() -> bytes:
    """Classic BPF for this machine, or nothing where there is none."""
    machine = platform.machine()
    if sys.platform != "linux" or machine not in ARCHITECTURES:
        return b""
    column = list(ARCHITECTURES).index(machine)
    # Each instruction: operation, steps skipped if true, steps skipped if false, operand.
    instructions = [
        (LOAD, 0, 0, ARCHITECTURE_OFFSET),
        (JUMP_IF_EQUAL, 1, 0, ARCHITECTURES[machine]),
        (RETURN, 0, 0, KILL),
        (LOAD, 0, 0, NUMBER_OFFSET),
    ]
    for numbers in ALLOWED.values():
        instructions += [(JUMP_IF_EQUAL, 0, 1, numbers[column]), (RETURN, 0, 0, ALLOW)]
    instructions.append((RETURN, 0, 0, FAIL))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)
