"""Tells whether a stream is a terminal, and makes text safe to show in one."""

import sys
from typing import TextIO


def is_terminal(stream: TextIO) -> bool:
    """Tell whether a person is at the other end. On Windows, `isatty` is also true for the null device."""
    if sys.platform == "win32" and stream.isatty():
        import ctypes
        import msvcrt
        from ctypes import wintypes

        handle, mode = wintypes.HANDLE(msvcrt.get_osfhandle(stream.fileno())), wintypes.DWORD()
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(mode)))
    return stream.isatty()


def printable(text: str) -> str:
    """Escape the control characters in a server's text, which could take over a terminal."""
    text = text.replace("\r\n", "\n")
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)
