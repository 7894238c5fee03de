"""Prints each Moore Threads GPU's architecture. Usage: architectures.py SDK"""

import ctypes
import sys

MAJOR, MINOR = 75, 76  # musaDevAttrComputeCapabilityMajor and Minor

runtime = ctypes.CDLL(f"{sys.argv[1]}/lib/libmusart.so")


def ask(function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    if status := getattr(runtime, function)(ctypes.byref(answer), *arguments):
        sys.exit(f"{function} failed with error {status}")
    return answer.value


for device in range(ask("musaGetDeviceCount")):
    major, minor = (ask("musaDeviceGetAttribute", part, device) for part in (MAJOR, MINOR))
    print(f"mp_{major}{minor}")
