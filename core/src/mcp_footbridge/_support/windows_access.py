"""Says who may open a file on Windows, where a file has an access control list in place of a mode."""

import contextlib
import ctypes
import functools
import os
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_PROCESS_TOKEN = -4  # This is the result of GetCurrentProcessToken, which no DLL exports.
_TOKEN_USER = _SDDL_REVISION = _CREATE_NEW = 1
_DACL_SECURITY_INFORMATION = 4
_FILE_ATTRIBUTE_NORMAL = 0x80
_INVALID_HANDLE = wintypes.HANDLE(-1).value
_LARGEST_DESCRIPTOR = 65 * 1024  # An access control list has at most 64 KB.

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel.CreateFileW.restype = wintypes.HANDLE


class _SecurityAttributes(ctypes.Structure):
    """SECURITY_ATTRIBUTES"""

    _fields_ = (("size", wintypes.DWORD), ("descriptor", wintypes.LPVOID), ("inherits_handle", wintypes.BOOL))


def _check(succeeded: object) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


def _user() -> str:
    """Return the user's SID. A file's owner would not do: after "Run as administrator", that is a group."""
    user, size, text = (wintypes.LPVOID * 32)(), wintypes.DWORD(), wintypes.LPWSTR()
    token = wintypes.HANDLE(_PROCESS_TOKEN)
    _check(_security.GetTokenInformation(token, _TOKEN_USER, user, ctypes.sizeof(user), ctypes.byref(size)))
    _check(_security.ConvertSidToStringSidW(wintypes.LPVOID(user[0]), ctypes.byref(text)))
    sid = str(text.value)
    _kernel.LocalFree(text)
    return sid


@functools.cache
def _private() -> _SecurityAttributes:
    descriptor = wintypes.LPVOID()
    rule = f"D:P(A;;FA;;;{_user()})"  # Nothing is inherited from the folder, and the user has full access.
    convert = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check(convert(rule, _SDDL_REVISION, ctypes.byref(descriptor), None))
    return _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)


def create_private(path: str) -> None:
    """Create an empty file that no other user can open, not even for a moment. Raises `FileExistsError`."""
    handle = _kernel.CreateFileW(path, 0, 0, ctypes.byref(_private()), _CREATE_NEW, _FILE_ATTRIBUTE_NORMAL, None)
    _check(handle != _INVALID_HANDLE)
    _kernel.CloseHandle(wintypes.HANDLE(handle))


def copy_access_list(original: os.PathLike[str], copy: os.PathLike[str]) -> None:
    descriptor, size = ctypes.create_string_buffer(_LARGEST_DESCRIPTOR), wintypes.DWORD()
    part = _DACL_SECURITY_INFORMATION
    with contextlib.suppress(OSError):  # Some file systems have no such lists.
        _check(_security.GetFileSecurityW(os.fspath(original), part, descriptor, len(descriptor), ctypes.byref(size)))
        _check(_security.SetFileSecurityW(os.fspath(copy), part, descriptor))
