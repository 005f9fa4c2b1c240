"""The steps of OAuth, which are the SDK's. Importing it takes a second."""

import contextlib
import re
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import httpx2
import truststore
from mcp.client import oauth as sdk

from mcp_footbridge import Address, UpstreamError

from .settings import OAuthSettings
from .store import Stored
from .troubles import Passing, Spent, Trouble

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


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sdk.PreRegistrationRequiredError:
        raise Trouble(_NO_REGISTRATION) from None
    except sdk.OAuthError as error:
        said = [_SDK_ADVICE.sub("", str(error)), *([repr(error.description)] if error.description else [])]
        told = f"OAuth: {', '.join(said)}. {_ADVICE.get(error.reason, '')}".strip()
        if isinstance(error, sdk.OAuthUnavailableError):
            raise Passing(f"{told} {error.__cause__ or ''}".strip()) from None
        raise (Spent if isinstance(error, sdk.AuthorizationRequiredError) else Trouble)(told) from None
    except ValueError as error:
        raise Trouble(f"The table [oauth] cannot be used: {error}.") from None


def _kept(tokens: sdk.Tokens) -> Stored:
    if tokens.token_type.lower() == "dpop":
        raise Trouble("The authorization server gives DPoP tokens, which are not supported.")
    return Stored.model_validate(tokens.model_dump(mode="json", exclude={"client": {"extra"}}))


class _Client(httpx2.AsyncClient):
    def __init__(self, address: Address, headers: Mapping[str, str], refusal: httpx2.Response | None) -> None:
        trusted = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if address.ca_file:
            trusted.load_verify_locations(address.ca_file)
        super().__init__(verify=trusted)
        self._server, self._configured, self._refusal = httpx2.URL(address.url), headers, refusal

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self._refusal and request.url == self._server:  # the SDK asks for a challenge that has already come
            return httpx2.Response(self._refusal.status_code, headers=self._refusal.headers, request=request)
        if (request.url.scheme, request.url.netloc) == (self._server.scheme, self._server.netloc):
            request.headers.update(self._configured)  # a gateway in front may demand them
        return await super().send(request, **options)


class Flow:
    """One attempt at getting tokens, in answer to one refusal."""

    def __init__(
        self,
        settings: OAuthSettings,
        secret: str | None,
        address: Address,
        headers: Mapping[str, str],
        stored: Stored | None,
        error: UpstreamError | None,
        hide: Callable[[str | None], None],
    ) -> None:
        self._settings, self._secret, self._hide = settings, secret, hide
        refusal, omitted = None, {} if settings.send_resource else {"resource": None}
        if error:
            challenge = error.headers.get("www-authenticate", "").encode()
            refusal = httpx2.Response(error.status or 401, headers={b"www-authenticate": challenge})
        with _explained():
            self._context = sdk.StepContext(
                server_url=address.url,
                client_name="mcp-footbridge",
                client_metadata_url=settings.client_metadata_url,
                http_client_factory=lambda: _Client(address, headers, refusal),
                challenge=sdk.Challenge.from_response(refusal, address.url) if refusal else None,
                tokens=sdk.Tokens.model_validate_json(stored.model_dump_json()) if stored else None,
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
        """Those that the server demands, and that nobody has asked for yet."""
        challenge, tokens = self._context.challenge, self._context.tokens
        demanded = challenge.scopes if challenge and challenge.insufficient_scope else ()
        return [scope for scope in demanded if not (tokens and scope in tokens.requested_scopes)]

    def _configure(self, **changes: Any) -> None:
        self._context = replace(self._context, settings=replace(self._context.settings, **changes))

    def _use_own_client(self, issuer: str) -> None:
        if not self._settings.client_id:
            return
        before = self._context.tokens.authorization_server.issuer if self._context.tokens else issuer
        if before.rstrip("/") != issuer.rstrip("/"):
            raise Trouble(
                f"The server now names the authorization server {issuer!r}, but [oauth] client_id was used with "
                f"{before!r}. If that is right, run mcp-footbridge logout."
            )
        self._configure(
            client=sdk.RegisteredClient(issuer=issuer, client_id=self._settings.client_id, client_secret=self._secret)
        )

    async def discover(self) -> bool:
        """Returns False if the server publishes nothing, so that its endpoints are a mere guess."""
        with _explained():
            self._found = await _STEPS.discover(self._context)
            server = self._found.authorization_server
            self._use_own_client(server.issuer)
        has_document = self._settings.client_metadata_url and server.client_id_metadata_document_supported
        if not (self._settings.client_id or has_document or server.registration_endpoint):
            raise Trouble(_NO_REGISTRATION)
        return bool(server.model_extra)

    async def begin(self, redirect_uri: str, more_scopes: Sequence[str] = ()) -> sdk.PendingAuthorization:
        """After `discover`. Each sign-in registers anew: a client that the server has forgotten fails in silence."""
        with _explained():
            self._configure(redirect_uri=redirect_uri, allow_fixed_redirect_uri="{" not in redirect_uri)
            self._context = replace(self._context, additional_scopes=more_scopes)
            scopes = await _STEPS.select_scopes(self._context, self._found)
            client = await _STEPS.get_client(self._context, self._found, scopes)
            self._hide(client.client_secret)
            return await _STEPS.start_authorization(self._context, self._found, client, scopes)

    async def finish(self, pending: sdk.PendingAuthorization, callback_url: str) -> Stored:
        with _explained():
            return _kept(await _STEPS.finish_authorization(self._context, pending, callback_url))

    async def as_client(self) -> Stored:
        await self.discover()
        with _explained():
            scopes = [one for one in await _STEPS.select_scopes(self._context, self._found) if one != "offline_access"]
            client, grant = self._context.settings.client, "client_credentials"
            return _kept(await _STEPS.request_tokens(self._context, self._found, client, scopes, grant_type=grant))

    async def refresh(self) -> Stored:
        with _explained():
            tokens = self._as_issued()
            return _kept(await _STEPS.refresh(self._context, tokens))

    async def revoke(self) -> bool:
        with _explained():
            tokens = self._as_issued()
            return await _STEPS.revoke(self._context, tokens)

    def _as_issued(self) -> sdk.Tokens:
        """What was stored says where to go, so nothing is discovered."""
        if (tokens := self._context.tokens) is None:
            raise Spent("There is no sign-in.")
        self._use_own_client(tokens.authorization_server.issuer)
        return tokens
