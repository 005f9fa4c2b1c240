"""Signs in to a server that asks for OAuth.

This module holds the hooks. `sign_in` decides how to recover from a rejected request, `account` holds the tokens,
`store` saves them, `unsaved` keeps those that cannot be saved yet, `readiness` prepares for a renewal, `flow` talks to
the authorization server, which `discovery` finds and `first_use` checks, `device` polls for the device flow, and
`browser` receives the redirect. None of those is imported until a server asks for OAuth or a token file exists.
"""

import logging
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_footbridge import Address, BridgeError, Command, Json, Layer, Plugin, UpstreamError, hook, says_session_lost

from .errors import AuthError, TemporaryAuthError
from .paths import file_version, name_of, sign_in_name, token_path
from .settings import OAuthSettings

if TYPE_CHECKING:
    from .sign_in import SignInManager

_HAS_USER = re.compile(r"[^/]*//[^/?#]*@")


class OAuth(Plugin):
    """Adds the access token to one upstream's requests, and passes token errors to the `SignInManager`."""

    stage = "connect"
    always = True
    settings: OAuthSettings
    commands = {
        "login": Command("sign in to a server that wants OAuth", f"{__name__}.commands:login"),
        "logout": Command("revoke and forget that sign-in", f"{__name__}.commands:logout"),
    }

    def __init__(self, settings: OAuthSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._secret = settings.secret()
        if self._secret:
            layer.add_secret(self._secret)
        self._headers: dict[str, str] = {}
        self._active = False
        self._file_version: object = None
        self._sign_in_name: str | None = None
        """The name of the sign-in that the latest request was sent with. It is empty for an anonymous request."""

    @property
    def disabled_reason(self) -> str | None:
        """Why OAuth does not apply to this upstream, or None if it does."""
        if self._address.command:
            return "a local server needs no sign-in"
        if "authorization" in self._headers or ("@" in self._address.url and _HAS_USER.match(self._address.url)):
            return "an Authorization header is configured"
        return None

    @cached_property
    def manager(self) -> "SignInManager":
        """The sign-in manager. The first use creates it, which makes the plugin active."""
        from .account import Account
        from .sign_in import SignInManager

        self._active = True
        account = Account(self.settings, self._secret, self._address, lambda: self._headers, self.layer, self.log)
        return SignInManager(account, self._is_token_error, self.layer, self.log)

    @cached_property
    def _token_path(self) -> Path:
        return token_path(self._address.url.partition("#")[0], self.settings)

    @cached_property
    def _may_send_token(self) -> bool:
        return self.settings.may_send_to(self._address.url)

    def status(self) -> str | None:
        return self.manager.account.describe() if self._active else None

    def can_renew_credential(self) -> bool:
        return self._active and not self.disabled_reason and self.manager.account.can_renew

    def stored_credential(self) -> str | None:
        return str(self._token_path) if self._address.url and self._token_path.exists() else None

    async def forget_credential(self) -> str:
        try:
            return await self.manager.account.sign_out()
        except AuthError as failure:
            raise BridgeError(str(failure)) from None

    @hook
    def on_address(self, address: Address) -> None:
        self._address = address

    @hook
    def on_identity(self) -> str | None:
        # A list belongs to the sign-in that fetched it, even if the file has got another since.
        if self._sign_in_name is not None:
            return self._sign_in_name
        return sign_in_name(self._token_path) if self._address.url else None

    @hook
    async def on_headers(self, headers: Mapping[str, str]) -> Mapping[str, str] | None:
        self._headers = dict(headers)
        token = None
        if self._may_send_token and not self.disabled_reason:
            self._follow_token_file()
            token = await self.manager.account.access_token() if self._active else None
        self._sign_in_name = self._current_sign_in() if token else ""
        return {"Authorization": f"Bearer {token}"} if token else None

    def _current_sign_in(self) -> str:
        tokens = self.manager.account.tokens
        return name_of(self._token_path, tokens.signed_in_at) if tokens else ""

    def _follow_token_file(self) -> None:
        """Read the token file if it has changed.

        A server that also serves anonymous users never asks for the token, so no error would tell of a login or logout.
        """
        version = file_version(self._token_path)
        if version == self._file_version:
            return
        before = self._current_sign_in()
        try:
            self.manager.account.reload()
        except TemporaryAuthError:
            return  # The next request tries again.
        except AuthError as failure:
            self.log.warning("The stored sign-in is not used. %s", failure)
        self._file_version = version
        is_first_request = self._sign_in_name is None
        if self._current_sign_in() != before and not is_first_request:
            self.layer.tools_changed()  # Another user may have other tools.

    @hook
    async def on_upstream_error(self, error: UpstreamError) -> Json | None:
        return await self.manager.handle_error(error) if self._is_token_error(error) else None

    @hook
    async def on_stop(self) -> None:
        if self._active:
            await self.manager.stop()

    def _is_token_error(self, error: UpstreamError) -> bool:
        """Return whether a new token could make the failed request succeed."""
        if error.status not in (401, 403) or error.may_have_run or self.disabled_reason:
            return False
        # A call that failed in the handshake never reached the API: it was the API's document that was refused.
        is_api_call = not self._address.speaks_mcp and error.tool is not None and not error.in_handshake
        if is_api_call:
            # Most REST APIs want an API key, so OAuth is tried only if the user has configured it or signed in.
            return bool(self.settings.model_fields_set - {"folder", "browser"} or self._sign_in_name)
        return not (error.in_session and says_session_lost(error, "plain"))
