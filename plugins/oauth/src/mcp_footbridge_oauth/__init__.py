"""Signs in to a server that asks for OAuth. Until one does, nothing is read and nothing more is imported."""

import logging
import re
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from mcp_footbridge import Address, Command, Json, Layer, Plugin, UpstreamError, hook

from .settings import OAuthSettings

if TYPE_CHECKING:
    from .usher import Usher

_DEAD_SESSION = re.compile(r"session (id )?not found|(unknown|no valid) (mcp.)?session", re.IGNORECASE)


class OAuth(Plugin):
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
        self._awake = False

    @property
    def idle_because(self) -> str | None:
        if self._address.command:
            return "a local server needs no sign-in"
        if "authorization" in self._headers or re.match(r"[^/]*//[^/?#]*@", self._address.url):
            return "an Authorization header is configured"
        return None

    @cached_property
    def usher(self) -> "Usher":
        from .account import Account
        from .usher import Usher

        self._awake = True
        account = Account(self.settings, self._secret, self._address, lambda: self._headers, self.layer, self.log)
        return Usher(account, self._is_about_token, self.layer, self.log)

    def status(self) -> str | None:
        return self.usher.account.describe() if self._awake else None

    @hook
    def on_address(self, address: Address) -> None:
        self._address = address

    @hook
    async def on_headers(self, headers: Mapping[str, str]) -> Mapping[str, str] | None:
        self._headers = dict(headers)
        if self._awake and not self.idle_because and (token := await self.usher.account.bearer()):
            return {"Authorization": f"Bearer {token}"}
        return None

    @hook
    async def on_upstream_error(self, error: UpstreamError) -> Json | None:
        return await self.usher.answer(error) if self._is_about_token(error) else None

    @hook
    async def on_stop(self) -> None:
        if self._awake:
            await self.usher.stop()

    def _is_about_token(self, error: UpstreamError) -> bool:
        if error.status not in (401, 403) or error.may_have_run or self.idle_because:
            return False
        if error.tool_meta is not None:  # a REST API, which mostly wants a key of its own
            return bool(self.settings.model_fields_set - {"folder", "browser"})
        return not (error.in_session and _DEAD_SESSION.search(error.body[:500]))
