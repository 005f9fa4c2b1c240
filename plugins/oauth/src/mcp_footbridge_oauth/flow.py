"""Talks to the authorization server, using the MCP SDK's OAuth steps. The SDK takes about a second to import."""

import contextlib
import importlib
import re
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import httpx2
import truststore
from mcp.client import oauth as sdk

from mcp_footbridge import Address, UpstreamError

from .errors import AuthError, InvalidGrantError, TemporaryAuthError
from .settings import OAuthSettings
from .store import StoredTokens

TOKEN_SECONDS = 15
_STEPS = sdk.OAuthSteps()
_SDK_ADVICE = re.compile(r"\. (?=[^.]*(ServerSettings|allow_insecure_http)).*")
_ADVICE = {
    "client_rejected": "Check [oauth] client_id and client_secret.",
    "insecure_server_url": "Use HTTPS, or set [oauth] allow_http.",
    "issuer_not_listed": "Check [oauth] issuer.",
    "pkce_not_advertised": "If it supports that all the same, set [oauth] assume_pkce.",
    "resource_mismatch": "Check the URL, or set [oauth] resource.",
}
_NO_REGISTRATION = (
    "No OAuth client can be registered there. If the server takes a key, check its header. "
    "If it takes OAuth, register a client with it and set [oauth] client_id."
)


def import_http_stack() -> None:
    """Import what the SDK's HTTP client would import only at its first request."""
    for name in ("httpcore2", "anyio._backends._asyncio", "encodings.idna", "encodings.utf_8_sig"):
        importlib.import_module(name)


@contextlib.contextmanager
def _translate_sdk_errors() -> Iterator[None]:
    """Turn the SDK's errors into `AuthError`s, whose advice names our settings instead of the SDK's."""
    try:
        yield
    except sdk.PreRegistrationRequiredError:
        raise AuthError(_NO_REGISTRATION) from None
    except sdk.OAuthError as error:
        reason = _SDK_ADVICE.sub("", str(error))
        if error.description:
            reason += f", {error.description!r}"
        message = f"OAuth: {reason}. {_ADVICE.get(error.reason, '')}".strip()
        if isinstance(error, sdk.OAuthUnavailableError):
            raise TemporaryAuthError(f"{message} {error.__cause__ or ''}".strip()) from None
        if isinstance(error, sdk.AuthorizationRequiredError):
            raise InvalidGrantError(message) from None
        raise AuthError(message) from None
    except ValueError as error:
        raise AuthError(f"The table [oauth] cannot be used: {error}.") from None


def _to_stored(tokens: sdk.Tokens) -> StoredTokens:
    if tokens.token_type.lower() == "dpop":
        raise AuthError("The authorization server gives DPoP tokens, which are not supported.")
    return StoredTokens.model_validate(tokens.model_dump(mode="json", exclude={"client": {"extra"}}))


def _from_stored(stored: StoredTokens) -> sdk.Tokens:
    return sdk.Tokens.model_validate_json(stored.model_dump_json(exclude={"first_issued_at"}))


class _HttpClient(httpx2.AsyncClient):
    """The SDK's HTTP client, with the upstream's CA file. It sends the configured headers to the upstream alone."""

    def __init__(self, address: Address, headers: Mapping[str, str], challenge: httpx2.Response | None) -> None:
        trusted = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if address.ca_file:
            trusted.load_verify_locations(address.ca_file)
        super().__init__(verify=trusted)
        self._server_url = httpx2.URL(address.url)
        self._configured_headers = headers
        self._challenge = challenge

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self._challenge and request.url == self._server_url:
            # The SDK asks the server for a challenge, but the bridge has already received one.
            return httpx2.Response(self._challenge.status_code, headers=self._challenge.headers, request=request)
        if (request.url.scheme, request.url.netloc) == (self._server_url.scheme, self._server_url.netloc):
            request.headers.update(self._configured_headers)  # A gateway in front of the server may demand them.
        return await super().send(request, **options)


