"""Has the local servers ended if the bridge is killed, on Windows.

Each server runs in a job object, which its descendants join. Windows ends them all when the job's last handle closes.
"""

import contextlib
import ctypes
import sys
from ctypes import wintypes

from .._support import log

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_BREAKAWAY_OK = 0x0800  # Otherwise a server could not start a process that asks to leave its job.
_SET_QUOTA_AND_TERMINATE = 0x0101

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE
_kernel.SetInformationJobObject.argtypes = (wintypes.HANDLE, ctypes.c_int, wintypes.LPVOID, wintypes.DWORD)
_kernel.AssignProcessToJobObject.argtypes = (wintypes.HANDLE, wintypes.HANDLE)
_kernel.CloseHandle.argtypes = (wintypes.HANDLE,)


class _BasicLimits(ctypes.Structure):
    """JOBOBJECT_BASIC_LIMIT_INFORMATION"""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling_class", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    _fields_ = (("basic", _BasicLimits), ("io_counters", ctypes.c_uint64 * 6), ("memory", ctypes.c_size_t * 4))


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Jobs:
    """Owns each server's job."""

    def __init__(self) -> None:
        self._jobs: dict[str, int] = {}

    def add(self, pid: int, mark: str) -> None:
        """Put a process into a job, and let it run. It was started suspended, so that no child of it can escape."""
        import psutil

        try:
            job = self._jobs[mark] = _checked(_kernel.CreateJobObjectW(None, None))
            limits = _ExtendedLimits(_BasicLimits(flags=_KILL_ON_JOB_CLOSE | _BREAKAWAY_OK))
            size = ctypes.sizeof(limits)
            _checked(_kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), size))
            process = _checked(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
            try:
                _checked(_kernel.AssignProcessToJobObject(job, process))
            finally:
                _kernel.CloseHandle(process)
        except OSError as error:
            log.warning("If the bridge is killed, a server may go on running. It cannot be put in a job: %s", error)
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(pid).resume()

    def remove(self, pid: int, mark: str) -> None:
        if mark in self._jobs:
            _kernel.CloseHandle(self._jobs.pop(mark))
