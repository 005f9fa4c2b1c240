"""What a host must do to start the bridge with the settings at hand, in no host's format yet, and with no secret."""

import argparse
import json
import os
import re
import shutil
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from mcp_footbridge import Settings, SettingsError
from mcp_footbridge.commands import Setup

from .redact import REFERENCE, in_command, in_setting

PREFIX = "MCP_BRIDGE_"
URL, COMMAND, CONFIG = (PREFIX + name for name in ("UPSTREAM_URL", "UPSTREAM_COMMAND", "CONFIG"))


@dataclass
class Entry:
    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    """Its values may hold `${NAME}` references."""
    passed: list[str] = field(default_factory=list)
    """The variables that the bridge reads, and that the host must hand on from its own environment."""
    made: dict[str, str] = field(default_factory=dict)
    """The variables that stand in for secrets which were written out, each with what its secret is called."""

    def referred(self) -> list[str]:
        """Every variable that the user must supply."""
        inline = REFERENCE.findall(" ".join([*self.command, *self.env.values()]))
        return list(dict.fromkeys([*self.passed, *inline]))


def _bridge() -> list[str]:
    """Links are not followed: one into a virtual environment outlasts an upgrade, and a Python must stay in its own."""
    started = Path(sys.argv[0])
    script = shutil.which("mcp-footbridge", path=sysconfig.get_path("scripts"))
    if started.stem == "mcp-footbridge":
        script = shutil.which(started.absolute()) or script
    return [os.path.abspath(script)] if script else [sys.executable, "-m", "mcp_footbridge"]


def _from_anywhere(words: list[str]) -> list[str]:
    """A host has another PATH and another working folder."""
    program = shutil.which(os.path.expanduser(words[0]))
    arguments = [
        os.path.abspath(one) if re.search(r"[./\\]", one) and os.path.exists(one) else one for one in words[1:]
    ]
    return [os.path.abspath(program) if program else words[0], *arguments]


def _default_name(config: Path | None, url: str | None) -> str:
    if config:
        name = config.parent.name if config.stem in ("bridge", "config", "settings") else config.stem
    else:  # example, of mcp.example.com
        name = found[1] if (found := re.search(r"([a-z][\w-]*)\.[a-z]+(:\d+)?$", _authority(url or ""))) else ""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:32] or "footbridge"


def _authority(url: str) -> str:
    return re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[2]


def _owners(setup: Setup) -> dict[str, tuple[Settings, str]]:
    """By variable, the table and the key that it sets."""
    owners: dict[str, tuple[Settings, str]] = {}
    for table, settings in setup.settings.items():
        if "." not in table:
            prefix = PREFIX + (re.sub(r"\W", "_", table).upper() + "_" if table else "")
            variables = {prefix + key.upper(): key for key in type(settings).model_fields} | dict(settings.short_names)
            owners |= {variable: (settings, key) for variable, key in variables.items()}
    return owners


class _Builder:
    def __init__(self, setup: Setup, name: str) -> None:
        self._setup, self.entry = setup, Entry(name, _bridge())
        self._secrets: dict[str, str] = {}

    def refer(self, called: str, secret: str) -> str:
        """Named for the entry, since two entries may well have a header of the same name."""
        if secret not in self._secrets:
            stem = re.sub(r"[^A-Z0-9]+", "_", f"{self.entry.name}_{called}".upper()).strip("_")
            variable = stem = "MCP_" + stem if stem[0].isdigit() else stem.replace(PREFIX, "MCP_", 1)
            while variable in self.entry.made:
                variable = f"{stem}_{len(self.entry.made) + 1}"
            self._secrets[secret], self.entry.made[variable] = variable, called
        return f"${{{self._secrets[secret]}}}"

    def add_variable(self, variable: str, text: str, settings: Settings, key: str) -> None:
        private = not type(settings).model_fields[key].repr
        if isinstance(value := getattr(settings, key), Path):
            self.entry.env[variable] = str(value)
        elif isinstance(value, dict):
            self.entry.env[variable] = json.dumps(in_setting([key], json.loads(text), self.refer, private=private))
        elif in_setting([key], text, lambda *_: "", private=private) != text:
            self.entry.passed.append(variable)  # a secret throughout
        else:
            self.entry.env[variable] = text

    def add_upstream(self, core: Settings) -> None:
        """Unless the file names it. Of a URL and a command, the one from the stronger source counts."""
        values = core.model_dump()
        for kind in ("flag", "environment"):
            if values["upstream_url"] and core.source("upstream_url").kind == kind:
                url = in_setting(["upstream_url"], values["upstream_url"], self.refer, private=True)
                if REFERENCE.search(url):  # a host may fill it in, and other users can see a process's arguments
                    self.entry.env[URL] = url
                else:
                    self.entry.command.append(url)
                return
            if values["upstream_command"] and core.source("upstream_command").kind == kind:
                self.entry.command += ["--", *in_command(_from_anywhere(values["upstream_command"]), self.refer)]
                return

    def add_references(self) -> None:
        """Those in the variables, and those in the file, which no host sees."""
        written = [
            json.dumps(value)
            for settings in self._setup.settings.values()
            for key, value in settings.model_dump(mode="json", exclude_unset=True).items()
            if key != "upstream_command"  # which the bridge takes as it is
        ]
        found = REFERENCE.findall(" ".join([*written, *self.entry.env.values()]))
        self.entry.passed = list(dict.fromkeys([*self.entry.passed, *found]))


def entry_for(options: argparse.Namespace) -> Entry:
    setup = Setup(options)
    if not setup.upstreams:
        raise SettingsError("No upstream is set. Give a URL, --config FILE or -- COMMAND, as the host is to.")
    environ = {name.strip().upper(): value.strip() for name, value in os.environ.items()}
    named, core = options.config or environ.get(CONFIG), setup.settings[""]
    config = Path(os.path.abspath(os.path.expanduser(named))) if named else None
    builder = _Builder(setup, options.name or _default_name(config, core.model_dump()["upstream_url"]))

    plugins = None if options.plugins is None else ",".join(options.plugins)
    for flag, value in (("--config", config), ("--plugins", plugins), ("--log-level", options.log_level)):
        if value is not None:
            builder.entry.command += [flag, str(value)]
    builder.add_upstream(core)
    for variable, (settings, key) in _owners(setup).items():
        if variable in environ and variable not in (URL, COMMAND):
            builder.add_variable(variable, environ[variable], settings, key)
    builder.add_references()
    return builder.entry
