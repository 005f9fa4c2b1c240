"""The settings of [secrets_env]."""

from typing import Annotated

from mcp_footbridge import Field, Outline, Settings

_Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class SecretsEnvSettings(Settings):
    """The settings of [secrets_env]. Their values may hold ${NAME} references to environment variables."""

    short_names = {"MCP_BRIDGE_UPSTREAM_HEADERS": "headers"}
    inherited_keys = ("inherit", "public", "refuse_masked_writes")
    adds_up = ("public",)
    protects = ("refuse_masked_writes",)

    headers: dict[str, str] = Field({}, repr=False)
    """HTTP headers for the upstream. In a file, a credential must be a ${NAME} reference."""
    arguments: dict[str, dict[str, str]] = Field({}, repr=False)
    """By tool, the arguments to supply and to remove from its listed schema."""
    env: dict[str, str] = Field({}, repr=False)
    """Variables for a local server."""
    inherit: list[str] = []
    """Globs of the bridge's variables that a local server inherits. Another upstream's must be named in full."""
    public: list[_Name] = []
    """Names of variables that are not secrets. They are not masked, and also work in a command, cwd and facade vars."""
    in_command: list[_Name] = []
    """Names of secrets that are filled into a local server's command, where other users can see them."""
    refuse_masked_writes: bool = True
    """Refuse a write whose arguments hold the mask, if the bridge has any secret."""

    def shared_outline(self) -> Outline:
        arguments = {tool: set(supplied) for tool, supplied in self.arguments.items()}
        return Outline(public_variables=self.public, secret_arguments=arguments)
