"""Keeps a call within the operation that the policies have judged, wherever an argument or the API points it.

A redirect is followed only within the origin. A policy is any plugin that sees all upstreams, other than `audit`,
`compat`, `search`, `truncate` and `script`. By its target, a redirect is followed in these cases:

- The same operation and arguments: always.
- The same operation with other arguments or another base path: if the only policies are `allowlist` and `facade`.
- Another operation: for a read, if its tool is visible and those are the only policies.
- No operation of the document: for a read, and for a write if there is no policy.

A write is sent on only after a 301, 307 or 308 that keeps its query. Some APIs use 307 for a write that has run, so it
is never sent to the same path twice. Under a policy, a path value may not hold `..` between slashes, or spell another
operation.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from urllib.parse import unquote

import httpx

from mcp_footbridge import Layer, Refusal

from ..operations.endpoints import READ_METHODS
from ..operations.tool import PLACEHOLDER
from ..urls import path_of


def _segments(path: str) -> list[str]:
    """Split a path as the most lenient server would, which decodes twice and ignores case and `;` parameters."""
    plain = re.sub(r";[^/]*", "", unquote(unquote(path)).lower().replace("\\", "/"))
    return [segment for segment in posixpath.normpath(f"/{plain}").split("/") if segment]


def _fits(segment: str, template: str) -> bool:
    """Tell whether the segment has the template's fixed parts, with or without a format such as `.json`."""
    first, *others = PLACEHOLDER.split(template)[::2]
    if not others:
        return template in (segment, segment.rpartition(".")[0])
    return segment.startswith(first) and all(part in segment for part in others)


def _all_fit(segments: list[str], template: list[str]) -> bool:
    return len(segments) == len(template) and all(map(_fits, segments, template))


class Destinations:
    """Knows which operations a URL may reach, and whether a call may go there without being judged again."""

    def __init__(
        self, endpoints: Mapping[str, tuple[str, str, str]], layer: Layer, is_shown: Callable[[str], bool]
    ) -> None:
        """`endpoints` has each operation's method, base path and path template.

        `is_shown` tells whether the upstream's own layers, such as `pin`, let a tool pass.
        """
        self._endpoints, self._layer, self._is_shown = endpoints, layer, is_shown
        self._visible: Collection[str] = ()
        self._judges_names = bool(set(layer.judged) - {"nothing"})
        self._judges_arguments = bool(set(layer.judged) - {"nothing", "names"})

    async def update(self) -> None:
        """Find out which tools are visible, where that alone decides whether they may be called."""
        if self._judges_names and not self._judges_arguments:
            self._visible = await self._layer.visible_tools()

    @cached_property
    def _templates(self) -> dict[str, tuple[str, list[str], list[str]]]:
        return {name: (verb, _segments(base), _segments(path)) for name, (verb, base, path) in self._endpoints.items()}

    def _reached(self, method: str, url: httpx.URL) -> set[str]:
        """Return the operations that a server may take a request for."""
        segments, methods = _segments(path_of(url)), (method, "GET" if method == "HEAD" else method)
        templates = {name: (base, own) for name, (verb, base, own) in self._templates.items() if verb in methods}
        fixed_counts = {
            name: sum("{" not in part for part in base + own)
            for name, (base, own) in templates.items()
            if _all_fit(segments, base + own)
        }
        if fixed_counts:  # A fixed segment takes precedence over a parameter.
            return {name for name, count in fixed_counts.items() if count == max(fixed_counts.values())}
        # The API may serve an operation under another base path too, and a last parameter may hold slashes.
        return {
            name
            for name, (_, own) in templates.items()
            for start in range(len(segments) if own else 0)
            if _all_fit(segments[start : start + len(own) if "{" in own[-1] else None], own)
        }

    def check_path(self, tool: str, request: httpx.Request) -> None:
        """Refuse a path argument that leads to another operation, as `all` does where there is `/drafts/all`."""
        method, base, path = self._endpoints[tool]
        if not self._judges_names or "{" not in path:
            return
        if re.search(r"[/\\]\.\.($|[/\\;])", unquote(path_of(request.url))):  # Some proxies decode, and then resolve.
            raise Refusal('A path argument cannot have ".." between slashes. Nothing was sent.')
        sent, own = (one.rstrip("/").split("/") for one in (path_of(request.url), base + path))
        for verb, other_base, other_path in self._endpoints.values():
            other = (other_base + other_path).rstrip("/").split("/") if verb == method else []
            if len(other) == len(own) == len(sent):
                differing = [(a, b, value) for a, b, value in zip(own, other, sent, strict=True) if a != b]
                spelled = [b for a, b, value in differing if "{" in a and b.lower() == unquote(value).lower()]
                if spelled and len(spelled) == sum("{" not in a or "{" not in b for a, b, _ in differing):
                    raise Refusal(
                        f"With {spelled[0]!r} in its path, the API would take this call for another operation. "
                        "Nothing was sent."
                    )

    def _are_unjudged(self, tools: set[str]) -> bool:
        """Tell whether nothing could refuse a call to any of these tools."""
        return all(tool in self._visible if self._judges_names else self._is_shown(tool) for tool in tools)

    def allows_page(self, tool: str, request: httpx.Request, url: httpx.URL) -> bool:
        """Tell whether a link to the next page may be followed."""
        is_same = path_of(url) == path_of(request.url)
        return is_same or self._are_unjudged(self._reached(request.method, url) - {tool})

    def allows_redirect(self, tool: str, request: httpx.Request, url: httpx.URL) -> bool:
        """Tell whether the request may be sent on to a URL of the same origin."""
        is_read = request.method in READ_METHODS
        before, after = (sorted(one.params.multi_items()) for one in (request.url, url))
        if not is_read and not set(before) <= set(after):  # The write would lose a parameter.
            return False
        reached = self._reached(request.method, url)
        if not reached:  # The document has no such operation, as is usual for the address of a download.
            return is_read or not self._judges_names
        if reached != {tool}:
            return is_read and self._are_unjudged(reached - {tool})
        is_unchanged = path_of(url).rstrip("/") == path_of(request.url).rstrip("/") and before == after
        return is_unchanged or not self._judges_arguments
