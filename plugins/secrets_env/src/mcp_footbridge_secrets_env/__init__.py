"""Credentials come from the environment alone, go to the upstream alone, and are masked on the way back."""

import logging
import os
import re
from dataclasses import replace
from urllib.parse import quote

from mcp_footbridge import Address, Call, Field, Json, Layer, Plugin, Settings, SettingsError, Source, hook

from .credentials import (
    REFERENCE,
    basic_tokens,
    command_secrets,
    cookie_secrets,
    header_secrets,
    is_credential,
    path_keys,
    url_credentials,
)

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_BRIDGES_OWN = ("content-length", "transfer-encoding", "mcp-session-id", "accept-encoding")
_USE_A_REFERENCE = "Put it in an environment variable, and write ${NAME} in its place."


class SecretsEnvSettings(Settings):
    short_names = {"MCP_BRIDGE_UPSTREAM_HEADERS": "headers"}

    headers: dict[str, str] = Field({}, repr=False)
    """HTTP headers for the upstream. In a file, a credential must be a ${NAME} reference."""
    arguments: dict[str, dict[str, str]] = Field({}, repr=False)
    """By tool, the arguments to supply and to remove from its listed schema."""
    env: dict[str, str] = Field({}, repr=False)
    """Variables for a local server."""


class SecretsEnv(Plugin):
    stage = "connect"
    always = True  # a key in the URL needs masking, though it is none of this plugin's settings
    settings: SecretsEnvSettings

    def __init__(self, settings: SecretsEnvSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        # Names differ in case between sources, and the environment's must win.
        names = sorted(settings.headers, key=lambda name: settings.source("headers", name).kind != "file")
        self._headers = {name.lower(): self._header(name, settings.headers[name]) for name in names}
        self._arguments = {
            tool: {name: self._argument(tool, name, template) for name, template in arguments.items()}
            for tool, arguments in settings.arguments.items()
        }
        if not self._arguments:
            self.unhook("on_list", "on_call")  # so that no call waits for the catalogue

    @hook
    def on_address(self, address: Address) -> Address:
        if address.command and self.settings.headers:
            raise SettingsError(f"{self.settings.source('headers')} would do nothing for a local server. Use env.")
        if address.url and self.settings.env:
            raise SettingsError(f"{self.settings.source('env')} would do nothing for a URL. Use headers.")
        for secret in command_secrets(address.command):  # some servers take a credential in no other way
            self.layer.add_secret(secret)
        env = {name: self._variable(name, template) for name, template in self.settings.env.items()}
        return replace(address, url=self._url(address), env={**address.env, **env})

    def _url(self, address: Address) -> str:
        for name, value in url_credentials(address.url).items():
            if not REFERENCE.search(value):
                self._literal(value, f"The {name} of {address.source}", address.source)
        # A value is one component, unless it is the URL's beginning or the whole of it.
        start = REFERENCE.match(address.url)
        head, rest = (start[0], address.url[start.end() :]) if start else ("", address.url)
        url = self._expand(head, str(address.source)) + self._expand(rest, str(address.source), in_url=True)
        for value in [*url_credentials(url).values(), *path_keys(url), *basic_tokens(url)]:
            self.layer.add_secret(value)
        return url

    @hook
    def on_headers(self) -> dict[str, str]:
        return self._headers

    @hook
    def on_list(self, tools: list[Json]) -> None:
        listed = {tool["name"]: tool for tool in tools}
        for name, supplied in self._arguments.items():
            if name in listed:
                _remove_arguments(listed[name].get("inputSchema"), set(supplied))
            elif tools:
                self.report(f"[secrets_env.arguments.{name}] matches no tool of the upstream.")

    @hook
    def on_call(self, call: Call) -> Call | None:
        if not (supplied := self._arguments.get(call.name)):
            return None
        taken = {name.casefold() for name in supplied}  # some servers ignore case
        given = {name: value for name, value in call.arguments.items() if name.casefold() not in taken}
        return call.replace(arguments={**given, **supplied})

    def _header(self, name: str, template: str) -> str:
        source = self.settings.source("headers", name)
        if not _HEADER_NAME.fullmatch(name):  # it may be a whole line, with the secret in it
            raise SettingsError(f"{source}: a header's name holds a space, a colon or the like.")
        where = f"The header {name} of {source}"
        if name.lower() in _BRIDGES_OWN:
            raise SettingsError(f"{where} is set by the bridge itself. Remove it.")
        value = self._expand(template, where)
        if not _HEADER_VALUE.fullmatch(value):
            raise SettingsError(f"{where} holds a line break or a character outside ASCII, which HTTP cannot carry.")
        if is_credential(name, value):
            secret, parts = header_secrets(name, value)
            if REFERENCE.search(template):
                self.layer.add_secret(secret)
            else:
                self._literal(secret, where, source)
            for cookie in cookie_secrets(template) if "cookie" in name.lower() else ():
                if not REFERENCE.search(cookie):
                    self._literal(cookie, where, source)
            for part in parts:
                self.layer.add_secret(part)
        return value

    def _variable(self, name: str, template: str) -> str:
        source = self.settings.source("env", name)
        where = f"The variable {name} of {source}"
        literals = [template] if is_credential(name, template) else list(url_credentials(template).values())
        for literal in literals:
            if not REFERENCE.search(literal):
                self._literal(literal, where, source)
        value = self._expand(template, where)
        for secret in url_credentials(value).values():  # as in a database's address
            self.layer.add_secret(secret)
        return value

    def _argument(self, tool: str, name: str, template: str) -> str:
        source = self.settings.source("arguments", tool, name)
        where = f"The argument {name} of {tool}, in {source},"
        if not REFERENCE.search(template):
            self._literal(template, where, source)
        return self._expand(template, where)

    def _literal(self, secret: str, where: str, source: Source) -> None:
        if source.kind != "environment":
            raise SettingsError(f"{where} is a literal credential, where others can read it. {_USE_A_REFERENCE}")
        self._register(secret, where)

    def _expand(self, template: str, where: str, *, in_url: bool = False) -> str:
        def fill(reference: re.Match[str]) -> str:
            if not (value := os.environ.get(reference[1], "").strip()):
                raise SettingsError(f"{where} refers to {reference[0]}, but that variable is not set, or is empty.")
            self._register(value, f"The value of {reference[0]}")
            return quote(value, safe="", errors="surrogateescape") if in_url else value

        if "${" in REFERENCE.sub("", template):
            raise SettingsError(f"{where} has a malformed reference. Write it as ${{NAME}}.")
        return REFERENCE.sub(fill, template)

    def _register(self, secret: str, where: str) -> None:
        if not self.layer.add_secret(secret):
            self.log.warning(
                "%s is too short to mask without damaging answers: an upstream that echoes it shows it.", where
            )


def _remove_arguments(schema: object, names: set[str]) -> None:
    """Also from the branches that describe the same object, and from what they refer to."""
    waiting, seen = [schema], set()
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict) or id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node.get("properties"), dict):
            node["properties"] = {name: value for name, value in node["properties"].items() if name not in names}
        if isinstance(node.get("required"), list):
            node["required"] = [name for name in node["required"] if str(name) not in names]
        for keyword in ("allOf", "anyOf", "oneOf"):
            waiting += node[keyword] if isinstance(node.get(keyword), list) else []
        if str(node.get("$ref")).startswith("#/"):
            target = schema
            for key in node["$ref"].split("/")[1:]:
                target = target.get(key) if isinstance(target, dict) else None
            waiting.append(target)
