"""Gives tools and arguments names that hosts accept, and that stay the same when the document is reordered."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping

MAX_TOOL_NAME_LENGTH = 56
"""Of the 64 characters that hosts allow, this leaves eight for `NAME__`."""
MAX_ARGUMENT_NAME_LENGTH = 64


def _safe(name: str, allowed: str = "A-Za-z0-9_-") -> str:
    return "_".join(re.findall(f"[{allowed}]+", name))


def _with_hash(name: str, identity: str, max_length: int) -> str:
    """Make a name unique, and short enough, by ending it with a hash of `identity`."""
    digest = hashlib.sha256(identity.encode()).hexdigest()
    return f"{name[: max_length - 7]}_{digest[:6]}"


def tool_names(ids: Mapping[str, str], taken: Collection[str] = ()) -> dict[str, str]:
    """Return the tool name for each endpoint, such as `GET /users/{id}`, given each endpoint's operationId."""
    wanted = {}
    for endpoint, given in ids.items():
        method, _, path = endpoint.partition(" ")
        name = _safe(given) or _safe(f"{method.lower()} {path}")
        if len(name) > MAX_TOOL_NAME_LENGTH:
            name = _with_hash(name, given or endpoint, MAX_TOOL_NAME_LENGTH)
        wanted[endpoint] = name
    name_counts, id_counts = Counter(wanted.values()), Counter(ids.values())
    names = {}
    for endpoint, name in wanted.items():
        # Of several operations that want one name, it goes to the only one whose operationId is exactly that name.
        keeps_name = name_counts[name] == 1 or (ids[endpoint] == name and id_counts[name] == 1)
        names[endpoint] = name if keeps_name and name not in taken else _with_hash(name, endpoint, MAX_TOOL_NAME_LENGTH)
    return names


def plain_argument(name: str) -> str:
    """Remove unusual characters. Some model APIs reject a whole catalogue over one `$filter` or `page[size]`."""
    return _safe(name, "A-Za-z0-9_.-")[:MAX_ARGUMENT_NAME_LENGTH]


def argument_name(location: str, name: str, taken: Collection[str]) -> str:
    """Return a name that is not taken: the parameter's own, else with its location in front, else with a hash."""
    plain = plain_argument(name)
    prefixed = plain_argument(f"{location}_{plain}")
    for candidate in (plain, prefixed):
        if candidate and candidate not in taken:
            return candidate
    return _with_hash(prefixed, name, MAX_ARGUMENT_NAME_LENGTH)
