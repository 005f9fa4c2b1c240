"""`mcp-footbridge login` and `logout`."""

import argparse
import asyncio
import sys
from collections.abc import Awaitable, Callable

from mcp_footbridge import BridgeError, SettingsError
from mcp_footbridge.commands import Client, Parser, Setup, printable

from . import OAuth
from .account import Account
from .browser import Landing, has_browser, in_background, open_tab
from .troubles import Trouble
from .usher import TAB_SECONDS


def _run(options: argparse.Namespace, work: Callable[[Client, OAuth], Awaitable[str]]) -> int:
    setup = Setup(options)
    if options.upstream is None and len(setup.upstreams) > 1 and "" not in setup.upstreams:
        raise SettingsError(f"Say which upstream with --upstream. There are: {', '.join(setup.upstreams)}.")

    async def opened() -> int:
        async with setup.open(upstream=options.upstream or next(iter(setup.upstreams), None)) as client:
            if not isinstance(plugin := client.plugins.get("oauth"), OAuth):
                raise SettingsError("The plugin oauth is not running. Add it to the setting plugins.")
            try:
                print(printable(setup.mask(await work(client, plugin))))
            except Trouble as trouble:
                raise BridgeError(setup.mask(str(trouble))) from None
        return 0

    return setup.run_alone(opened)


def _parser(name: str, description: str) -> Parser:
    parser = Parser(name, description, example=f"{name} https://mcp.example.com/mcp")
    parser.add_argument("--upstream", metavar="NAME", help="one of [upstreams], instead of the main one")
    return parser


def _take_pasted(landing: Landing) -> None:
    def read(line: str) -> None:
        if line and not landing.offer(line.strip()):  # else there is no input, and the browser must come itself
            if line.strip():
                print("That is not the address of this sign-in. Paste all of it.", file=sys.stderr)
            _take_pasted(landing)

    # Not sys.stdin, whose lock a waiting thread would hold while Python exits.
    in_background(lambda: open(0, "rb", 0, closefd=False).readline().decode(errors="replace"), read)  # noqa: SIM115


async def _sign_in(account: Account, scopes: list[str], in_browser: bool) -> None:
    flow = await account.flow(account.refusal)
    await flow.discover()
    with account.store.claim("browser"):  # so that no bridge opens a second tab
        async with Landing(account.settings, must_listen=False) as landing:
            pending = await flow.begin(landing.uri, scopes)
            landing.state = pending.state
            print(
                f"{'Sign in in the browser. If none opens, open' if in_browser else 'Open'} this address, on any "
                f"machine:\n\n{printable(pending.url)}\n\n"
                "If the browser ends on a page that cannot be loaded, paste that page's address here.",
                file=sys.stderr,
            )
            if in_browser:
                open_tab(pending.url)
            _take_pasted(landing)
            try:
                answer = await asyncio.wait_for(landing.arrival, TAB_SECONDS)
            except TimeoutError:
                raise Trouble(f"Nobody signed in within {TAB_SECONDS // 60} minutes.") from None
        await account.signed_in(await flow.finish(pending, answer))


def login(arguments: list[str]) -> int:
    parser = _parser("login", "Sign in to a server that wants OAuth. Running bridges take the sign-in up at once.")
    parser.add_argument("--scope", action="append", default=[], help="a scope to ask for, beside the usual ones")
    parser.add_argument("--no-browser", action="store_true", help="only print the address to open")
    options = parser.parse(arguments)
    scopes = " ".join(options.scope).split()

    async def work(client: Client, plugin: OAuth) -> str:
        account, failure = plugin.usher.account, None
        try:
            await client.tools()
        except BridgeError as error:
            failure = error
        if plugin.idle_because:
            raise Trouble(f"OAuth is not used, as {plugin.idle_because}.")
        unattended = account.settings.grant == "client_credentials"
        if failure and (unattended or account.refusal is None):
            raise failure
        if unattended and not account.tokens:
            await account.renew()
        elif failure or scopes or not account.tokens:
            account.reload()
            await _sign_in(account, scopes, has_browser(account.settings) and not options.no_browser)
            await client.tools()  # which shows that the server takes the token
        elif not unattended:
            return f"You are already {account.describe()}. To change the account, run logout first."
        return f"You are {account.describe()}."

    return _run(options, work)


def logout(arguments: list[str]) -> int:
    options = _parser("logout", "Revoke the sign-in to a server, and delete its tokens.").parse(arguments)
    return _run(options, lambda _, plugin: plugin.usher.account.sign_out())
