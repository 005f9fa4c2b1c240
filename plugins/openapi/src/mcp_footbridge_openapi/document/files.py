"""Reads the files that a document's `$ref`s name: those within its own folder, or at its own origin."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import httpx

from mcp_footbridge import Json, read_json

from ..urls import quote_literal, same_origin
from ..values import as_dict

MAX_FILES = 5000
MAX_BYTES = 64 * 1024 * 1024
"""This limits all referenced files together."""


class Lost(Exception):
    """A part of the document cannot be read or used. The message says why, as a clause."""


def parse(data: bytes) -> tuple[Any, bool]:
    """Parse JSON or YAML, and tell whether some bytes were no text. Raise `ValueError` if it is neither."""
    text = data.decode(json.detect_encoding(data), "replace")
    is_garbled = text.count("\ufffd") > data.count("\ufffd".encode())
    try:
        return json.loads(text, strict=False, parse_float=read_json), is_garbled
    except (ValueError, RecursionError):
        from .yaml12 import load  # PyYAML is slow to import.

        return load(text), is_garbled


def _objects(root: Any) -> Iterator[Json]:
    """Yield each object once, although YAML's aliases may repeat it without end."""
    waiting, seen = [root], set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            waiting += node.values() if isinstance(node, dict) else node
            if isinstance(node, dict):
                yield node


def _make_absolute(root: Any, address: str) -> None:
    """Rewrite a file's references, so that they mean the same wherever its parts are used."""

    def absolute(reference: str) -> str:
        try:
            return urljoin(address, reference.strip().replace("\\", "/"))
        except ValueError:
            return reference

    for node in _objects(root):
        if isinstance(node.get("$ref"), str):
            node["$ref"] = absolute(node["$ref"])
        mapping = as_dict(as_dict(node.get("discriminator")).get("mapping"))
        for value, target in mapping.items():
            if isinstance(target, str) and is_reference(target):
                mapping[value] = absolute(target)


def is_reference(target: str) -> bool:
    """Tell whether a discriminator's target is a reference, and not the name of a schema."""
    return "/" in target or "#" in target or target.endswith((".json", ".yaml", ".yml"))


def _file_address(url: str) -> str:
    """Spell a file's address in one way. A file that was read twice would not be recognised as a subtype's base."""
    parts = urlsplit(url)
    return parts._replace(path=quote_literal(parts.path), fragment="").geturl()


class Files:
    """Owns the referenced files of one document, each under its absolute URL.

    A local file is read when it is first needed. A URL is put into `missing`, for the loader to fetch and `add`.
    """

    def __init__(self, location: Path | httpx.URL) -> None:
        self._home = location.resolve() if isinstance(location, Path) else location
        self.address = self._home.as_uri() if isinstance(self._home, Path) else _file_address(str(self._home))
        """The address of the document itself."""
        self.missing: dict[str, None] = {}
        self.garbled: list[str] = []
        """The addresses of the files that are not UTF-8."""
        self._known: dict[str, Any] = {}
        self._bytes_left = MAX_BYTES

    def shown(self, reference: str) -> str:
        """Return a reference without the document's own folder, for a message."""
        return unquote(reference).removeprefix(unquote(urljoin(self.address, ".")))

    def locate(self, reference: str) -> str:
        """Return the address of the file that a reference names. Raise `Lost` if it is invalid."""
        try:
            return _file_address(urljoin(self.address, reference.strip().replace("\\", "/")))
        except ValueError:
            raise Lost("is no valid address") from None

    def get(self, address: str) -> Any:
        """Return the parsed file. Raise `Lost` if it may not or cannot be read."""
        if address in self.missing:
            raise Lost("has not been fetched")
        if address not in self._known:
            if len(self._known) + len(self.missing) >= MAX_FILES:
                raise Lost(f"is beyond the limit of {MAX_FILES:,} files")
            self.check_size(0)
            if isinstance(self._home, httpx.URL):
                self._ask_for(address, self._home)
                raise Lost("has not been fetched")
            try:
                self.add(address, self._read(address, self._home.parent))
            except Lost as lost:
                self.fail(address, str(lost))
        found = self._known[address]
        if isinstance(found, Lost):
            raise Lost(str(found))
        return found

    def add(self, address: str, data: bytes, *, moved_to: str = "") -> None:
        """Keep a file. Its own references are relative to where it was found."""
        self._bytes_left -= len(data)
        try:
            self.check_size(0)
            root, is_garbled = parse(data)
        except (Lost, ValueError) as error:
            self.fail(address, str(error) if isinstance(error, Lost) else f"cannot be used: {error}")
            return
        _make_absolute(root, moved_to or address)
        self.missing.pop(address, None)
        self._known[address] = root
        if is_garbled:
            self.garbled.append(address)

    def fail(self, address: str, reason: str) -> None:
        self.missing.pop(address, None)
        self._known[address] = Lost(reason)

    def check_size(self, size: int) -> None:
        """Raise `Lost` unless a file of this size may still be added."""
        if size > self._bytes_left:
            raise Lost(f"is beyond the limit of {MAX_BYTES:,} bytes for all files")

    def _ask_for(self, address: str, home: httpx.URL) -> None:
        try:
            url = httpx.URL(address)
        except httpx.InvalidURL:
            raise Lost("is no valid address") from None
        if not same_origin(url, home) or url.userinfo:
            raise Lost("is not at the document's own origin, so it is never read")
        self.missing[address] = None

    def _read(self, address: str, folder: Path) -> bytes:
        from urllib.request import url2pathname  # This is slow to import.

        outside = Lost("is not within the document's own folder, so it is never read")
        parts = urlsplit(address)
        if parts[:2] != urlsplit(self.address)[:2]:
            raise outside
        try:
            path = Path(os.path.normpath(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path)))
            # The name is judged first, because on Windows merely resolving it could contact another machine.
            if not (path.is_relative_to(folder) and path.resolve().is_relative_to(folder)):
                raise outside
            if not path.is_file():
                raise Lost("names no file")
            self.check_size(path.stat().st_size)
            return path.read_bytes()
        except (OSError, ValueError, RuntimeError) as error:  # Symbolic links in a circle raise a RuntimeError.
            raise Lost(f"cannot be read ({type(error).__name__})") from None
