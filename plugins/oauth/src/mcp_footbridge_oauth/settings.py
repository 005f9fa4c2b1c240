"""Defines the settings in the table [oauth]."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from mcp_footbridge import REFERENCE, Field, Settings, SettingsError, expand_references, reject_reference


class OAuthSettings(Settings):
    """The settings of [oauth]. A server that lets clients register themselves needs none of them."""

    client_id: str | None = None
    """A client that is registered already. Without it, the bridge registers one."""
    client_secret: str | None = Field(None, repr=False)
    """That client's secret. In a file, it must be a ${NAME} reference."""
    client_metadata_url: str | None = Field(None, pattern=r"^https://[^/\s]+/\S+$")
    """The URL of your client metadata document, which serves as the client's id where that is supported."""
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    """With client_credentials, the client signs in as itself, and no person is needed."""
    scopes: list[str] | None = None
    """The scopes to ask for, instead of those that the server suggests."""
    issuer: str | None = Field(None, pattern=r"^https?://\S+$")
    """The authorization server, instead of the one that the server names. No other then gets the client's secret."""
    resource: str | None = None
    """The resource indicator, instead of the one that the server names."""
    send_resource: bool = True
    """Set it to false for an authorization server that rejects resource indicators."""
    redirect_uri: str | None = Field(None, pattern=r"^http://(127\.0\.0\.1|localhost|\[::1\]):\d{1,5}(/[^?#{\s]*)?$")
    """Where the browser returns to: a loopback URL with a port."""
    parameters: dict[str, str] = {}
    """Further parameters of the authorization request, such as audience."""
    assume_pkce: bool = False
    """Go on with an authorization server that supports PKCE but does not say so."""
    allow_http: bool = False
    """Send tokens over plain HTTP to a server that is not on this machine."""
    browser: bool = True
    """Whether to open a browser for the sign-in."""
    folder: Path | None = None
    """Where tokens are stored. By default, in the user's folder for the state of programs."""

    @model_validator(mode="after")
    def _check_client(self) -> Self:
        if self.grant == "client_credentials" and not (self.client_id and self.client_secret):
            raise ValueError("the grant client_credentials needs client_id and client_secret")
        if self.client_secret and not self.client_id:
            raise ValueError("client_secret needs client_id")
        return self

    def secret(self) -> str | None:
        """Return the client's secret, with a ${NAME} reference resolved. A literal secret in a file is refused."""
        source = self.source("client_secret")
        written = self.client_secret or ""
        if REFERENCE.fullmatch(written):
            return expand_references(written, str(source))
        reject_reference(written, str(source))
        if self.client_secret and source.kind != "environment":
            raise SettingsError(
                f"{source} is a literal credential, where others can read it. "
                "Put it in an environment variable, and write ${NAME} in its place."
            )
        return self.client_secret
