"""Keeps `client_secret` with the issuer that it was first used with, so that a server cannot direct it elsewhere.

Two `.issuer` files record the first use. One is named by a hash of `client_id` and the server's URL, and the other by a
salted hash of the secret. Without them, the client's stored sign-in to that server counts as the first use.
"""

import contextlib
import hashlib
import json
from pathlib import Path

from mcp.client import oauth as sdk
from pydantic import BaseModel

from .discovery import SAFE_TO_PASTE
from .errors import AuthError
from .http_client import origin_of
from .paths import token_path
from .settings import OAuthSettings
from .store import explain_os_errors, read_tokens, write_json

VERSION = 1
HASH_ROUNDS = 20_000


class _Recipient(BaseModel):
    """Where a secret has gone. With `version`, this is the format of a record."""

    issuer: str
    token_endpoint: str


def _read(path: Path) -> _Recipient | None:
    with explain_os_errors(path, "read"):
        try:
            written = json.loads(path.read_bytes())
            if written["version"] == VERSION:
                return _Recipient.model_validate(written)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            raise AuthError(f"{path} is damaged, so client_secret was not sent. Set [oauth] issuer.") from None
    raise AuthError(f"{path} was written by a later release of mcp-footbridge. Upgrade this one.")


def _refusal(change: str, key: str, url: str) -> AuthError:
    fault = f"[oauth] client_secret was not sent, because {change}."
    if not SAFE_TO_PASTE.fullmatch(url):
        return AuthError(f"{fault} The new address is no plain URL. Check the server's URL, or set [oauth] issuer.")
    return AuthError(f'{fault} If you trust the new one, add this line to [oauth]: {key} = "{url}"')


class FirstUse:
    """Owns the records of one client's first use. They lie beside the token files, and outlast a logout.

    One record belongs to the server's URL, and holds when the secret is replaced. The other belongs to the secret, and
    holds when the URL changes.
    """

    def __init__(self, settings: OAuthSettings, secret: str, url: str) -> None:
        self._settings, self._url, self._token_path = settings, url, token_path(url, settings)
        salt = str(settings.client_id).encode()
        keys = (key.encode(errors="replace") for key in (url, secret))
        digests = (hashlib.pbkdf2_hmac("sha256", key, salt, HASH_ROUNDS, dklen=16) for key in keys)
        self._paths = [self._token_path.with_name(f"{digest.hex()}.issuer") for digest in digests]

    def check(self, server: sdk.AuthorizationServerMetadata) -> None:
        """Raise `AuthError` unless the secret may go to this authorization server."""
        if self._is_named(server):
            return
        for first in [record for record in map(_read, self._paths) if record] or self._in_token_files():
            if first.issuer.rstrip("/") != server.issuer.rstrip("/"):
                change = f"the server names another issuer than {first.issuer!r}, with which it was first used"
                raise _refusal(change, "issuer", server.issuer)
            known = (first.token_endpoint, first.issuer, self._settings.token_endpoint or first.issuer)
            if origin_of(server.token_endpoint) not in map(origin_of, known):
                change = f"the token endpoint has moved away from {origin_of(first.token_endpoint)}"
                raise _refusal(change, "token_endpoint", server.token_endpoint)

    def record(self, server: sdk.AuthorizationServerMetadata, *, is_signed_in: bool) -> None:
        """Check the authorization server and remember it. Call this before the secret is sent."""
        self.check(server)
        record = {"version": VERSION, "issuer": server.issuer, "token_endpoint": server.token_endpoint}
        try:
            for path in self._paths:
                if not path.exists():
                    write_json(path, record)
        except AuthError:
            if not (is_signed_in or self._is_named(server)):  # Otherwise the token file or the settings remember it.
                raise

    def _is_named(self, server: sdk.AuthorizationServerMetadata) -> bool:
        """Tell whether the settings have chosen this authorization server."""
        endpoint = self._settings.token_endpoint
        return bool(self._settings.issuer or (endpoint and origin_of(endpoint) == origin_of(server.issuer)))

    def _in_token_files(self) -> list[_Recipient]:
        """Return the issuer of the client's oldest sign-in to this server, which counts where there is no record."""
        found = []
        for path in self._token_path.parent.glob("*.json"):
            with contextlib.suppress(AuthError):  # A damaged file is reported to the bridge that uses it.
                tokens = read_tokens(path)
                if tokens and (tokens.client or {}).get("client_id") == self._settings.client_id:
                    is_own = path == self._token_path
                    if is_own or (tokens.resource or "").rstrip("/") == self._url.partition("?")[0].rstrip("/"):
                        found.append((not is_own, tokens.signed_in_at, tokens.authorization_server))
        return [_Recipient.model_validate(min(found, key=lambda one: one[:2])[2])] if found else []
