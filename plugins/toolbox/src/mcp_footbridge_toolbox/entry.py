"""Works out the command and the variables with which a host must start the bridge to get the current settings.

The result holds no secret, and is in no host's format yet. `hosts/printing.py` formats it.
"""

import argparse
import json
import os
import re
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from mcp_footbridge import REFERENCE, Settings, SettingsError, find_program
from mcp_footbridge.commands import Setup

from .redact import redact_command, redact_setting

PREFIX = "MCP_BRIDGE_"
URL, COMMAND = PREFIX + "UPSTREAM_URL", PREFIX + "UPSTREAM_COMMAND"
SEARCH_MODEL = PREFIX + "SEARCH_MODEL"
"""This variable holds either a folder or a model's name."""


@dataclass
class Entry:
    """One server entry of a host's settings file, independent of that file's format."""

    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    """The variables that the entry sets. Their values may hold `${NAME}` references."""
    passed: list[str] = field(default_factory=list)
    """The variables that the bridge reads, and that the host must hand on from its own environment."""
    generated: dict[str, str] = field(default_factory=dict)
    """The new variables that replace literal secrets. Each maps to the name that its secret had in the settings."""
    with_dollar: set[str] = field(default_factory=set)
    """Those of the generated variables whose secret has a `$WORD` in it."""
    portable: bool = False
    """Whether the entry is for a whole team. Its paths within the project then begin with `./`."""

    def required_variables(self) -> list[str]:
        """Return the name of every variable that the user must supply."""
        inline = REFERENCE.findall(" ".join([*self.command, *self.env.values()]))
        return list(dict.fromkeys([*self.passed, *inline]))


def expands_again(value: str) -> bool:
    """Tell whether a variable's value has a `$WORD`, which Gemini CLI takes for a further reference."""
    return bool(re.search(r"(?<!\\)\$[A-Za-z_{]", value))


def bridge_command() -> list[str]:
    """Return the command that starts this installation of the bridge.

    Symbolic links are not followed. A link into a virtual environment survives an upgrade, and a Python that is
    started through its resolved path would leave its environment.
    """
    started = Path(sys.argv[0])
    script = find_program(os.path.join(sysconfig.get_path("scripts"), "mcp-footbridge"))
    if started.stem == "mcp-footbridge":
        script = find_program(str(started.absolute())) or script
    return [os.path.abspath(script)] if script else [sys.executable, "-m", "mcp_footbridge"]


def in_uv_cache(program: str) -> bool:
    """Tell whether a program lies in an environment that uvx made, which goes when uv's cache is cleared."""
    return "archive-v0" in program


def _shell_path() -> str:
    """Return the folders of the PATH that exist and do not depend on the working folder."""
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder) and os.path.isdir(folder)]
    return os.pathsep.join(dict.fromkeys(folders))


def _has_local_server(setup: Setup) -> bool:
    commands = [getattr(setup.settings.get(f"upstreams.{name}"), "command", None) for name in setup.upstreams]
    return any(commands) or bool(setup.settings[""].model_dump()["upstream_command"])


def _refuse_personal_paths(entry: Entry) -> None:
    """Refuse a path in the user's home folder, also where it is only a part of an argument or a value."""
    home = Path.home()
    if home == home.parent:  # Some containers have the root as their home.
        return
    for text in [*entry.command, *entry.env.values()]:
        if re.search(rf"(?<![\w.-]){re.escape(str(home))}(?![\w.-])", text):
            raise SettingsError(
                f"--portable cannot print {text}, which is in your home folder. "
                "Run this in the project's root folder and name a path within it, or leave out --portable."
            )


def _default_name(config: Path | None, url: str | None) -> str:
    if config:
        name = config.parent.name if config.stem in ("bridge", "config", "settings") else config.stem
    else:  # For mcp.example.com, the name is "example".
        domain = re.search(r"([a-z][\w-]*)\.[a-z]+(:\d+)?$", _authority(url or ""))
        name = domain[1] if domain else ""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:32] or "footbridge"


def _authority(url: str) -> str:
    return re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[2]


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _settings_by_variable() -> dict[str, tuple[type[Settings], str]]:
    """Map each variable of the installed plugins and the core to the class and the key of the setting that it gives.

    The tables in force would not do: with named upstreams alone, a variable of `pin` acts without a top-level table.
    """
    owners: dict[str, tuple[type[Settings], str]] = {}
    for table, declared in Setup.declared().items():
        if table != "upstreams":
            prefix = PREFIX
            if table:
                prefix += re.sub(r"\W", "_", table).upper() + "_"
            variables = {prefix + key.upper(): key for key in declared.model_fields} | dict(declared.short_names)
            owners |= {variable: (declared, key) for variable, key in variables.items()}
    return owners


