"""The plugin's settings."""

from mcp_footbridge import Field, Settings


class ScriptSettings(Settings):
    """The keys of `[script]`."""

    writes: bool = False
    """Add the tool run_write_script, whose scripts may call tools that write."""
    timeout: float = Field(50, gt=0, le=86_400)
    """The seconds that a script may take by the wall clock, with its waits for tools and for the user."""
    memory_bytes: int = Field(128 * 1024 * 1024, ge=1024 * 1024, le=2**40)
    """The memory that one script may use."""
    max_calls: int = Field(200, ge=1, le=100_000)
    """The most tool calls that one script may make."""
    max_concurrent_scripts: int = Field(16, ge=1)
    """The most scripts that run at once. Further ones wait, which does not count towards their timeout."""
    max_concurrent_calls: int = Field(8, ge=1)
    """The most calls that one script has in flight. Further ones wait."""
