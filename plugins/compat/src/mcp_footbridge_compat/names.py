"""Replaces the names of tools and arguments that models' APIs do not allow."""

import re
import zlib

from mcp_footbridge import short_name

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]+")
ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_DIGEST = re.compile(r"_[0-9a-f]{8}\Z")


def legal_name(name: str, allowed: re.Pattern[str]) -> str:
    """Return the name, or a replacement. That ends in a digest, so it never depends on which other names there are."""
    if allowed.fullmatch(name):
        return short_name(name)
    digest = zlib.crc32(name.encode(errors="surrogatepass"))
    return short_name(f"{'_'.join(allowed.findall(name))}_{digest:08x}")


def looks_renamed(name: str) -> bool:
    return _DIGEST.search(name) is not None
