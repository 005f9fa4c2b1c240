"""Fetches the further pages of a step's result, by its `next` or by a REST API's Link header, and joins them.

Without `items`, lists are joined. So are a table's own lists or, if it has none, those of the tables in it. Other keys
take their last value. A cursor that repeats fails the step. If the first page lacks the key that `next.when` reads and
has fields besides its items, more may follow. `page.cursor | default(none)` says that it means the end.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp_footbridge import Json, write_json

from ..actions.compiler import Step, Target, overlay
from ..calls.results import HTTP_META_KEY, Reply
from ..errors import ActionError, ToolCallError
from ..runs.labels import Label
from ..runs.rendering import step_error
from ..runs.state import RunState
from ..templates.template import Absent, Scope, Template, TemplateError, UndefinedValue
from .last_page import item_count, may_point_further, seems_whole

Fetch = Callable[[Target, Json, Json | None], Awaitable[Reply]]
"""A function that gets one further page, from a target, its arguments and the call's `_meta`."""


class PagedList(list[Any]):
    """A list that was joined from pages. `more` tells a template whether any pages were left."""

    more: bool | None = False


class PagedTable(dict[str, Any]):
    """A table that was joined from pages. `more` tells a template whether any pages were left."""

    more: bool | None = False


class Pager:
    """Owns the pages of one execution of a step. `scope_with` gives the scope in which the step has a given reply."""

    def __init__(
        self, state: RunState, step: Step, label: Label, scope_with: Callable[[Reply], Scope], fetch: Fetch
    ) -> None:
        self._state, self._step, self._label, self._scope_with, self._fetch = state, step, label, scope_with, fetch
        self._renderer = state.services.renderer
        self._pages: list[Any] = []
        """The value of each page or, with `items`, its list."""
        self._latest = Reply()
        self._has_links = False
        self._requests: set[str] = set()
        self.has_remarked = False
        """Whether the model has been told that the first page may not be the last."""

    async def collect(self, target: Target, arguments: Json, first: Reply) -> Reply:
        """Return the joined pages, of which `first` is the first. Raises `ToolCallError` and `ActionError`."""
        self._requests.add(_fingerprint(target, arguments, None))
        await self._add(first)
        if self._step.next:
            more = await self._follow_next(target, self._step.next, arguments)
        else:
            more = await self._follow_links(target, arguments)
        joined = self._joined()
        joined.more = more
        return Reply(joined, self._latest.http, has_links=self._has_links)

    @property
    def _is_full(self) -> bool:
        return len(self._pages) >= (self._step.settings.pages or 1)

    def _joined(self) -> PagedList | PagedTable:
        try:
            return join_pages(self._pages)
        except ValueError as error:
            raise ToolCallError(str(error), "incomplete") from None

    def _scope(self, so_far: Any) -> Scope:
        return {**self._scope_with(Reply(so_far, self._latest.http)), "page": self._latest.value}

    async def _add(self, reply: Reply) -> None:
        self._latest, page = reply, reply.value
        self._has_links |= reply.has_links
        if self._step.items and page is not None:
            page = await self._renderer.for_step(self._step, self._step.items, self._scope(None))
            if not isinstance(page, list | Absent | None):
                raise ActionError(f"The items of the step {self._label.shown} are a {type(page).__name__}, not a list.")
        self._pages.append(None if isinstance(page, Absent) else page)

    async def _add_further(self, target: Target, arguments: Json, meta: Json | None) -> None:
        request = _fingerprint(target, arguments, meta)
        if request in self._requests:
            raise ActionError(
                f"The step {self._label.shown} cannot get all its pages: after page {len(self._pages)}, the cursor "
                "repeats an earlier one. Tell the user that the step's next, or the system, is at fault."
            )
        self._requests.add(request)
        await self._add(await self._fetch(target, arguments, meta))

    async def _follow_next(self, first: Target, target: Target, first_arguments: Json) -> bool | None:
        """Fetch pages as the step's `next` says, and tell whether any were left."""
        while True:
            scope = self._scope(self._joined())
            more = await self._has_next(scope)
            if not more or self._is_full:
                return more
            arguments = await self._renderer.for_step(self._step, target.arguments, scope)
            if not isinstance(arguments, dict):
                raise ActionError(f"The arguments of the next page of the step {self._label.shown} are not a table.")
            if target.name == first.name:
                arguments = overlay(first_arguments, arguments)
            await self._add_further(target, arguments, None)

    async def _has_next(self, scope: Scope) -> bool | None:
        if self._latest.value is None:
            return False
        if self._step.next_when is None:
            return item_count(self._pages[-1]) > 0
        try:
            return bool(await self._renderer.render(self._step.next_when, scope))
        except UndefinedValue as error:  # Many APIs leave the cursor out of their last page.
            if len(self._pages) > 1 or self._lacks_any_cursor(self._step.next_when):
                return False
            self._remark(f"next.when reads what the first page lacks ({error}). If that means the end, add | default.")
            return None
        except TemplateError as error:
            raise step_error(self._step, error) from None

    def _lacks_any_cursor(self, when: Template) -> bool:
        """Tell whether the latest page lacks the key that `when` reads, and has none that may have been meant."""
        page = self._latest.value
        if not isinstance(page, dict):
            return not page
        return any(name == "page" and key not in page for name, key in when.members) and not may_point_further(page)

    async def _follow_links(self, target: Target, arguments: Json) -> bool | None:
        """Fetch the pages that Link headers lead to, and tell whether any were left. None means that nobody knows."""
        while self._latest.http.get("next") and not self._is_full:
            if self._state.resolver.is_write(self._step):
                raise ToolCallError("it has further pages, and a write is never paged", "incomplete")
            await self._add_further(target, arguments, {HTTP_META_KEY: {"next": self._latest.http["next"]}})
        http, count = self._latest.http, item_count(self._joined())
        if http.get("more"):
            return True
        if len(self._pages) > 1 or (http and self._step.settings.link_header):
            return False
        if isinstance(http.get("total"), int) and http["total"] <= count:
            return False
        if not self._pages[0] and (self._step.items is None or not self._latest.value):
            return False
        tool = self._state.resolver.tool_for(target) or {}
        if http and http.get("total") is None and seems_whole(self._latest.value, arguments, tool):
            return False
        self._remark("its tool gave no Link header. Give the step next, or link_header = true if that means the end.")
        # Only a REST API could have sent the header, and its total may show that items are missing.
        return True if not http or isinstance(http.get("total"), int) else None

    def _remark(self, cause: str) -> None:
        """Tell the model and the log that the result may be only a part."""
        self._state.services.log.warning("%s, step %s got one page: %s", self._state.call.name, self._step.id, cause)
        remark = f"The step {self._step.id} read only its first page, and there may be more. The bridge's log says why."
        self._state.remarks[remark] = None
        self.has_remarked = True


def _fingerprint(target: Target, arguments: Json, meta: Json | None) -> str:
    return write_json([target.name, arguments, meta], sort_keys=True)


def join_pages(pages: list[Any]) -> PagedList | PagedTable:
    """Join pages that are all lists or all tables, and raise `ValueError` for any others.

    In tables, the lists under each key are concatenated. Any other key takes its value from the last page that has it.
    If no page has a list of its own, the items lie deeper, and the tables under each key are joined in the same way.
    """
    pages = [page for page in pages if page is not None]
    if all(isinstance(page, list) for page in pages):
        return PagedList(item for page in pages for item in page)
    if not all(isinstance(page, dict) for page in pages):
        raise ValueError("its pages are neither all lists nor all tables")
    joined = PagedTable(pair for page in pages for pair in page.items())
    has_lists = any(isinstance(value, list) for page in pages for value in page.values())
    for key in joined:
        tables = [page[key] for page in pages if isinstance(page.get(key), dict)]
        if not has_lists and any(map(item_count, tables)):
            joined[key] = dict(join_pages(tables))
        lists = [page[key] for page in pages if isinstance(page.get(key), list)]
        if lists:
            joined[key] = [item for part in lists for item in part]
    return joined
