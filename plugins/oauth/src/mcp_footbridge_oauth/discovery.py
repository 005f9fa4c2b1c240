"""Finds the authorization server's endpoints: in the settings, in a REST API's document, or in its metadata.

With none of those, an MCP server's own `/authorize`, `/token` and `/register` are tried, as MCP 2025-03-26 specifies.
"""

import contextlib
import logging
import re
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from mcp.client import oauth as sdk

from mcp_footbridge import Address

from .errors import AuthError
from .http_client import Transport, origin_of, require_encryption
from .settings import OAuthSettings

SAFE_TO_PASTE = re.compile(r"https?://[\w.~:/%{}=?&+,-]{1,200}", re.ASCII)
"""None of these characters has a meaning between double quotes in TOML, JSON or a shell."""
_API_WITHOUT_METADATA = (
    "The API publishes no OAuth metadata. Set [oauth] client_id, and either issuer or token_endpoint. "
    "To sign a person in, token_endpoint needs authorization_endpoint or device_authorization_endpoint beside it."
)

# The SDK would warn of the very name that the user has accepted. Any other name is refused below.
logging.getLogger("mcp.client.oauth").addFilter(lambda record: record.funcName != "_validated_issuer")


def device_endpoint(server: sdk.AuthorizationServerMetadata) -> str | None:
    """Return the endpoint of the device flow. The SDK does not check it, so it must share a checked one's origin."""
    url = (server.model_extra or {}).get("device_authorization_endpoint")
    checked = (server.issuer, server.token_endpoint, server.authorization_endpoint)
    with contextlib.suppress(httpx2.InvalidURL):
        if isinstance(url, str) and origin_of(url) in (origin_of(other) for other in checked if other):
            return url
    return None


def _other_issuer(published: object) -> AuthError:
    fault = "The authorization server's metadata names another issuer than the one that it was fetched for"
    if not (isinstance(published, str) and SAFE_TO_PASTE.fullmatch(published)):
        return AuthError(f"{fault}, and that name is no plain URL. Check the server's URL and [oauth] issuer.")
    return AuthError(f'{fault}. If you trust that name, set [oauth] accept_issuer = "{published}"')


class ServerFinder:
    """Decides which endpoints a flow uses, and which names of the issuer it accepts."""

    def __init__(self, settings: OAuthSettings, address: Address, transport: Transport, token_url: str | None) -> None:
        self._settings, self._address, self._transport = settings, address, transport
        self._documented_token_url = token_url
        self.is_guessed = False
        """Whether the endpoints are only the default paths of MCP 2025-03-26."""
        self._knows_issuer = True

    async def find(self, context: sdk.StepContext, grant: str) -> sdk.Discovery:
        """Return the endpoints for this grant. Metadata is fetched only if the named endpoints are not enough."""
        require_encryption(self._address.url, self._settings)
        named = self._settings.endpoints()
        if self._are_enough(named, grant):
            return self._without_metadata(named)
        documented = {**self._documented_endpoint(context.tokens), **named}
        try:
            discovery = await self._fetch(context)
        except (sdk.OAuthError, AuthError):  # Some APIs answer an unknown path with HTTP 500.
            if self._are_enough(documented, grant):
                return self._without_metadata(documented)
            raise
        server = discovery.authorization_server
        if not self._transport.metadata:
            if self._are_enough(documented, grant):
                return self._without_metadata(documented)
            self.is_guessed, named = True, documented
            if not self._address.speaks_mcp:
                await self._check_guess_for_api(str(server.authorization_endpoint), grant)
        return discovery.model_copy(update={"authorization_server": server.model_copy(update=named)})

    def _documented_endpoint(self, stored: sdk.Tokens | None) -> dict[str, str]:
        """Return the `tokenUrl` of a REST API's document, unless the settings or the stored tokens name another."""
        url = self._documented_token_url
        if not url or self._settings.issuer:
            return {}
        before = stored.authorization_server if stored else None
        if before and (before.issuer, before.token_endpoint) != (origin_of(url), url):
            return {}
        return {"token_endpoint": url}

    def _are_enough(self, named: dict[str, str], grant: str) -> bool:
        if not self._settings.client_id or "token_endpoint" not in named:
            return False
        if grant == "client_credentials" or "device_authorization_endpoint" in named:
            return True
        return grant == "authorization_code" and "authorization_endpoint" in named

    def _without_metadata(self, named: dict[str, str]) -> sdk.Discovery:
        self._knows_issuer = bool(self._settings.issuer)
        issuer = self._settings.issuer or origin_of(named["token_endpoint"])
        server = {"issuer": issuer, "code_challenge_methods_supported": ["S256"], **named}
        return sdk.Discovery(
            authorization_server=sdk.AuthorizationServerMetadata.model_validate(server),
            resource=self._settings.resource or self._address.url.partition("?")[0],  # The query may hold a key.
        )

    async def _fetch(self, context: sdk.StepContext) -> sdk.Discovery:
        try:
            discovery = await sdk.OAuthSteps().discover(context)
        except sdk.OAuthError as error:
            if error.reason == "issuer_mismatch":
                raise _other_issuer(self._transport.metadata.get("issuer")) from None
            raise
        # With accept_issuer the SDK lets any name pass, and goes on under the name that it had expected.
        expected = discovery.authorization_server.issuer
        published = self._transport.metadata.get("issuer", expected)
        if published not in (expected, self._settings.accept_issuer):
            raise _other_issuer(published)
        return discovery

    async def _check_guess_for_api(self, authorization_endpoint: str, grant: str) -> None:
        """Raise unless the default paths of MCP are worth trying on a REST API, which never promised to have them."""
        if not self._settings.client_id:  # A POST to /register might be one of the API's own writes.
            raise AuthError(_API_WITHOUT_METADATA)
        if grant != "authorization_code" or self._settings.authorization_endpoint:
            return
        # Nobody should be sent to a page that does not exist.
        with contextlib.suppress(httpx2.RequestError):
            async with self._transport.client() as http:
                response = await http.get(authorization_endpoint)
            if response.status_code == httpx2.codes.NOT_FOUND:
                raise AuthError(_API_WITHOUT_METADATA)

    def with_expected_issuer(self, callback_url: str, expected: str) -> str:
        """Return the redirect's URL with an acceptable `iss` replaced by the name that the SDK compares it with.

        Where the user has named the endpoints and no issuer, there is no name to compare, and no server to mix up.
        """
        parts = urlsplit(callback_url)
        accepts_any = not self._knows_issuer and not self._settings.accept_issuer
        pairs = [
            (name, expected if name == "iss" and (accepts_any or value == self._settings.accept_issuer) else value)
            for name, value in parse_qsl(parts.query, keep_blank_values=True)
        ]
        return parts._replace(query=urlencode(pairs)).geturl()
