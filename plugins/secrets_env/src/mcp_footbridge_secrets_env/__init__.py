"""Takes credentials from the environment, sends them to the upstream alone, and has them masked in its answers."""

import logging
import re
from dataclasses import replace
from typing import Literal
from urllib.parse import parse_qsl, quote

from mcp_footbridge import (
    REFERENCE,
    Address,
    Call,
    Json,
    Layer,
    Plugin,
    SettingsError,
    Source,
    UpstreamError,
    current_variables,
    expand_references,
    hook,
    is_credential_name,
    reject_reference,
    subschemas,
)

from .extract import (
    basic_tokens,
    command_secrets,
    cookie_secrets,
    header_parts,
    header_secrets,
    is_credential,
    is_plain_location,
    path_keys,
    url_credentials,
    url_parts,
    value_secrets,
    written_command_credentials,
    written_credentials,
)
from .inherited import inherited_variables, secrets_in
from .own_names import own_names
from .renewal import Renewal, uses_in
from .settings import SecretsEnvSettings

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_RESERVED_HEADERS = ("content-length", "transfer-encoding", "mcp-session-id", "accept-encoding")
_USE_A_REFERENCE = "Put it in an environment variable, and write ${NAME} in its place."
_USE_ENV = (
    "Set that variable where the host starts, if the host's entry holds the reference. Otherwise give it to the server "
    "with env in the secrets_env table, or name it in in_command there if the server takes it only as an argument."
)


