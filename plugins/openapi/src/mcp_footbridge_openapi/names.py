"""Names that hosts accept, and that stay the same when the document is reordered."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping

LONGEST_TOOL = 56
"""Of the 64 characters that hosts allow, this leaves eight for `NAME__`."""
LONGEST_ARGUMENT = 64


def _safe(name: str, allowed: str = "A-Za-z0-9_-") -> str:
    return "_".join(re.findall(f"[{allowed}]+", name))


def _marked(name: str, identity: str, longest: int) -> str:
    return f"{name[: longest - 7]}_{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def tool_names(ids: Mapping[str, str]) -> dict[str, str]:
    """From the operationId of each route, such as `GET /users/{id}`, to its tool's name."""
    wanted = {}
    for route, given in ids.items():
        verb, _, path = route.partition(" ")
        name = _safe(given) or _safe(f"{verb.lower()} {path}")
        wanted[route] = name if len(name) <= LONGEST_TOOL else _marked(name, given or route, LONGEST_TOOL)
    rivals, owners = Counter(wanted.values()), Counter(ids.values())
    return {
        route: name
        if rivals[name] == 1 or (ids[route] == name and owners[name] == 1)
        else _marked(name, route, LONGEST_TOOL)
        for route, name in wanted.items()
    }


def plain_argument(name: str) -> str:
    """Some model APIs reject a whole catalogue over one `$filter` or `page[size]`."""
    return _safe(name, "A-Za-z0-9_.-")[:LONGEST_ARGUMENT]


def argument_name(place: str, name: str, taken: Collection[str]) -> str:
    plain = plain_argument(name)
    placed = plain_argument(f"{place}_{plain}")
    return next((one for one in (plain, placed) if one and one not in taken), _marked(placed, name, LONGEST_ARGUMENT))