class Flow:
    """Owns one attempt to get, refresh or revoke tokens, and what is discovered about the server on the way."""

    def __init__(
        self,
        settings: OAuthSettings,
        secret: str | None,
        address: Address,
        headers: Mapping[str, str],
        stored: StoredTokens | None,
        error: UpstreamError | None,
        mask_secret: Callable[[str | None], None],
    ) -> None:
        self._settings, self._secret, self._mask_secret = settings, secret, mask_secret
        omitted = {} if settings.send_resource else {"resource": None}
        challenge = None
        if error:
            header = error.headers.get("www-authenticate", "").encode()
            challenge = httpx2.Response(error.status or 401, headers={b"www-authenticate": header})
        with _translate_sdk_errors():
            self._context = sdk.StepContext(
                server_url=address.url,
                client_name="mcp-footbridge",
                client_metadata_url=settings.client_metadata_url,
                http_client_factory=lambda: _HttpClient(address, headers, challenge),
                challenge=sdk.Challenge.from_response(challenge, address.url) if challenge else None,
                tokens=_from_stored(stored) if stored else None,
                settings=sdk.ServerSettings(
                    issuer=settings.issuer,
                    resource=settings.resource,
                    scopes=settings.scopes and " ".join(settings.scopes).split(),
                    authorization_params={**settings.parameters, **omitted},
                    token_params=omitted,
                    token_timeout=TOKEN_SECONDS,
                    assume_pkce_support=settings.assume_pkce,
                    allow_insecure_http=settings.allow_http,
                ),
            )

    @property
    def missing_scopes(self) -> list[str]:
        """The scopes that the server demands, and that the current sign-in did not ask for."""
        challenge, tokens = self._context.challenge, self._context.tokens
        demanded = challenge.scopes if challenge and challenge.insufficient_scope else ()
        requested = tokens.requested_scopes if tokens else ()
        return [scope for scope in demanded if scope not in requested]

    def _configure(self, **changes: Any) -> None:
        self._context = replace(self._context, settings=replace(self._context.settings, **changes))

    def _use_own_client(self, issuer: str) -> None:
        """Use the configured client, but never send its secret to another authorization server than before."""
        if not self._settings.client_id:
            return
        before = self._context.tokens.authorization_server.issuer if self._context.tokens else issuer
        if before.rstrip("/") != issuer.rstrip("/"):
            raise AuthError(
                f"The server now names the authorization server {issuer!r}, but [oauth] client_id was used with "
                f"{before!r}. If that is right, run mcp-footbridge logout."
            )
        self._configure(
            client=sdk.RegisteredClient(issuer=issuer, client_id=self._settings.client_id, client_secret=self._secret)
        )

    async def discover(self) -> bool:
        """Find the authorization server. Return False if it has no metadata, so that its endpoints are guessed."""
        with _translate_sdk_errors():
            self._discovery = await _STEPS.discover(self._context)
            server = self._discovery.authorization_server
            self._use_own_client(server.issuer)
        has_document = self._settings.client_metadata_url and server.client_id_metadata_document_supported
        if not (self._settings.client_id or has_document or server.registration_endpoint):
            raise AuthError(_NO_REGISTRATION)
        return bool(server.model_extra)

    async def begin(self, redirect_uri: str, more_scopes: Sequence[str] = ()) -> sdk.PendingAuthorization:
        """Start a sign-in, and return the URL to open along with its state. Call `discover` first.

        Each sign-in registers a new client. If the server had forgotten an old one, the browser would never be
        redirected, and the bridge would not learn why.
        """
        with _translate_sdk_errors():
            self._configure(redirect_uri=redirect_uri, allow_fixed_redirect_uri="{" not in redirect_uri)
            self._context = replace(self._context, additional_scopes=more_scopes)
            scopes = await _STEPS.select_scopes(self._context, self._discovery)
            client = await _STEPS.get_client(self._context, self._discovery, scopes)
            self._mask_secret(client.client_secret)
            return await _STEPS.start_authorization(self._context, self._discovery, client, scopes)

    async def finish(self, pending: sdk.PendingAuthorization, callback_url: str) -> StoredTokens:
        """Exchange the code in the redirect URL for tokens."""
        with _translate_sdk_errors():
            return _to_stored(await _STEPS.finish_authorization(self._context, pending, callback_url))

    async def client_credentials(self) -> StoredTokens:
        """Get tokens for the client itself, with no user involved."""
        await self.discover()
        with _translate_sdk_errors():
            selected = await _STEPS.select_scopes(self._context, self._discovery)
            scopes = [scope for scope in selected if scope != "offline_access"]
            tokens = await _STEPS.request_tokens(
                self._context, self._discovery, self._context.settings.client, scopes, grant_type="client_credentials"
            )
            return _to_stored(tokens)

    async def refresh(self) -> StoredTokens:
        """Exchange the refresh token for new tokens."""
        with _translate_sdk_errors():
            tokens = self._stored_tokens()
            return _to_stored(await _STEPS.refresh(self._context, tokens))

    async def revoke(self) -> bool:
        """Revoke the tokens. Return False if the authorization server has no endpoint for that."""
        with _translate_sdk_errors():
            tokens = self._stored_tokens()
            return await _STEPS.revoke(self._context, tokens)

    def _stored_tokens(self) -> sdk.Tokens:
        """Return the stored tokens. They name their authorization server, so no discovery is needed."""
        tokens = self._context.tokens
        if tokens is None:
            raise InvalidGrantError("There is no sign-in.")
        self._use_own_client(tokens.authorization_server.issuer)
        return tokens