class _EntryBuilder:
    """Fills in an entry from the settings, and replaces each literal secret with a reference to a variable."""

    def __init__(self, setup: Setup, name: str, *, portable: bool) -> None:
        self._setup = setup
        self.entry = Entry(name, ["mcp-footbridge"] if portable else bridge_command(), portable=portable)
        self._secrets: dict[str, str] = {}

    def path_for(self, path: str | Path) -> str:
        """Return a path as the entry holds it: absolute or, in a portable entry, relative to the project's root."""
        absolute = Path(os.path.abspath(path))
        if self.entry.portable and absolute.is_relative_to(Path.cwd()):
            return "./" + absolute.relative_to(Path.cwd()).as_posix()
        return str(absolute)

    def _program_for(self, word: str) -> str:
        program = find_program(os.path.expanduser(word))
        if not program:
            return word
        name = os.path.basename(word)
        return name if self.entry.portable and find_program(name) == program else self.path_for(program)

    def _command_for(self, words: list[str]) -> list[str]:
        """Rewrite the paths in a command, because the host has another PATH and another working folder."""
        arguments = [
            self.path_for(one) if re.search(r"[./\\]", one) and os.path.exists(one) else one for one in words[1:]
        ]
        return [self._program_for(words[0]), *arguments]

    def reference_for(self, secret_name: str, secret: str) -> str:
        """Return the `${NAME}` reference that replaces a secret."""
        if secret not in self._secrets:
            # The variable includes the entry's name, since two entries may have a header of the same name.
            stem = re.sub(r"[^A-Z0-9]+", "_", f"{self.entry.name}_{secret_name}".upper()).strip("_")
            # A variable cannot begin with a digit, and the bridge would take one with its own prefix for a setting.
            stem = f"MCP_{stem}" if stem[0].isdigit() else stem.replace(PREFIX, "MCP_", 1)
            variable = stem
            while variable in self.entry.generated:
                variable = f"{stem}_{len(self.entry.generated) + 1}"
            self._secrets[secret] = variable
            self.entry.generated[variable] = secret_name
            if expands_again(secret):
                self.entry.with_dollar.add(variable)
        return f"${{{self._secrets[secret]}}}"

    def add_variable(self, variable: str, text: str, declared: type[Settings], key: str) -> None:
        setting = declared.model_fields[key]
        private = not setting.repr
        path = os.path.expanduser(text)
        is_path = setting.annotation in (Path, Path | None) or (variable == SEARCH_MODEL and os.path.isdir(path))
        if text and is_path:
            self.entry.env[variable] = self.path_for(path)
        elif _is_json_object(text) and setting.annotation not in (str, str | None):
            self.entry.env[variable] = json.dumps(
                redact_setting([key], json.loads(text), self.reference_for, private=private)
            )
        elif redact_setting([key], text, lambda *_: "", private=private) != text:
            self.entry.passed.append(variable)  # The value holds a secret, so the host must supply all of it.
        else:
            self.entry.env[variable] = text

    def add_upstream(self, core: Settings) -> None:
        """Add the upstream's URL or command, unless the settings file gives it. A flag wins over a variable."""
        values = core.model_dump()
        for kind in ("flag", "environment"):
            if values["upstream_url"] and core.source("upstream_url").kind == kind:
                url = redact_setting(["upstream_url"], values["upstream_url"], self.reference_for, private=True)
                # The host may fill in a secret, which other users could read among the process's arguments.
                if REFERENCE.search(url):
                    self.entry.env[URL] = url
                else:
                    self.entry.command.append(url)
                return
            if values["upstream_command"] and core.source("upstream_command").kind == kind:
                command = self._command_for(values["upstream_command"])
                self.entry.command += ["--", *redact_command(command, self.reference_for)]
                return

    def add_references(self) -> None:
        """Have the host pass on every variable that the settings refer to, including those in the file."""
        tables = {name: one.model_dump(mode="json", exclude_unset=True) for name, one in self._setup.settings.items()}
        found: list[str] = []
        for upstream in self._setup.upstreams:
            # In a command, the bridge fills in only the variables that are public for that upstream.
            name, key = (f"upstreams.{upstream}", "command") if upstream else ("", "upstream_command")
            public = self._setup.outline(upstream).public_variables
            in_command = REFERENCE.findall(json.dumps(tables[name].pop(key, None)))
            found += [variable for variable in in_command if variable in public]
        found += [name for table in tables.values() for name in table.get("in_command", [])]
        for copy in tables[""].get("upstreams", {}).values():  # The core's table repeats each further server's.
            copy.pop("command", None)
        written = [json.dumps(value) for table in tables.values() for value in table.values()]
        found += REFERENCE.findall(" ".join([*written, *self.entry.env.values()]))
        found = [variable for variable in found if variable not in self._setup.variables.stored]
        self.entry.passed = list(dict.fromkeys([*self.entry.passed, *found]))


def entry_for(options: argparse.Namespace) -> Entry:
    """Build the entry for the settings that the command line, the environment and the file give."""
    setup = Setup(options)
    if setup.disabled and not setup.upstreams:
        raise SettingsError(" ".join(setup.disabled.values()))
    if not setup.upstreams:
        raise SettingsError("No upstream is set. Give a URL, --config FILE or -- COMMAND, as the host is to.")
    environ = {name.strip().upper(): value.strip() for name, value in os.environ.items()}
    core = setup.settings[""]
    config = Path(os.path.abspath(setup.files[-1])) if setup.files else None
    entry_name = options.name or _default_name(config, core.model_dump()["upstream_url"])
    builder = _EntryBuilder(setup, entry_name, portable=options.portable)

    plugins = None if options.plugins is None else ",".join(options.plugins)
    files = [("--config", builder.path_for(file)) for file in setup.files]
    if setup.variables.file:
        files.append(("--variables", builder.path_for(setup.variables.file)))
    for flag, value in (
        *files,
        ("--profile", setup.profile),
        ("--plugins", plugins),
        ("--log-level", options.log_level),
    ):
        if value is not None:
            builder.entry.command += [flag, str(value)]
    builder.add_upstream(core)
    for variable, (declared, key) in _settings_by_variable().items():
        if variable in environ and variable not in (URL, COMMAND):
            builder.add_variable(variable, environ[variable], declared, key)
    builder.add_references()
    if options.portable:
        _refuse_personal_paths(builder.entry)
    elif _has_local_server(setup):
        # A desktop's PATH is short, and the program's own path is not enough: npx, for one, looks for node.
        builder.entry.env["PATH"] = _shell_path()
    return builder.entry
