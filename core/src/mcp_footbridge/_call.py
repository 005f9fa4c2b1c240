"""A tool call on its way through the layers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from ._errors import Refusal
from ._json import Json, table

_serials: Iterator[int] = itertools.count(1)


class Origin:
    """The host's request on whose behalf the bridge acts. This base stands for none, so it cannot ask."""

    def __init__(self, capabilities: Json | None = None, extras: Json | None = None) -> None:
        self.capabilities = capabilities or {}
        self.extras = extras or {}
        self.reply_extras: Json = {}
        self.log_level: str | None = None

    async def ask(self, method: str, params: Any) -> Json:
        raise Refusal(f"There is no request of the host's in which to ask for {method}.")


class Call:
    """One `tools/call`. Treat it as read-only, and pass on a changed copy with `replace`."""

    __slots__ = ("_above", "_origin", "arguments", "id", "name", "notes", "params", "parent")

    def __init__(self, params: Json, origin: Origin | None = None, parent: Call | None = None) -> None:
        self.name: str = params["name"]
        self.arguments: Json = params.get("arguments") or {}
        self.params = params
        """The request's parameters whole, with `_meta` and whatever else the host sent."""
        self.id = next(_serials)
        """Unique within the process, and the same in every layer."""
        self.parent = parent
        """The call that this one is a step of."""
        self.notes: dict[str, Any] = {}
        """What plugins tell each other about the call. Shared by every layer, and never sent."""
        self._origin: Origin = origin or (parent._origin if parent else Origin())
        self._above: Call | None = None  # the call as the policies last saw it, before any secret was put in

    def replace(self, *, name: str | None = None, arguments: Json | None = None) -> Call:
        """The same call with another name or other arguments."""
        params = {**self.params, "name": self.name if name is None else name}
        if arguments is not None or self.arguments:
            params["arguments"] = self.arguments if arguments is None else arguments
        twin = Call(params, self._origin, self.parent)
        twin.id, twin.notes, twin._above = self.id, self.notes, self._above
        return twin

    @property
    def can_ask(self) -> bool:
        """Whether the host can put a question to the person."""
        modes = self._origin.capabilities.get("elicitation")
        return isinstance(modes, dict) and ("form" in modes or "url" not in modes)

    async def ask(self, message: str, schema: Json | None = None) -> Json | None:
        """Ask the person, and wait. Returns the fields of `schema` as filled in, or None if they did not accept.

        Without a schema the question is a plain confirmation. Raises `Refusal` where the host cannot ask.
        """
        if not self.can_ask:
            raise Refusal("This call needs an answer from the user, and the host cannot ask: it has no elicitation.")
        question = {"message": message, "requestedSchema": schema or {"type": "object", "properties": {}}}
        answer = await self._origin.ask("elicitation/create", question)
        return table(answer, "content") if answer.get("action") == "accept" else None


@dataclass(frozen=True, slots=True)
class Event:
    """A moment in the life of a call, or of a step that a plugin made.

    - `plan`: a step with this name may follow, as a call of its own. This one has no arguments, and no other event.
    - `start`: it enters the layers.
    - `send`: every policy has let it pass, and it goes to its upstream. `tool` is its definition, if it is listed.
    - `retry`: it is about to be sent again, after `error`.
    - `end`: it has a `result`, or an `error`, which is `asyncio.CancelledError` for a cancelled call.

    Later releases may add kinds.
    """

    kind: Literal["plan", "start", "send", "retry", "end"]
    call: Call
    tool: Json | None = field(default=None, kw_only=True)
    result: Json | None = field(default=None, kw_only=True)
    error: BaseException | None = field(default=None, kw_only=True)
