"""Works out whether a call has run, over all its attempts and rounds, and makes its answer say so."""

from .._api.call import CallRecord, Effect
from .._api.results import result_blocks
from .._protocol.errors import INTERNAL_ERROR, BridgeError, Refusal, UpstreamError
from .._protocol.messages import Json

IN_DOUBT = "The call may have run. Check whether it took effect before you try it again."


class Account:
    """Owns the errors of one write's attempts, and keeps its record's `effect` up to date."""

    def __init__(self, record: CallRecord) -> None:
        self._record, self._before = record, record.effect
        self._errors: list[BridgeError] = []  # A hook may yet find out that one of these did not run.
        self._in_flight = self._asked_for_input = False

    def sending(self) -> None:
        self._in_flight = True
        self.update()

    def failed(self, error: BridgeError) -> None:
        if self._in_flight:
            self._in_flight = False
            self._errors.append(error)
        self.update()

    def asked_for_input(self) -> None:
        """A tool may do part of its work before it asks a question."""
        self._in_flight, self._asked_for_input = False, True
        self.update()

    def with_result(self, result: Json) -> Json:
        """Close the account. A tool's error speaks of its own attempt alone, so doubt about an earlier one is added."""
        if not (result.get("isError") and any(map(_is_unclear, self._errors))):
            self._record.effect = "unknown" if self._before == "unknown" else "ran"
            return result
        self._record.effect = "unknown"
        return {**result, "content": [*result_blocks(result), {"type": "text", "text": IN_DOUBT}]}

    def with_error(self, error: BridgeError) -> BridgeError:
        """Close the account. The upstream's own error is relayed unchanged, unless it hides an earlier attempt."""
        self.update()
        earlier = [other for other in self._errors if other is not error]
        is_upstreams_own = isinstance(error, UpstreamError) and error.kind == "answered" and not error.in_handshake
        if is_upstreams_own and not any(map(_is_unclear, earlier)):
            return error
        if not (self._effect() == "unknown" or error.in_doubt):
            was_unreached = isinstance(error, UpstreamError) and (error.unavailable or error.in_handshake)
            if was_unreached and self._effect() == "none":
                error.message += " The call did not run."
            return error
        if isinstance(error, Refusal):  # A refusal would say that nothing ran.
            error = BridgeError(error.message)
        error.may_have_run = error._earlier_doubt = True
        self._record.effect = "unknown"
        return error.advise(IN_DOUBT)

    def update(self) -> None:
        self._record.effect = self._before
        self._record.add(self._effect())

    def _effect(self) -> Effect:
        if self._in_flight or self._asked_for_input or any(map(_is_unclear, self._errors)):
            return "unknown"
        return "ran" if any(error.may_have_run for error in self._errors) else "none"


def _is_unclear(error: BridgeError) -> bool:
    """A server that reports an internal error may have committed first."""
    return error.in_doubt or (error.may_have_run and error.code == INTERNAL_ERROR)
