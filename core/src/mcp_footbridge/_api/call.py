"""A tool call on its way through the layers."""

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from .._protocol.errors import Refusal
from .._protocol.messages import Json, object_at
from .catalogue import Catalogue

Effect = Literal["none", "ran", "unknown"]
_EFFECTS = get_args(Effect)
_call_ids = itertools.count(1)

CONFIRMATION_FIELD = "confirmed"
# Some hosts accept a form that has no fields without showing it to anyone. With a default, they could fill it in too.
CONFIRMATION_FORM: Json = {
    "type": "object",
    "properties": {CONFIRMATION_FIELD: {"type": "boolean", "title": "Yes, go on"}},
    "required": [CONFIRMATION_FIELD],
}


def next_call_id() -> int:
    """Return an id that is above that of every call so far."""
    return next(_call_ids)


class HostRequest:
    """The host's request on whose behalf the bridge acts. This base class stands for none, so it cannot ask."""

    def __init__(self, capabilities: Json | None = None, unknown_members: Json | None = None) -> None:
        self.capabilities = capabilities or {}
        self.unknown_members = unknown_members or {}
        self.reply_members: Json = {}
        self.log_level: str | None = None
        self.progress_token: Any = None
        """A modern host gives a new one in each round. For any other, it is in the call's `_meta` alone."""
        self.reported_progress: float = 0

    async def ask(self, method: str, params: Any) -> Json:
        raise Refusal(f"There is no request of the host's in which to ask for {method}.")


@dataclass(slots=True, kw_only=True)
class CallRecord:
    """What the layers have found out about a call, for those that report on it."""

    effect: Effect = "none"
    """Whether a write has run for this call: certainly not, certainly, or nobody knows. It is up to date at any time.

    The core keeps it over all retries and rounds, and adds each step's to its parent's. A write that reported its own
    failure has run too. A read-only tool writes nothing, so its call stays at `none`.
    """
    tool: str | None = None
    """The tool's current name, if the call used another."""
    deprecated_name: str | None = None
    """The name that the call used, if it is deprecated."""
    step: str | None = None
    """For a step, what its parent calls it."""
    undo: bool = False
    """Whether the call takes back the step of that name."""
    cancelled: bool = False
    """Whether the call was cut short although it has a result, as at the exit."""
    dry_run: bool = False
    """Whether the call only tries its steps, and stops before the first write."""
    paged: bool = False
    """Whether the result is only the first page of the answer."""

    def add(self, effect: Effect) -> None:
        """Take a further write into account. Doubt about any one write is doubt about the whole call."""
        self.effect = max(self.effect, effect, key=_EFFECTS.index)


@dataclass(slots=True, eq=False, repr=False)
class Judgement:
    """What the policies knew when they let a call pass. The core holds it against the tool at each attempt."""

    catalogue: Catalogue | None = None
    """The router's catalogue when the call entered the layers, if that was up to date."""
    call: "Call | None" = None
    """For events, this is the call as the policies last saw it, before any secret was put in."""
    read_only: bool = False
    wrote_aside: bool = False
    """Whether a plugin made a write, without naming the call as its parent, while it handled the call."""
    recheck: Callable[[], Awaitable[None]] | None = None
    """It raises `ToolChanged` if the tool is no longer the one that was judged."""


class Call:
    """One `tools/call`. Treat it as read-only, and pass on a changed copy with `replace`."""

    __slots__ = ("_host_request", "_judgement", "arguments", "id", "name", "notes", "params", "parent", "record")

    def __init__(self, params: Json, origin: HostRequest | None = None, parent: "Call | None" = None) -> None:
        self.name: str = params["name"]
        self.arguments: Json = params.get("arguments") or {}
        self.params = params
        """The request's whole parameters, with `_meta` and whatever else the host sent."""
        self.id = next_call_id()
        """It is unique within the process, and the same in every layer."""
        self.parent = parent
        """The call that this one is a step of."""
        self.record = CallRecord()
        self.notes: dict[str, Any] = {}
        """A plugin's own data about the call. Like `record`, it is shared by every layer, and is never sent."""
        self._host_request: HostRequest = origin or (parent._host_request if parent else HostRequest())
        self._judgement = Judgement()

    def replace(self, *, name: str | None = None, arguments: Json | None = None) -> "Call":
        """Return the same call with another name or other arguments."""
        params = {**self.params, "name": self.name if name is None else name}
        if arguments is not None or self.arguments:
            params["arguments"] = self.arguments if arguments is None else arguments
        changed = object.__new__(Call)
        changed.name, changed.arguments, changed.params = params["name"], params.get("arguments") or {}, params
        changed.id, changed.parent, changed.record, changed.notes = self.id, self.parent, self.record, self.notes
        changed._host_request, changed._judgement = self._host_request, self._judgement
        return changed

    @property
    def can_ask(self) -> bool:
        """Whether the host can put a question to the person."""
        modes = self._host_request.capabilities.get("elicitation")
        return isinstance(modes, dict) and ("form" in modes or "url" not in modes)

    async def ask(self, message: str, schema: Json | None = None) -> Json | None:
        """Ask the person, and wait. Returns the fields of `schema` as filled in, or None if they did not accept.

        Without fields the question is that of `confirm`, and a yes is `{}`. Raises `Refusal` where the host cannot ask.
        """
        if not self.can_ask:
            raise Refusal("This call needs an answer from the user, and the host cannot ask: it has no elicitation.")
        if not object_at(schema, "properties"):
            return {} if await self.confirm(message) == "yes" else None
        answer = await self._host_request.ask("elicitation/create", {"message": message, "requestedSchema": schema})
        return object_at(answer, "content") if answer.get("action") == "accept" else None

    async def confirm(self, message: str) -> Literal["yes", "no", "unanswered"]:
        """Ask the person a yes-or-no question, and wait. Compare the answer with "yes", since each one is truthy.

        It is "unanswered" if the host cannot ask, cancels the question, or accepts it without filling in the field.
        """
        if not self.can_ask:
            return "unanswered"
        question = {"message": message, "requestedSchema": CONFIRMATION_FORM}
        answer = await self._host_request.ask("elicitation/create", question)
        choice = object_at(answer, "content").get(CONFIRMATION_FIELD)
        if answer.get("action") == "accept" and isinstance(choice, bool):
            return "yes" if choice else "no"
        return "no" if answer.get("action") == "decline" else "unanswered"


@dataclass(frozen=True, slots=True)
class Event:
    """A moment in the life of a call, or of a step that a plugin made. Later releases may add kinds.

    - `plan`: a step with this name may follow, as a call of its own. This one has no arguments, and no other event.
    - `start`: it enters the layers.
    - `send`: every policy has let it pass, and it goes to its upstream. `tool` is its definition, if it is listed.
    - `retry`: it is about to be sent again, after `error`.
    - `end`: it has a `result`, or an `error`, which is `asyncio.CancelledError` for a cancelled call.
    """

    kind: Literal["plan", "start", "send", "retry", "end"]
    call: Call
    _: KW_ONLY
    tool: Json | None = None
    result: Json | None = None
    error: BaseException | None = None
