"""Says in which order the plugins run, and why.

A call passes the plugins of `STANDARD` from top to bottom. Results, lists and an upstream's errors pass them from
bottom to top. Any other plugin finds its place among them by its `stage`, its `order` and its name.
"""

from typing import NamedTuple

from .._api.plugin import STAGES, Plugin, Stage


class Place(NamedTuple):
    """Where a standard plugin lies. The list decides, and `order` is what other plugins' numbers are compared with."""

    stage: Stage
    order: int
    name: str


STANDARD = (
    # compat comes first, because the tools that the others add must be mended for the host too.
    Place("present", -1000, "compat"),
    # search unwraps its calls here, so that all plugins beneath it see the real tools.
    Place("present", -20, "search"),
    # truncate lies above the policies, so `read_more` needs no entry in the allowlist, and steps get whole answers.
    Place("present", 0, "truncate"),
    # audit traces the flow between real tools and whole results. Its log comes from events, which need no place.
    Place("present", 20, "audit"),
    # script gets whole answers and every tool, and its own answer is paged.
    Place("present", 30, "script"),
    # facade lies above the policies, so each of its steps is checked and retried like any call.
    Place("compose", 0, "facade"),
    # allowlist refuses a hidden tool before guard could describe its arguments, or ask the person about it.
    Place("guard", 0, "allowlist"),
    # guard is the last to see all upstreams, so the arguments that go on are the ones that it has checked.
    Place("guard", 0, "guard"),
    # The router lies here. Each upstream has its own instances of the plugins below.
    # oauth lies above reinit, which gets each error first. An expired session therefore uses up no refresh token.
    Place("connect", 0, "oauth"),
    # reinit repeats a request beneath all policies, so the person is not asked a second time.
    Place("connect", 0, "reinit"),
    # secrets_env puts secrets into the arguments as late as it can, so no plugin above it holds one.
    Place("connect", 0, "secrets_env"),
    # annotate corrects the tools before any policy or retry relies on their annotations.
    Place("describe", 0, "annotate"),
    # pin lies beneath annotate, so it compares the upstream's own words with the lock file.
    Place("describe", 1, "pin"),
    # cache lies beneath pin, so a stored list is checked against the lock file like a live one.
    Place("describe", 2, "cache"),
    # openapi stands for the upstream itself, so a REST API gets the same retries and credentials as a server.
    Place("serve", 0, "openapi"),
)
_BY_PACKAGE = {f"mcp_footbridge_{place.name}": place for place in STANDARD}


def order_of(cls: type[Plugin]) -> int:
    """Return the `order` that counts for a plugin, whether it is a standard one or not."""
    if cls.__module__ in _BY_PACKAGE:
        return _BY_PACKAGE[cls.__module__].order
    return cls.order if isinstance(cls.order, int) else 0  # A plugin may have a method of that name.


def position(name: str, cls: type[Plugin]) -> tuple[int, bool, tuple[int, int, str]]:
    """Return a key that sorts plugins outermost first."""
    own = STAGES.index(cls.stage), order_of(cls), name
    if cls.__module__ in _BY_PACKAGE:
        return STANDARD.index(_BY_PACKAGE[cls.__module__]), True, own
    standard_ones_above = sum((STAGES.index(place.stage), place.order, place.name) < own for place in STANDARD)
    return standard_ones_above, False, own
