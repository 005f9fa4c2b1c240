"""Works out which of a server's tools a host's pattern means, although the tools are not known before it starts."""

import re
from typing import Any, NoReturn

from mcp_footbridge import Json

from ..server import Server
from .sources import Source, items, names

_GROUP = re.compile(r"(?<!\\)\((?:\?:)?+([^()?]*)\)(?![*+?{])")
_SEPARATOR = re.compile(r"(?<=[^_])_(?!_)")
_MAX_ALTERNATIVES = 1000


def safe_name(server: Server) -> str:
    """Return the server's name as hosts put it into a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", server.name)


def tool_glob(written: str) -> str:
    """Return the bridge's glob for a host's, in which _ also stands for a dot or any other unusual character."""
    is_whole_name = "*" not in written.removeprefix("*__")
    # ? is easier to read, but beside a star it would match too much: get?* also matches getter.
    return _SEPARATOR.sub("?" if is_whole_name else "[!A-Za-z0-9-]", written.replace("[", "[[]"))


def remainders(glob: str, prefix: str) -> list[str]:
    """Return the globs for what may follow the prefix in a name that matches `glob`, which has * and ? as wildcards."""
    glob = re.sub(r"\*+", "*", glob)

    def with_empty_stars(positions: set[int]) -> set[int]:
        return positions | {at + 1 for at in positions if glob.startswith("*", at)}

    positions = {0}
    for character in prefix:
        current = with_empty_stars(positions)
        positions = {at for at in current if glob.startswith("*", at)}
        positions |= {at + 1 for at in current if glob.startswith((character, "?"), at)}
    rests = [glob[at:] for at in sorted(positions, reverse=True) if glob[at:]]
    return ["*"] if "*" in rests else rests


def tool_globs(glob: str, prefix: str) -> list[str]:
    """Return the bridge's globs for those tools of the server with this prefix that a host's glob matches."""
    return [tool_glob(rest) for rest in remainders(glob, prefix)]


def _alternatives(pattern: str) -> list[str]:
    """Spell out a regular expression's plain groups, so that `a(b|c)|d` gives `ab`, `ac` and `d`."""
    pending = [pattern]
    done: list[str] = []
    for _ in range(_MAX_ALTERNATIVES):
        if not pending:
            return done
        text = pending.pop()
        if group := _GROUP.search(text):
            pending += [text[: group.start()] + choice + text[group.end() :] for choice in group[1].split("|")]
        else:
            done += re.split(r"[|,]", text)
    return [".*"]


def _may_match(matcher: str, prefix: str, built_in: str) -> bool:
    """Tell whether a hook's regular expression may match a tool with this prefix. In doubt, it does."""
    prefix = prefix.replace("-", "_")
    for alternative in _alternatives(matcher):
        text = alternative.strip().lstrip("^").rstrip("$").replace("\\", "")
        head = re.split(r".?[*?{]|[^\w:-]", text)[0].replace("-", "_")
        is_for_others = head[:3] == prefix[:3] and not (head.startswith(prefix) or prefix.startswith(head))
        if not is_for_others and not re.fullmatch(built_in, text):
            return True
    return False


def _is_for_built_ins(group: Json) -> bool:
    """Tell whether each handler of a hook has a condition for one of the host's own tools, such as `Bash(git *)`."""
    conditions = [str(handler.get("if")) for handler in items(group.get("hooks"))]
    return bool(conditions) and all(re.fullmatch(r"[A-Z][A-Za-z]+\([^|]*\)", one) for one in conditions)


def keep_for_hook(source: Source, event: str) -> NoReturn:
    source.keep(f"has a {event} hook that may watch its tools, and would not see their names behind the bridge")


def refuse_hooks(
    source: Source, prefix: str, *, before: tuple[str, ...], after: tuple[str, ...], built_in: str
) -> None:
    """Keep a server whose tools a hook may watch, since the hook would see other names and arguments.

    A hook of the events `before` can stop a call, so it counts even if it runs for every tool. One of the events
    `after` counts only if it would no longer run. `built_in` is a regular expression for the host's own tools.
    """
    for event in (*before, *after):
        groups: Any = source.get("hooks", event)
        for group in items(groups if isinstance(groups, list) else [groups]):
            matcher = "".join(names(group.get("matcher")))
            is_for_all = re.fullmatch(r"\^?(mcp_*|MCP:)?(\.?[*+])?(__\.\*)?\$?", matcher)
            may_watch = (event in before) if is_for_all else _may_match(matcher, prefix, built_in)
            if may_watch and not _is_for_built_ins(group):
                source.keep(
                    f"has a {event} hook that may watch its tools, and would not see their names behind the bridge. "
                    "If the hook is for other tools, name those in its matcher"
                )
