"""Tells whether an answer may be a file or a document that the model edits and writes back.

The protocol does not say so. The signs are therefore the call's words, and in doubt the answer counts as editable.
"""

import re
from collections.abc import Iterable
from typing import Any

from mcp_footbridge import Call, Json, result_blocks, split_name

_DOCUMENTS = {"file", "content", "contents", "blob", "raw", "cat", "download", "document", "resource", "object"}
_DOCUMENTS |= {"config", "configuration", "settings", "template", "manifest", "notebook", "source", "clipboard"}
_PLACES = {"path", "paths", "filepath", "pathname", "file", "files", "filename", "uri", "uris", "url", "urls"}
_LISTING = {"list", "ls", "search", "find", "query", "sql", "log", "logs", "history", "commits", "tree", "directory"}
_READING = {"get", "read", "load", "fetch", "show", "export"}
_REPLACING = {"update", "set", "put", "save", "write", "replace", "edit", "import"}
_JSON_FILE = re.compile(r"\.(\w*json[lc5]?|ipynb|har)\b", re.I)
_TEXT_FILE = re.compile(r"\S\.(txt|log|dat|bak|lock|cfg|conf|md|js|ya?ml)\Z", re.I)
_ENDS_IN_FILE = re.compile(r"(?:^|[\W_])(?i:file|contents?)\Z|(?:File|Contents?)\Z")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

Subject = tuple[str, frozenset[str]]
"""An upstream, and the words of a tool's name without its verb."""


def replaceable_subjects(tool_names: Iterable[str]) -> set[Subject]:
    """Return what these tools can replace. With `update_workflow`, what `get_workflow` gives may be written back."""
    return {subject for name in tool_names if (subject := _subject(name, _REPLACING))}


def may_be_written_back(call: Call, result: Json, replaceable: set[Subject]) -> bool:
    """Tell whether the answer must reach the model as it is."""
    if not call.name or any(isinstance(block, dict) and "resource" in block for block in result_blocks(result)):
        return True
    if any(map(_names_json_file, call.arguments.values())):
        return True
    own_name = split_name(call.name)[1]
    words = _words(own_name)
    if words & _READING and _ENDS_IN_FILE.search(own_name):  # As in read_log_file, the other words only say which.
        return True
    if words & _LISTING:  # Its path or URL says where to look, and not what to return.
        return False
    has_place = any(_words(key) & _PLACES or _TEXT_FILE.search(str(value)) for key, value in call.arguments.items())
    return has_place or bool(words & _DOCUMENTS) or _subject(call.name, _READING) in replaceable


def _names_json_file(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_names_json_file, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_JSON_FILE.search(value))


def _subject(name: str, verbs: set[str]) -> Subject | None:
    upstream, own_name = split_name(name)
    words = _words(own_name)
    return (upstream, frozenset(words - verbs)) if words & verbs else None


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}
