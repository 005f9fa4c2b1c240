"""Talks to the authorization server, using the MCP SDK's OAuth steps. The SDK takes about a second to import."""

import importlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import httpx2
from mcp.client import oauth as sdk

from mcp_footbridge import Address, UpstreamError, http_transport

from . import device
from .browser import FIXED_PORT_URI
from .discovery import ServerFinder, device_endpoint
from .errors import AuthError, InvalidGrantError
from .first_use import FirstUse
from .http_client import Transport
from .sdk_errors import NO_REGISTRATION, explain, is_outage, translate_sdk_errors
from .settings import OAuthSettings
from .store import StoredTokens

TOKEN_SECONDS = 15
_STEPS = sdk.OAuthSteps()


def import_http_stack() -> None:
    """Import what would otherwise be imported only at the first request."""
    http_transport(None)
    for name in ("anyio._backends._asyncio", "encodings.idna", "encodings.utf_8_sig"):
        importlib.import_module(name)


def _to_stored(tokens: sdk.Tokens) -> StoredTokens:
    if tokens.token_type.lower() == "dpop":
        raise AuthError("The authorization server gives DPoP tokens, which are not supported.")
    return StoredTokens.model_validate(tokens.model_dump(mode="json", exclude={"client": {"extra"}}))


def _from_stored(stored: StoredTokens) -> sdk.Tokens:
    return sdk.Tokens.model_validate_json(stored.model_dump_json(exclude={"first_issued_at"}))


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
        token_url: str | None = None,
    ) -> None:
        self._settings, self._secret, self._mask_secret = settings, secret, mask_secret
        self._first_use = FirstUse(settings, secret, address.url) if secret else None
        omitted = {} if settings.send_resource else {"resource": None}
        challenge = None
        if error:
            header = error.headers.get("www-authenticate", "").encode()
            challenge = httpx2.Response(error.status or 401, headers={b"www-authenticate": header})
        self._transport = Transport(settings, address, headers, challenge)
        self._finder = ServerFinder(settings, address, self._transport, token_url)
        with translate_sdk_errors():
            self._context = sdk.StepContext(
                server_url=address.url,
                client_name="mcp-footbridge",
                client_metadata_url=settings.client_metadata_url,
                http_client_factory=self._transport.client,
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
                    skip_issuer_metadata_validation=bool(settings.accept_issuer),  # The finder then checks it.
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

    def _record_use(self, server: sdk.AuthorizationServerMetadata) -> None:
        """Remember where the client's secret is about to go. Raise `AuthError` if it must not go there."""
        if self._first_use:
            self._first_use.record(server, is_signed_in=self._context.tokens is not None)

    def _use_own_client(self, server: sdk.AuthorizationServerMetadata) -> None:
        """Use the configured client, but never with another authorization server than before."""
        if not self._settings.client_id:
            return
        if self._first_use:
            self._first_use.check(server)
        issuer = server.issuer
        before = self._context.tokens.authorization_server.issuer if self._context.tokens else issuer
        if before.rstrip("/") != issuer.rstrip("/"):
            raise AuthError(
                f"The server now names the authorization server {issuer!r}, but [oauth] client_id was used with "
                f"{before!r}. If that is right, run mcp-footbridge logout."
            )
        client = sdk.RegisteredClient(
            issuer=issuer,
            client_id=self._settings.client_id,
            client_secret=self._secret,
            token_endpoint_auth_method=self._settings.token_endpoint_auth_method,
        )
        self._configure(client=client)

    async def discover(self, grant: str | None = None) -> bool:
        """Find the authorization server, by default for the configured grant. Return False if it is only guessed."""
        self._grant = grant or self._settings.grant
        with translate_sdk_errors():
            self._discovery = await self._finder.find(self._context, self._grant)
            server = self._discovery.authorization_server
            self._use_own_client(server)
        has_document = self._settings.client_metadata_url and server.client_id_metadata_document_supported
        if not (self._settings.client_id or has_document or server.registration_endpoint):
            raise AuthError(NO_REGISTRATION)
        if self._grant == "device_code" and not self.offers_device_flow:
            raise AuthError(
                "The authorization server names no usable endpoint for the device flow. Set [oauth] "
                "device_authorization_endpoint, or use the grant authorization_code with `login --no-browser`."
            )
        return not self._finder.is_guessed

    @property
    def _device_endpoint(self) -> str | None:
        return self._settings.device_authorization_endpoint or device_endpoint(self._discovery.authorization_server)

    @property
    def offers_device_flow(self) -> bool:
        return self._device_endpoint is not None

    @property
    def uses_device_flow(self) -> bool:
        """Whether the device flow was asked for, or is the only way for a person to sign in."""
        has_other_way = self._discovery.authorization_server.authorization_endpoint
        return self._grant == "device_code" or (self.offers_device_flow and not has_other_way)

    async def _client_and_scopes(
        self, redirect_uri: str, more_scopes: Sequence[str]
    ) -> tuple[sdk.RegisteredClient, list[str]]:
        self._configure(redirect_uri=redirect_uri, allow_fixed_redirect_uri="{" not in redirect_uri)
        self._context = replace(self._context, additional_scopes=more_scopes)
        scopes = await _STEPS.select_scopes(self._context, self._discovery)
        client = await _STEPS.get_client(self._context, self._discovery, scopes)
        self._mask_secret(client.client_secret)
        return client, scopes

    async def begin(self, redirect_uri: str, more_scopes: Sequence[str] = ()) -> sdk.PendingAuthorization:
        """Start a sign-in, and return the URL to open along with its state. Call `discover` first.

        Each sign-in registers a new client. If the server had forgotten an old one, the browser would never be
        redirected, and the bridge would not learn why.
        """
        with translate_sdk_errors():
            client, scopes = await self._client_and_scopes(redirect_uri, more_scopes)
            return await _STEPS.start_authorization(self._context, self._discovery, client, scopes)

    async def finish(self, pending: sdk.PendingAuthorization, callback_url: str) -> StoredTokens:
        """Exchange the code in the redirect URL for tokens."""
        with translate_sdk_errors():
            self._record_use(pending.discovery.authorization_server)
            url = self._finder.with_expected_issuer(callback_url, pending.discovery.authorization_server.issuer)
            return _to_stored(await _STEPS.finish_authorization(self._context, pending, url))

    async def device_sign_in(self, show: Callable[[str], None], more_scopes: Sequence[str] = ()) -> StoredTokens:
        """Get a code, `show` the user where to enter it, and wait for the tokens. Call `discover` first."""
        with translate_sdk_errors():
            grants = [device.GRANT_TYPE, "refresh_token"]
            self._configure(registration_params={"grant_types": grants, "response_types": []})
            # This flow redirects nowhere, but many servers register no client without a redirect URI.
            client, scopes = await self._client_and_scopes(FIXED_PORT_URI, more_scopes)
            parameters = dict(self._settings.parameters)
            if scopes:
                parameters["scope"] = " ".join(scopes)
            if self._settings.send_resource:
                parameters["resource"] = self._discovery.resource
            self._record_use(self._discovery.authorization_server)
            code = await device.request_code(self._transport, str(self._device_endpoint), client, parameters)
            self._mask_secret(code.device_code)
            show(code.instructions)

            def request_tokens() -> Awaitable[sdk.Tokens]:
                form = {"grant_type": device.GRANT_TYPE, "device_code": code.device_code, "scope": None}
                return _STEPS.request_tokens(self._context, self._discovery, client, scopes, **form)

            return _to_stored(await device.poll(code, request_tokens))

    async def client_credentials(self) -> StoredTokens:
        """Get tokens for the client itself, with no user involved."""
        before = self._context.tokens
        with translate_sdk_errors():
            if before and not self._context.challenge:  # Some servers name their endpoint only in a refusal.
                server = self._stored_tokens().authorization_server
                resource = before.resource or self._context.server_url.partition("?")[0]
                self._discovery = sdk.Discovery(
                    authorization_server=server, resource=resource, scopes=before.requested_scopes
                )
            else:
                await self.discover()
                self._record_use(self._discovery.authorization_server)
            selected = await _STEPS.select_scopes(self._context, self._discovery)
            scopes = [scope for scope in selected if scope != "offline_access"]
            form = {**self._settings.parameters, "grant_type": "client_credentials"}
            client = self._context.settings.client
            try:
                return _to_stored(await _STEPS.request_tokens(self._context, self._discovery, client, scopes, **form))
            except sdk.OAuthError as error:
                if self._finder.is_guessed and not before and not is_outage(error):
                    guess = self._discovery.authorization_server.token_endpoint
                    raise AuthError(
                        f"{explain(error)} There is no OAuth metadata, so {guess} was a guess. "
                        "Set [oauth] issuer or token_endpoint."
                    ) from None
                raise

    async def refresh(self) -> StoredTokens:
        """Exchange the refresh token for new tokens."""
        with translate_sdk_errors():
            tokens = self._stored_tokens()
            return _to_stored(await _STEPS.refresh(self._context, tokens))

    async def revoke(self) -> bool:
        """Revoke the tokens. Return False if the authorization server has no endpoint for that."""
        with translate_sdk_errors():
            tokens = self._stored_tokens()
            has_endpoint = await _STEPS.revoke(self._context, tokens)
        if self._transport.got_web_page:  # The SDK takes any HTTP 200 for a success, even a gateway's.
            raise AuthError("A web page came in place of the authorization server's answer.")
        return has_endpoint

    def _stored_tokens(self) -> sdk.Tokens:
        """Return the stored tokens. They name their authorization server, so no discovery is needed."""
        tokens = self._context.tokens
        if tokens is None:
            raise InvalidGrantError("There is no sign-in.")
        self._use_own_client(tokens.authorization_server)
        self._record_use(tokens.authorization_server)
        return tokens
