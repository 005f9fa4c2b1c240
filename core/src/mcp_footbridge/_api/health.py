"""News of how the bridge and its upstreams are doing, in words that are safe to store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

HealthKind = Literal["note", "output", "warning", "reached", "listed", "answered", "failed"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Health:
    """One piece of news. Its text is masked, and quotes no call's arguments or answer. Later releases may add kinds.

    - `note`, `warning`: the bridge has something to say, such as that a local server has exited.
    - `output`: a local server has written a line to its log, before it got its first call.
    - `reached`: the upstream has answered a handshake.
    - `listed`: it has listed its `tools`.
    - `answered`: it has answered a call, even if with the tool's own error.
    - `failed`: a request has failed. The text has the cause and any remedy.
    """

    kind: HealthKind
    upstream: str | None
    """The upstream's name. It is "" for the main one, and None if the news is of the whole bridge."""
    text: str = ""
    tools: int = 0
    in_call: bool = False
    """Whether it was a call that failed."""
    speaks_mcp: bool = True
    """If not, as for a REST API, `reached` and `listed` do not show that a call would work."""
    profile: str | None = None
    """The profile that the bridge serves."""
    settings_file: Path | None = None
    """The last of the settings files that the bridge was given."""
