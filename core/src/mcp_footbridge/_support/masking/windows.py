"""Cuts long text into overlapping windows, which are searched for secrets one at a time."""

from collections.abc import Iterator

from ..threads import raise_if_cancelled

LONGEST_ANCHOR = 40
"""An anchor is the word by which a secret is looked for. Windows overlap by this many characters."""
WINDOW = 1 << 18
"""A long text is searched this many characters at a time, as no other thread runs during a search."""
BEFORE, AFTER = 120, 48
"""So many characters on either side of a match tell whether it is a secret there."""
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def text_windows(text: str) -> Iterator[str]:
    """Yield pieces of the text that overlap enough for each anchor to lie whole in one."""
    for start in range(0, len(text), WINDOW):
        raise_if_cancelled()
        yield text[start : start + WINDOW + LONGEST_ANCHOR]


def byte_windows(data: bytes) -> Iterator[bytes]:
    """Work like `text_windows`, but on UTF-8, and cut no character in two."""
    start = 0
    for at in range(WINDOW, len(data), WINDOW):
        raise_if_cancelled()
        yield data[start : _character_start(data, at + LONGEST_ANCHOR)]
        start = _character_start(data, at)
    yield data[start:]


def _character_start(data: bytes, at: int) -> int:
    """Return the first position from `at` on that is not inside a character, which has at most three further bytes."""
    following = data[at : at + 3]
    return at + len(following) - len(following.lstrip(_CONTINUATION_BYTES))
