"""Refuses a write that would put a mask where a secret was, as when a model reads a file, edits it and saves it."""

from functools import cached_property

from .._api.call import Call
from .._api.catalogue import is_read_only
from .._api.names import ToolNames, split_name
from .._protocol.errors import Refusal
from .._protocol.messages import encode
from .._support.masking import MASK, Masker, Secrets


class MaskedWrites:
    """Owns the choice of the upstreams to which a mask may be written, and finds masks in a call's arguments."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._allowed: dict[str, bool] = {}

    def add_upstream(self, name: str) -> None:
        self._allowed[name] = False

    def allow(self, upstream: str | None) -> None:
        """Let masks be written to one upstream or, with None, to all."""
        self._allowed.update(dict.fromkeys(self._allowed if upstream is None else [upstream], True))

    @cached_property
    def _masks(self) -> Masker:
        """A masker that takes the mask itself for a secret, and so finds it also in base64, in a URL or in HTML."""
        masker = Masker()
        masker.add(MASK)
        return masker

    def holds_mask(self, call: Call) -> bool:
        """Tell whether the arguments hold a mask that may stand for a secret.

        An earlier run of the bridge may have made it, so it counts whether or not this run has masked anything.
        """
        if not self._secrets.has_any or all(self._allowed.values()):
            return False
        data = encode(call.arguments)
        return self._masks.suspects(data) and self._masks.holds_secret(data.decode())

    def check(self, call: Call, row: ToolNames | None, upstream: str | None) -> None:
        """Raise `Refusal` if a call that holds a mask is a write. Without an `upstream`, the tool's name tells it."""
        if upstream is None:
            upstream = split_name(call.name, self._allowed)[0]
        # A composed tool may write only where masks are allowed. If not, its step is refused.
        is_allowed = any(self._allowed.values()) if row and row.upstream is None else self._allowed.get(upstream)
        if not (is_allowed or is_read_only(row.tool if row else None)):
            raise Refusal(
                f"{call.name} was not called: its arguments hold a mask that stands for a secret, which is {MASK}, "
                "perhaps within base64. Writing it would destroy the real value. Change only the parts without "
                "the mask, or ask the user to make the change. The user can allow such writes with "
                "refuse_masked_writes = false in the upstream's secrets_env table."
            )
