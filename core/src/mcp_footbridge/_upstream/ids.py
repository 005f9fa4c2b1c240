"""Keeps the ids that different upstreams choose apart, for tasks and for questions that are answered in a browser.

The host sees each id behind its upstream's name, as `crm__1`. Nothing is stored, so the ids outlast the bridge.
"""

from collections.abc import Callable, Collection
from typing import Any

from .._api.names import SEPARATOR
from .._protocol.messages import change_at

_RELATED_TASK = ("_meta", "io.modelcontextprotocol/related-task", "taskId")
# By method, this says where its parameters and its result hold an id of the upstream's.
_PATHS: dict[str, list[tuple[str, ...]]] = {
    "tools/call": [("task", "taskId"), ("taskId",)],
    "tasks/list": [("tasks", "taskId")],
    "elicitation/create": [("elicitationId",)],
    "notifications/elicitation/complete": [("elicitationId",)],
    **{f"tasks/{verb}": [("taskId",)] for verb in ("get", "result", "cancel", "update")},
    **{f"notifications/{name}": [("taskId",)] for name in ("tasks", "tasks/status")},
}


class IdMap:
    """Translates one upstream's ids. The main upstream's stay as they are, unless they could pass for another's."""

    def __init__(self, name: str, other_names: Collection[str]) -> None:
        self._prefix = name + SEPARATOR
        self._always = bool(name)
        self._ambiguous = tuple(other + SEPARATOR for other in ["", *other_names]) if other_names else ()
        self._is_needed = self._always or bool(self._ambiguous)

    def to_host(self, method: str, body: Any) -> Any:
        """Translate a result, or the parameters of a message that the upstream starts."""
        return self._translate(method, body, self._add_prefix) if self._is_needed else body

    def to_upstream(self, method: str, body: Any) -> Any:
        return self._translate(method, body, self._remove_prefix) if self._is_needed else body

    def error_to_host(self, data: Any) -> Any:
        """Translate the data of the error by which a server asks for a visit to a URL."""
        return change_at(data, ("elicitations", "elicitationId"), self._add_prefix)

    def _add_prefix(self, id: str) -> str:
        return self._prefix + id if self._always or id.startswith(self._ambiguous) else id

    def _remove_prefix(self, id: str) -> str:
        return id.removeprefix(self._prefix)

    def _translate(self, method: str, body: Any, translate: Callable[[str], str]) -> Any:
        for path in [_RELATED_TASK, *_PATHS.get(method, [])]:
            body = change_at(body, path, translate)
        return body
