"""A command's side of a bridge in the same process, where a person at a terminal stands in for the host."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from .._api.call import CONFIRMATION_FIELD, CONFIRMATION_FORM, Call, HostRequest
from .._api.plugin import Plugin
from .._api.schema import subschemas
from .._api.suggestions import did_you_mean
from .._bridge.bridge import Bridge
from .._protocol.eras import ClientHello, initialize_params
from .._protocol.errors import METHOD_NOT_FOUND, BridgeError, SettingsError
from .._protocol.exact_json import read_json
from .._protocol.messages import Json, object_at
from .._transports.base import Transport, TransportName
from .terminal import is_terminal, printable


def arguments_from(pairs: Iterable[str], schema: Json) -> Json:
    """Read `key=value` words as arguments. A value is text where the schema takes text, and otherwise JSON."""
    fields, arguments = object_at(schema, "properties"), {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise SettingsError("Write each argument as key=value.")
        if fields and key not in fields and not schema.get("additionalProperties"):
            raise SettingsError(f"The tool has no parameter {key}.{did_you_mean(key, fields, or_list=True)}")
        arguments[key] = _typed(key, text, object_at(fields, key), schema)
    return arguments


def _typed(key: str, text: str, field: Json, root: Json) -> Any:
    forms = list(subschemas(field, root))

    def all_of(keyword: str) -> list[Any]:
        found = [form[keyword] for form in forms if keyword in form]
        return [item for one in found for item in (one if isinstance(one, list) else [one])]

    kinds = set(map(str, all_of("type"))) - {"null"}
    if "string" in kinds or text in all_of("enum") + all_of("const"):
        return text
    if "array" in kinds and not text.lstrip().startswith("["):
        items = {"anyOf": all_of("items")}
        return [_typed(key, item.strip(), items, root) for item in text.split(",") if item.strip()]
    try:
        return read_json(text.lower() if kinds == {"boolean"} else text)
    except ValueError:
        if kinds:
            raise SettingsError(f"{key} must be {' or '.join(sorted(kinds))}, written as JSON.") from None
        return text


class _Terminal(HostRequest):
    """Stands in for the host and for its request: questions go to the person at the terminal."""

    def __init__(self, mask: Callable[[Any], Any]) -> None:
        self._has_person = is_terminal(sys.stdin)
        super().__init__({"elicitation": {}} if self._has_person else {})
        self.progress: Callable[[Json], None] | None = None
        self.answer: Callable[[Json], Awaitable[Json]] | None = None
        self._mask = mask

    def notify(self, message: Json, host_request: HostRequest | None = None) -> None:
        if message["method"] == "notifications/progress" and self.progress:
            self.progress(self._mask(object_at(message, "params")))

    async def ask(self, method: str, params: Any, host_request: HostRequest | None = None) -> Json:
        if method == "ping":
            return {}
        if method != "elicitation/create" or not (self.answer or self._has_person):
            raise BridgeError(f"A command cannot answer {method}.", code=METHOD_NOT_FOUND)
        return await (self.answer or self.ask_person)(params)

    async def ask_person(self, params: Json) -> Json:
        print(printable(str(self._mask(params.get("message")))), file=sys.stderr)
        if (await _prompt("Go on? [y/N]")).lower() not in ("y", "yes"):
            return {"action": "decline"}
        schema = object_at(params, "requestedSchema")
        if schema == CONFIRMATION_FORM:  # The person has just answered its only field.
            return {"action": "accept", "content": {CONFIRMATION_FIELD: True}}
        typed = {key: await _prompt(f"{key}:") for key in object_at(schema, "properties")}
        pairs = [f"{key}={text}" for key, text in typed.items() if text]
        return {"action": "accept", "content": arguments_from(pairs, schema)}


async def _prompt(text: str) -> str:
    print(printable(text), end=" ", file=sys.stderr, flush=True)
    line: Future[str] = Future()
    line.set_running_or_notify_cancel()

    def read_line() -> None:
        # Unlike sys.stdin, this holds no lock while Python exits. Unlike os.read, it gives UTF-8 on Windows too.
        with open(0, "rb", buffering=0, closefd=False) as terminal:
            line.set_result(terminal.readline().decode(errors="replace"))

    # This is no thread of the loop's, since the exit would wait for that after Ctrl-C.
    threading.Thread(target=read_line, daemon=True).start()
    return (await asyncio.wrap_future(line)).strip()


@dataclass(frozen=True, kw_only=True)
class Connection:
    """How an upstream is reached."""

    transport: TransportName
    """With `plugin`, the upstream speaks no MCP, and a plugin answers for it."""
    protocol: str
    """The version that the upstream speaks, whatever the bridge translates it to."""
    session: int | None
    """A number that changes when the session is renewed. None if the upstream keeps no sessions."""


class Client:
    """A bridge in a command's own process. What it returns is masked, and a failed request raises `BridgeError`."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._mask = bridge, bridge.shared.secrets.answers.value
        bridge.shared.host = self._terminal = _Terminal(self._mask)
        bridge.shared.attended = True
        self._greeting: Json | None = None
        self._sessions: dict[Transport, int] = {}
        self.plugins: Mapping[str, Plugin] = bridge.plugins
        """The running plugins by table, outermost first."""

    def connections(self) -> dict[str, Connection]:
        """Return the connections that are open now, by the upstream's name."""
        found = {}
        for route in self._bridge.routes:
            session = route.upstream.session
            if session:
                transport = session.transport
                number = self._sessions.setdefault(transport, len(self._sessions) + 1) if transport.in_session else None
                found[route.name] = Connection(transport=transport.name, protocol=session.version, session=number)
        return found

    async def connect(self, *, capabilities: Json | None = None, modern: bool = False) -> Json:
        """Shake hands, once. Returns the result of `initialize`.

        To learn what a server offers another host, give that host's `capabilities`, and whether it is `modern`.
        """
        if self._greeting is None:
            if capabilities is not None:
                self._terminal.capabilities = capabilities
            hello = ClientHello(initialize_params(self._terminal.capabilities), modern=modern)
            self._greeting = await self._bridge.greet(hello)
        return self._mask(self._greeting)

    def answer_questions(self, answer: Callable[[Json], Awaitable[Json]] | None) -> None:
        """Have a function turn the parameters of each `elicitation/create` into its result. With None, nobody can."""
        self._terminal.answer = answer
        self._terminal.capabilities = {} if answer is None else {"elicitation": {}}

    async def ask_person(self, params: Json) -> Json:
        """Put an `elicitation/create` to the person, and return its result. Standard input must be a terminal."""
        return await self._terminal.ask_person(params)

    async def request(self, method: str, params: Json | None = None) -> Json:
        await self.connect()
        return self._mask(await self._bridge.request(method, params, self._terminal))

    async def tools(self, *, raw: bool = False) -> dict[str, Json]:
        """Return the tools that the model would see or, with `raw`, what the upstreams offer."""
        await self.connect()
        tools = (await self._bridge.list_tools({}, self._terminal)).tools
        if raw:
            tools = {}
            for route in self._bridge.routes:
                tools.update(route.with_prefix(await route.upstream.catalogue()))
        return self._mask(tools)

    async def call(
        self, name: str, arguments: Json, *, notes: Json | None = None, progress: Callable[[Json], None] | None = None
    ) -> Json:
        """Make a call through all plugins. `notes` become the call's, and `progress` gets each report's parameters."""
        await self.connect()
        self._terminal.progress = progress
        meta = {"_meta": {"progressToken": 1}} if progress else {}
        call = Call({"name": name, "arguments": arguments, **meta}, self._terminal)
        call.notes.update(notes or {})
        return self._mask(await self._bridge.call(call))
