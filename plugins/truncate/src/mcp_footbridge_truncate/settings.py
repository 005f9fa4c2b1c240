"""The settings of `[truncate]`, and what they come to for one tool."""

from pydantic import BaseModel, ConfigDict

from mcp_footbridge import Field, Settings, matches

from .budget import UNLIMITED, Budget

DEFAULT_CHARS, DEFAULT_BYTES, DEFAULT_LINES = 20_000, 36_000, 1990
DEFAULT_JSON_BYTES = 38_000
"""Codex cuts a result's JSON at about 40,000 bytes. The difference is for the hint's block and the other fields."""
BYTES_PER_CHAR = 2.25
"""The bytes that a page gets for each character, if max_chars alone is raised."""
SMALLEST_PAGE = 300


class ToolSettings(BaseModel):
    """The keys of `[truncate.tools."GLOB"]`."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    max_chars: int | None = Field(None, ge=SMALLEST_PAGE)
    """The most characters on a page of these tools."""
    select: str | None = None
    """A JMESPath expression whose result replaces each JSON answer of these tools."""


class TruncateSettings(Settings):
    """The keys of `[truncate]`."""

    max_chars: int = Field(DEFAULT_CHARS, ge=SMALLEST_PAGE)
    """The most characters on a page, the hint included."""
    max_bytes: int | None = Field(None, ge=SMALLEST_PAGE)
    """The most bytes of UTF-8 on a page. The default is 36,000, or 2.25 times max_chars if that is raised."""
    max_lines: int | None = Field(None, ge=20)
    """The most lines on a page. The default is 1,990, or no limit if max_chars or max_bytes is raised."""
    markdown_tools: list[str] = []
    """Globs of the tools whose HTML becomes Markdown."""
    memory_bytes: int = Field(64 * 1024 * 1024, ge=0)
    """The memory for kept answers. The one read longest ago goes first, and the newest always stays."""
    outline: bool = False
    """Whether records come as a table, and other long JSON as its shape instead of its first page."""
    tools: dict[str, ToolSettings] = {}
    """The settings of particular tools, keyed by a glob."""


def tool_settings(settings: TruncateSettings, name: str) -> ToolSettings:
    """Merge the tables that match a tool. For each key, its exact name wins, and then the longest glob."""
    globs = [glob for glob in settings.tools if matches(name, [glob])]
    merged = {}
    for glob in sorted(globs, key=lambda glob: (glob == name, len(glob))):
        merged.update(settings.tools[glob].model_dump(exclude_none=True))
    return ToolSettings(**merged)


def page_budget(settings: TruncateSettings, max_chars: int | None = None) -> Budget:
    """Return the limits of a page. Whoever raises one has a host that takes more, so no default then holds it back."""
    chars = max_chars or settings.max_chars
    size = settings.max_bytes or (int(chars * BYTES_PER_CHAR) if chars > DEFAULT_CHARS else DEFAULT_BYTES)
    raised = chars > DEFAULT_CHARS or size > DEFAULT_BYTES
    lines = settings.max_lines or (UNLIMITED if raised else DEFAULT_LINES)
    return Budget(chars, size, lines - 1, UNLIMITED if raised else DEFAULT_JSON_BYTES)
