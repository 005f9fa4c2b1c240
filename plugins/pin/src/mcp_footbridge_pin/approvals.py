"""Tells whether what an upstream says now is what a person has approved."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp_footbridge import Json

from . import lockfile
from .definitions import fingerprint, normal_definition, normal_text, without_name

_MASK = "[masked]"
_MASK_OR_WORD = r"(\[masked\]|[\w.-]{3,40}?)"


class Approvals:
    """Owns one upstream's entry, as the lock file had it at the start. Without an entry, nothing is approved.

    The file holds masks in place of secrets, so a definition that does not match as it is gets compared masked.
    """

    def __init__(self, path: Path, upstream: str, mask: Callable[[Any], Any]) -> None:
        self._mask = mask
        self._entry = lockfile.Entry()
        self._last_allowed: dict[str, Json] = {}
        self.fault: str | None = None
        """A sentence on why there is no entry."""
        try:
            self._entry = lockfile.read(path)[upstream]
        except lockfile.LockError as error:
            self.fault = str(error)
        except KeyError:
            self.fault = f"The lock file {path} has no entry for {upstream or 'the main upstream'}."

    def knows(self, name: str) -> bool:
        return bool(self._variants(name))

    def allows_instructions(self, text: str) -> bool:
        return self._is_among(text, self._entry.instructions, normal_text)

    def allows(self, tool: Json, *, with_schema: bool = True) -> bool:
        name = tool["name"]
        if self._last_allowed.get(name) is tool:  # Each call asks, and gets the same object until the list changes.
            return True
        ignored = {} if with_schema else {"inputSchema": None}
        variants = [{**variant, **ignored} for variant in self._variants(name)]
        is_allowed = self._is_among({**without_name(tool), **ignored}, variants, normal_definition)
        if is_allowed and with_schema:
            self._last_allowed[name] = tool
        return is_allowed

    def _variants(self, name: str) -> list[Json]:
        tools = self._entry.tools
        fitting = (variants for written, variants in tools.items() if self._fits_masks(written, self._mask(name)))
        return tools.get(name) or next(fitting, [])

    def _fits_masks(self, written: str, live: str) -> bool:
        """Tell whether two texts are equal, where a written mask may also stand for a password that reads as a word."""
        if _MASK not in written:
            return written == live
        found = re.fullmatch(_MASK_OR_WORD.join(map(re.escape, written.split(_MASK))), live)
        return found is not None and all(self._mask({"password": word})["password"] == _MASK for word in found.groups())

    def _is_among(self, live: Any, variants: list[Any], normal: Callable[[Any], Any]) -> bool:
        approved = {fingerprint(normal(variant)) for variant in variants}
        if fingerprint(normal(live)) in approved:
            return True
        # This bridge may know a secret that the command did not, which the core has masked in the live definition.
        approved |= {fingerprint(normal(self._mask(variant))) for variant in variants}
        masked = fingerprint(normal(self._mask(live)))
        return any(self._fits_masks(written, masked) for written in approved)
