"""Giving memory back to the system."""

import ctypes


def return_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread alone, so that each rebuild would leave a process larger."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
