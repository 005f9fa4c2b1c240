"""Defines the settings in the table [oauth]."""

import ipaddress
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from mcp_footbridge import REFERENCE, Field, Settings, SettingsError, expand_references, reject_reference

_ENDPOINT = r"^https?://[^\s/?#@\\]+([/?][^\s#]*)?$"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"


class OAuthSettings(Settings):
    """The settings of [oauth]. A server that lets clients register themselves needs none of them."""

    trusts_defaults = True

    client_id: str | None = None
    """A client that is registered already. Without it, the bridge registers one."""
    client_secret: str | None = Field(None, repr=False)
    """That client's secret. In a file, it must be a ${NAME} reference."""
    client_metadata_url: str | None = Field(None, pattern=r"^https://[^/\s]+/\S+$")
    """The URL of your client metadata document, which serves as the client's id where that is supported."""
    grant: Literal["authorization_code", "device_code", "client_credentials"] = "authorization_code"
    """With device_code, you enter a code on any machine. With client_credentials, the client signs in as itself."""
    scopes: list[str] | None = None
    """The scopes to ask for, instead of those that the server suggests."""
    issuer: str | None = Field(None, pattern=r"^https?://\S+$")
    """The authorization server, instead of the one that the server names or that client_secret was first used with."""
    accept_issuer: str | None = Field(None, pattern=r"^\S+$")
    """The one other name under which the authorization server may publish its metadata and answer."""
    token_endpoint: str | None = Field(None, pattern=_ENDPOINT)
    """Where tokens are requested, for a server with no metadata."""
    authorization_endpoint: str | None = Field(None, pattern=_ENDPOINT)
    """Where the browser is sent, for a server with no metadata."""
    device_authorization_endpoint: str | None = Field(None, pattern=_ENDPOINT)
    """Where the device flow begins, for a server with no metadata."""
    token_endpoint_auth_method: Literal["client_secret_basic", "client_secret_post"] | None = None
    """Whether client_secret is sent in a header or in the form. Without it, the other is tried if one is rejected."""
    resource: str | None = None
    """The resource indicator, instead of the one that the server names."""
    send_resource: bool = True
    """Set it to false for an authorization server that rejects resource indicators."""
    redirect_uri: str | None = Field(None, pattern=r"^http://(127\.0\.0\.1|localhost|\[::1\]):\d{1,5}(/[^?#{\s]*)?$")
    """Where the browser returns to: a loopback URL with a port."""
    parameters: dict[str, str] = {}
    """Further parameters of the request that begins a sign-in, such as audience."""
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
        for name, url in self.endpoints().items():
            if not self.may_send_to(url):
                raise ValueError(f"{name} is plain HTTP to another machine. Use HTTPS, or set allow_http")
        return self

    def endpoints(self) -> dict[str, str]:
        """Return the endpoints that are set, by their names in an authorization server's metadata."""
        names = {"token_endpoint", "authorization_endpoint", "device_authorization_endpoint"}
        return self.model_dump(include=names, exclude_none=True)

    def may_send_to(self, url: str) -> bool:
        """Return whether a token or a secret may be sent to this URL."""
        parts = urlsplit(url)
        return self.allow_http or parts.scheme == "https" or _is_loopback(parts.hostname or "")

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
