"""Implements the commands `mcp-footbridge login` and `mcp-footbridge logout`."""

import argparse
import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from mcp_footbridge import BridgeError, SettingsError
from mcp_footbridge.commands import Client, Parser, Setup, printable

from . import OAuth
from .account import Account
from .browser import CallbackServer, has_browser, in_background, open_tab
from .errors import AuthError, SignInDeniedError
from .messages import NO_REFRESH_TOKEN
from .sign_in import SIGN_IN_SECONDS
from .store import StoredTokens

if TYPE_CHECKING:
    from .flow import Flow


def _run(options: argparse.Namespace, work: Callable[[Client, OAuth], Awaitable[str]]) -> int:
    """Open a bridge to the chosen upstream, run `work`, and print the message that it returns."""
    setup = Setup(options)
    if options.upstream is None and len(setup.upstreams) > 1 and "" not in setup.upstreams:
        raise SettingsError(f"Say which upstream with --upstream. There are: {', '.join(setup.upstreams)}.")

    async def opened() -> int:
        async with setup.open(upstream=options.upstream or next(iter(setup.upstreams), None)) as client:
            plugin = client.plugins.get("oauth")
            if not isinstance(plugin, OAuth):
                raise SettingsError("The plugin oauth is not running. Add it to the setting plugins.")
            try:
                message = await work(client, plugin)
                print(printable(setup.mask(message)))
            except AuthError as failure:
                raise BridgeError(setup.mask(str(failure))) from None
        return 0

    return setup.run_alone(opened)


def _parser(name: str, description: str) -> Parser:
    parser = Parser(name, description, example=f"{name} https://mcp.example.com/mcp")
    parser.add_argument("--upstream", metavar="NAME", help="one of [upstreams], instead of the main one")
    return parser


def _read_pasted_url(callback: CallbackServer) -> None:
    """Read lines from the terminal until one is the redirect URL. This serves a browser on another machine."""

    def read_line() -> str:
        # A thread that waits on sys.stdin would hold its lock while Python exits.
        with open(0, "rb", buffering=0, closefd=False) as terminal:
            return terminal.readline().decode(errors="replace")

    def handle_line(line: str) -> None:
        if not line:  # The input has ended, so only the browser can deliver the URL.
            return
        if callback.accept(line.strip()):
            return
        if line.strip():
            _tell("That is not the address of this sign-in. Paste all of it.")
        _read_pasted_url(callback)

    in_background(read_line, handle_line)


def _tell(text: str) -> None:
    print(text, file=sys.stderr)


async def _sign_in(account: Account, scopes: list[str], options: argparse.Namespace) -> None:
    flow = await account.flow(account.challenge)
    await flow.discover("device_code" if options.device_code else None)
    if flow.uses_device_flow:
        await account.save(await flow.device_sign_in(_tell, scopes))
        return
    in_browser = has_browser(account.settings) and not options.no_browser
    with account.store.try_lock("browser"):  # The lock keeps running bridges from opening a second tab.
        await account.save(await _sign_in_by_redirect(account, flow, scopes, in_browser))


async def _sign_in_by_redirect(account: Account, flow: "Flow", scopes: list[str], in_browser: bool) -> StoredTokens:
    """Wait for the browser's redirect. Without a browser, offer a code too, and take whichever the user finishes."""
    async with CallbackServer(account.settings, must_listen=False) as callback:
        pending = await flow.begin(callback.uri, scopes)
        callback.state = pending.state
        opening = "Sign in in the browser. If none opens, open" if in_browser else "Open"
        _tell(
            f"{opening} this address, on any machine:\n\n{printable(pending.url)}\n\n"
            "If the browser ends on a page that cannot be loaded, paste that page's address here."
        )
        ways: list[asyncio.Future[Any]] = [callback.received_url]
        if in_browser:
            open_tab(pending.url)
        if flow.offers_device_flow and in_browser:
            _tell("To enter a short code instead, run login again with --device-code.")
        elif flow.offers_device_flow:
            ways.append(asyncio.create_task(_offer_code(flow, scopes)))
        _read_pasted_url(callback)
        try:
            finished, _ = await asyncio.wait(ways, timeout=SIGN_IN_SECONDS, return_when="FIRST_COMPLETED")
        finally:
            for way in ways:
                way.cancel()
    if callback.received_url in finished:
        return await flow.finish(pending, callback.received_url.result())
    if not finished:
        raise AuthError(f"Nobody signed in within {SIGN_IN_SECONDS // 60} minutes.")
    tokens: StoredTokens = finished.pop().result()
    return tokens


async def _offer_code(flow: "Flow", scopes: list[str]) -> StoredTokens:
    """Run the device flow beside the redirect. Many clients may not use it, so only the user's denial ends both."""
    try:
        return await flow.device_sign_in(lambda text: _tell(f"\nOr use a short code instead. {text}"), scopes)
    except SignInDeniedError:
        raise
    except AuthError:
        _tell("\nA short code cannot be used now, so open the address above. For the reason, run login --device-code.")
        return await asyncio.Future[StoredTokens]()  # This waits until the redirect has come.


def login(arguments: list[str]) -> int:
    """Sign in, unless the stored token already works and no further scope is wanted."""
    parser = _parser("login", "Sign in to a server that wants OAuth. Running bridges take the sign-in up at once.")
    parser.add_argument("--scope", action="append", default=[], help="a scope to ask for, beside the usual ones")
    parser.add_argument("--no-browser", action="store_true", help="only print an address, and a code if there is one")
    parser.add_argument("--device-code", action="store_true", help="show a code to enter on any machine")
    options = parser.parse(arguments)
    scopes = " ".join(options.scope).split()

    async def work(client: Client, plugin: OAuth) -> str:
        account = plugin.manager.account
        failure = None
        try:
            await client.tools()
        except BridgeError as error:
            failure = error
        if plugin.disabled_reason:
            raise AuthError(f"OAuth is not used, as {plugin.disabled_reason}.")
        client_credentials = account.settings.grant == "client_credentials"
        if failure and (client_credentials or account.challenge is None):
            raise failure
        api = next((one for one in client.plugins.values() if one.stage == "serve"), None)
        account.token_url = api.token_url if api else None
        account.reload()
        is_signed_in = account.tokens is not None and not account.tokens.has_expired
        if client_credentials:
            if not is_signed_in:
                await account.renew()
            return f"You are {account.describe()}."
        if is_signed_in and not failure and not scopes:
            return f"You are already {account.describe()}. To change the account, run logout first."
        await _sign_in(account, scopes, options)
        await client.tools()  # This proves that the server accepts the token.
        return f"You are {account.describe()}." + ("" if account.can_renew else f" {NO_REFRESH_TOKEN}")

    return _run(options, work)


def logout(arguments: list[str]) -> int:
    """Revoke and delete the stored tokens."""
    options = _parser("logout", "Revoke the sign-in to a server, and delete its tokens.").parse(arguments)
    return _run(options, lambda _, plugin: plugin.manager.account.sign_out())