class SecretsEnv(Plugin):
    """Owns one upstream's credentials: it resolves their references, supplies them, and registers them for masking."""

    stage = "connect"
    always = True  # A key in the URL needs masking, even if this plugin has no settings.
    settings: SecretsEnvSettings

    def __init__(self, settings: SecretsEnvSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._warned_of: set[str] = set()
        self._secrets: set[str] = set()
        layer.public_variables.update(settings.public)
        for name in settings.public:
            self._mask_parts(name, current_variables().get(name))  # A public URL may yet hold a password.
        if not settings.refuse_masked_writes:
            layer.allow_masked_writes()
        self._renewal = Renewal(current_variables(), layer.public_variables, log)
        self._resolve_tables()
        if not self._arguments:
            self.unhook("on_list", "on_call")  # Without these hooks, no call waits for the catalogue.

    def _resolve_tables(self) -> None:
        settings = self.settings
        # Names differ in case between sources, and the environment's must win.
        names = sorted(settings.headers, key=lambda name: settings.source("headers", name).kind != "file")
        self._headers = {name.lower(): self._resolve_header(name, settings.headers[name]) for name in names}
        self._arguments = {
            tool: {name: self._resolve_argument(tool, name, template) for name, template in arguments.items()}
            for tool, arguments in settings.arguments.items()
        }

    def _resolve_address(self) -> None:
        self._env = {name: self._resolve_variable(name, template) for name, template in self.settings.env.items()}
        self._url = self._resolve_url(self._written)
        self._command = self._resolve_command(self._written)

    def schema_use(self, tool: Json) -> Literal["reads", "passes"]:
        return "reads" if tool["name"] in self.settings.arguments else "passes"

    @hook
    def on_address(self, address: Address) -> Address:
        if address.command and self.settings.headers:
            raise SettingsError(f"{self.settings.source('headers')} would do nothing for a local server. Use env.")
        if address.url and self.settings.env:
            raise SettingsError(f"{self.settings.source('env')} would do nothing for a URL. Use headers.")
        cwd = expand_references(address.cwd, f"The cwd that goes with {address.source}", only=self.settings.public)
        self._written, self._renewal.uses = address, uses_in(self.settings, address.url)
        self._resolve_address()
        self._first_url = self._url
        resolved = replace(address, url=self._url, command=self._command, cwd=cwd, env={**address.env, **self._env})
        if address.command and self.settings.inherit:
            resolved = self._with_inherited(resolved)
        names = own_names(self.layer.upstream or "", resolved, self._headers)
        for secret in self._secrets:
            if secret.casefold() in names:
                self.layer.add_secret(secret, is_name=True)
        return resolved

    async def _renew(self) -> None:
        if await self._renewal.read():  # Resolving a value masks it, and the old one stays masked.
            self._resolve_tables()
            self._resolve_address()

    @hook
    async def on_connect(self, address: Address) -> Address | None:
        if address.command:  # A local server refuses a credential in its own words, so each start gets the latest.
            await self._renew()
        if not self._renewal.renewed_at:
            return None
        return replace(address, url=self._url, command=self._command, env={**address.env, **self._env})

    @hook
    async def on_upstream_error(self, error: UpstreamError) -> Json | None:
        """Send a refused request again, if the user has stored another credential since it was sent."""
        if not _is_refusal(error):
            return None
        await self._renew()
        for _ in range(2):  # The first retry may join a handshake that still has the old credential.
            if not _is_refusal(error) or error.may_have_run or error.began > self._renewal.renewed_at:
                break
            if self._url != self._first_url:  # A session keeps the URL with which it was opened.
                error.drop_session()
            try:
                return await error.retry(arguments=self._arguments.get(error.tool or ""))
            except UpstreamError as again:
                error = again
        if _is_refusal(error):
            for sentence in self._renewal.advice(error.tool, attended=self.layer.attended):
                error.advise(sentence)
        raise error

    def _with_inherited(self, address: Address) -> Address:
        """Add the variables that the server inherits, and mask the secrets among them."""
        variables = inherited_variables(self.settings.inherit, address.foreign_variables)
        for name, value in variables.items():
            for secret in secrets_in(name, value.strip(), is_public=name in self.layer.public_variables):
                self._mask(secret)
        return replace(address, inherited_env={**address.inherited_env, **variables})

    def _resolve_command(self, address: Address) -> tuple[str, ...]:
        """Return the command with the references expanded that the user allows there, and mask its credentials."""
        where, allowed = str(address.source), [*self.settings.public, *self.settings.in_command]

        def fill(reference: re.Match[str]) -> str:
            name = reference[1]
            if name not in allowed:
                return reference[0]
            return self._expand(reference[0], where, credential=name not in self.settings.public)

        command = tuple(REFERENCE.sub(fill, word) for word in address.command)
        for credential in written_command_credentials(command):
            reject_reference(credential, f"A credential among the arguments of {where}", remedy=_USE_ENV)
        for secret in command_secrets(command):  # Some servers take a credential in no other way.
            self._mask(secret)
        return command

    def _resolve_url(self, address: Address) -> str:
        """Return the URL with its references expanded, and mask the credentials in it."""
        _reject_misspelt(url_parts(address.url), str(address.source))
        for name, value in url_credentials(address.url).items():
            if not REFERENCE.search(value):
                self._accept_literal(value, f"The {name} of {address.source}", address.source)
        # A reference at the start may hold a whole URL. Any other holds one component, and is percent-encoded.
        start = REFERENCE.match(address.url)
        head, rest = (start[0], address.url[start.end() :]) if start else ("", address.url)
        url = self._expand(head, str(address.source)) + self._expand(rest, str(address.source), in_url=True)
        for part in url_parts(url):  # A variable may hold a whole URL, with a reference in it.
            reject_reference(part, str(address.source))
        for name, value in parse_qsl(url.partition("#")[0].partition("?")[2]):
            if _may_be_key(name, value, address.source):
                self._mask(value)
        for value in [*url_credentials(url).values(), *path_keys(url), *basic_tokens(url)]:
            self._mask(value)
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
        supplied = self._arguments.get(call.name)
        if not supplied:
            return None
        taken = {name.casefold() for name in supplied}  # Some servers ignore the case of names.
        given = {name: value for name, value in call.arguments.items() if name.casefold() not in taken}
        return call.replace(arguments={**given, **supplied})

    def _resolve_header(self, name: str, template: str) -> str:
        """Check a header, mask the credentials in it, and return its value with references expanded."""
        source = self.settings.source("headers", name)
        if not _HEADER_NAME.fullmatch(name):  # The name is not quoted, since it may be a whole line with a secret.
            raise SettingsError(f"{source}: a header's name holds a space, a colon or the like.")
        where = f"The header {name} of {source}"
        if name.lower() in _RESERVED_HEADERS:
            raise SettingsError(f"{where} is set by the bridge itself. Remove it.")
        _reject_misspelt(header_parts(template), where)
        value = self._expand(template, where)
        if not _HEADER_VALUE.fullmatch(value):
            raise SettingsError(f"{where} holds a line break or a character outside ASCII, which HTTP cannot carry.")
        if is_credential(name, value) or _may_be_key(name, template, source):
            secret, parts = header_secrets(name, value)
            if REFERENCE.search(template):
                self._mask(secret)
            else:
                self._accept_literal(secret, where, source)
            cookies = cookie_secrets(template) if "cookie" in name.lower() else []
            for cookie in cookies:
                if not REFERENCE.search(cookie):
                    self._accept_literal(cookie, where, source)
            for part in parts:
                self._mask(part)
        return value

    def _resolve_variable(self, name: str, template: str) -> str:
        """Mask the credentials in a local server's variable, and return its value with references expanded."""
        source = self.settings.source("env", name)
        where = f"The variable {name} of {source}"
        credential = is_credential(name, template) or _may_be_key(name, template, source)
        _reject_misspelt([template] if credential else written_credentials(template), where)
        literals = [template] if credential else list(url_credentials(template).values())
        for literal in literals:
            if not REFERENCE.search(literal):
                self._accept_literal(literal, where, source)
        value = self._expand(template, where, credential=credential)
        for part in written_credentials(value):
            reject_reference(part, where)
        self._mask_parts(name, value)
        return value

    def _resolve_argument(self, tool: str, name: str, template: str) -> str:
        """Return the value of a supplied argument, which always counts as a credential."""
        source = self.settings.source("arguments", tool, name)
        where = f"The argument {name} of {tool}, in {source},"
        if not REFERENCE.search(template):
            reject_reference(template, where)
            self._accept_literal(template, where, source)
        return self._expand(template, where)

    def _accept_literal(self, secret: str, where: str, source: Source) -> None:
        """Mask a credential that was written out. Outside the environment, such a credential stops the start."""
        if source.kind != "environment":
            raise SettingsError(f"{where} is a literal credential, where others can read it. {_USE_A_REFERENCE}")
        self._add_secret(secret, where)

    def _expand(self, template: str, where: str, *, in_url: bool = False, credential: bool = True) -> str:
        """Replace each ${NAME} with that variable's value, and mask the value unless the variable is public."""

        def convert(name: str, value: str) -> str:
            if name not in self.settings.public:
                self._add_secret(value, f"The value of ${{{name}}}")
                self._mask_parts(name, value)
                self._warn_if_location(name, value)
            return quote(value, safe="", errors="surrogateescape") if in_url else value

        return expand_references(
            template, where, convert=convert, credential=credential, variables=self._renewal.variables
        )

    def _warn_if_location(self, name: str, value: str) -> None:
        """Masking a folder or a server's address damages every answer that mentions it."""
        if name not in self._warned_of and is_plain_location(value) and not is_credential_name(name, "likely"):
            self._warned_of.add(name)
            self.log.warning(
                "The value of ${%s} looks like a plain path or URL, and is masked wherever it appears. "
                'If it is no secret, add "%s" to public in the secrets_env table.',
                name,
                name,
            )

    def _mask(self, secret: str) -> bool:
        self._secrets.add(secret)
        return self.layer.add_secret(secret)

    def _mask_parts(self, name: str, value: str) -> None:
        """Mask the secrets within a value, since a server may echo a connection string's password alone."""
        for secret in value_secrets(name, value):
            self._mask(secret)

    def _add_secret(self, secret: str, where: str) -> None:
        if not self._mask(secret):
            self.log.warning(
                "%s is too short to mask without damaging answers: an upstream that echoes it shows it.", where
            )


def _is_refusal(error: UpstreamError) -> bool:
    return error.status in (401, 403)


def _may_be_key(name: str, value: str, source: Source) -> bool:
    """Tell whether a long value under a name such as `X-Project-Key` was put in the environment, where secrets go."""
    is_written_out = source.kind == "environment" and not REFERENCE.search(value)
    return is_written_out and len(value) >= 8 and is_credential_name(name, "plausible")


def _reject_misspelt(parts: list[str], where: str) -> None:
    """Stop the start if a part of a setting is a reference that is not written as ${NAME}."""
    for part in parts:
        if not REFERENCE.search(part):
            reject_reference(part, where)


def _remove_arguments(schema: object, names: set[str]) -> None:
    """Remove arguments from a schema, from the branches that describe the same object, and from what they refer to."""
    for node in subschemas(schema, schema):
        if isinstance(node.get("properties"), dict):
            node["properties"] = {name: value for name, value in node["properties"].items() if name not in names}
        if isinstance(node.get("required"), list):
            node["required"] = [name for name in node["required"] if str(name) not in names]
