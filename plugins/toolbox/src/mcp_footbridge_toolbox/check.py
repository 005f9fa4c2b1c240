"""`mcp-footbridge check`: all that a host would hide behind "failed to connect"."""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict

from mcp_footbridge import BridgeError, Json, SettingsError
from mcp_footbridge.commands import Client, Parser, Setup

from . import settings_view
from .check_upstream import Finding, check_upstream, statuses
from .cost import in_words
from .redact import careful_setup
from .terminal import clipped, note, one_line, print_json, width, wrapped

_LABELS = {"ok": ("ok", 32), "note": ("-", 0), "warning": ("warn", 33), "failed": ("FAIL", 31)}
_SEE_NAMES = "Correct that setting. mcp-footbridge tools --raw shows what the upstream has."


class Report:
    """Printed part by part, so that what is known shows while a server is waited for. As JSON, at the end."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._data: Json = {"settings": [], "plugins": {}, "findings": []}
        self._started = False

    @property
    def failures(self) -> int:
        return sum(one["status"] == "failed" for one in self._data["findings"])

    def _print(self, title: str, lines: list[str]) -> None:
        if not self._as_json:
            print("\n" * self._started + title, *lines, sep="\n", flush=True)
            self._started = True

    def settings(self, rows: list[Json]) -> None:
        self._data["settings"] = rows
        lines = []
        for where in dict.fromkeys(row["from"] for row in rows if row["source"] != "default"):
            lines.append(wrapped(f"from {where}", "  "))
            lines += [_setting(row) for row in rows if row["from"] == where]
        self._print("Settings", lines or ["  none are given"])

    def plugins(self, layers: dict[str, list[str]]) -> None:
        self._data["plugins"] = layers
        lines = [
            wrapped(" > ".join(names) or "none", f"  {name}: " if len(layers) > 1 else "  ")
            for name, names in layers.items()
        ]
        self._print("Plugins, outermost first", lines)

    def findings(self, title: str, found: list[Json]) -> None:
        self._data["findings"] += [{"part": title, **one} for one in found]
        column = max(10, *(len(one["subject"]) for one in found))
        self._print(title, [line for one in found for line in _finding(one, column)])

    def end(self) -> None:
        if self._as_json:
            return print_json({"ok": not self.failures, **self._data})
        self._print(f"{self.failures} problem{'s' * (self.failures > 1)}." if self.failures else "All is well.", [])


def _setting(row: Json) -> str:
    name, value = one_line(row["name"]), one_line(json.dumps(row["value"], ensure_ascii=False))
    if isinstance(row["value"], dict):  # an action, say, which the file shows better
        return clipped(f"    {name} = {value}", max(width(), len(name) + 11))
    return wrapped(f"{name} = {value}", "    ", 6)


def _finding(finding: Json, column: int) -> Iterator[str]:
    label, colour = _LABELS[finding["status"]]
    head = f"  {label:<4}  {finding['subject']:<{column}}  "
    if width() - (indent := len(head)) >= 40:
        text = wrapped(finding["message"], head)
    else:
        text = head.rstrip() + "\n" + wrapped(finding["message"], " " * (indent := 8))
    if sys.stdout.isatty() and os.name != "nt" and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        text = text.replace(label, f"\x1b[{colour}m{label}\x1b[0m", 1)
    yield text
    if finding["remedy"]:
        yield wrapped(finding["remedy"], " " * indent)


class Warnings(logging.Handler):
    """Takes the log's warnings into the report, each once, although every upstream is opened twice."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.said[record.getMessage()] = None


def _layers(setup: Setup) -> dict[str, list[str]]:
    """By upstream."""
    kinds = Setup.installed()
    shared = [name for name in setup.settings if name in kinds and kinds[name].stage in ("present", "compose", "guard")]
    layers = {}
    for upstream in setup.upstreams:
        prefix = f"upstreams.{upstream}." if upstream else ""
        own = [table.removeprefix(prefix) for table in setup.settings if table.startswith(prefix)]
        keys = type(setup.settings[prefix[:-1]]).model_fields
        server = [name for name in keys if name in kinds and kinds[name].stage == "serve"]
        layers[upstream or "main"] = [*shared, *(name for name in own if name in kinds and name not in shared), *server]
    return layers


async def _catalogue(client: Client) -> list[Finding]:
    try:
        tools = [*(await client.tools()).values()]
    except BridgeError as error:
        if error.code == -32601:  # a server of prompts or resources alone
            return [Finding("note", "model", "sees no tools")]
        return [Finding("failed", "model", str(error), "Run again with --log-level debug for more.")]
    found = []
    for table, plugin in client.plugins.items():
        name = table.removeprefix("upstreams.")
        found += [Finding("failed", name, problem, _SEE_NAMES) for problem in plugin.problems]
        if (
            plugin.stage in ("compose", "guard", "describe")
            and not plugin.problems
            and plugin.settings.model_fields_set
        ):
            found.append(Finding("ok", name, "its settings fit the tools"))
        if plugin.stage in ("present", "compose", "guard"):  # the others have spoken under their upstream
            found += statuses({name: plugin})
    if not tools:
        return [*found, Finding("warning", "model", "sees no tools", "See what mcp-footbridge tools --raw lists.")]
    return [*found, Finding("ok", "model", f"sees {in_words(tools)}")]


async def _check(setup: Setup, report: Report) -> int:
    def add(title: str, found: list[Finding]) -> None:
        report.findings(title, [{**asdict(one), "message": setup.mask(one.message)} for one in found])

    log, warnings = logging.getLogger("mcp_footbridge"), Warnings()
    log.addHandler(warnings)
    log.propagate = setup.settings[""].source("log_level").kind != "default"
    rows = settings_view.rows(setup)

    def show_settings() -> None:
        report.settings([{**row, "value": setup.mask(row["value"])} for row in rows])

    opened = False
    try:
        async with setup.open() as client:
            opened = True
            show_settings()  # not before, as the plugins have only now named their secrets
            report.plugins(_layers(setup))
            checks = {name: asyncio.create_task(check_upstream(setup, name)) for name in setup.upstreams}
            for name, task in checks.items():
                if not (await asyncio.wait([task], timeout=2))[0]:
                    note(f"Waiting for {name or 'the upstream'}...")
                add(f"Upstream {name}".strip(), await task)
            unchecked = Finding("note", "model", "the settings are held against the tools once every upstream works")
            add("Catalogue", [unchecked] if report.failures else await _catalogue(client))
            known = [problem for plugin in client.plugins.values() for problem in plugin.problems]
    except SettingsError:
        if not opened:
            show_settings()
        raise
    if said := [one for one in warnings.said if one not in known and not one.startswith("Waiting for")]:
        add("Log", [Finding("warning", "log", one) for one in said])
    return int(report.failures > 0)


def main(arguments: list[str]) -> int:
    description = (
        "Show the settings and the plugins, try each upstream, and hold the settings against its tools.\n"
        "No tool is called. Exits 1 on a problem, and 2 if the settings would stop the start."
    )
    parser = Parser("check", description, example="check --config bridge.toml")
    parser.add_argument("--json", action="store_true", help="print JSON, with the settings' defaults too")
    options = parser.parse(arguments)
    report = Report(options.json)
    try:
        setup = careful_setup(options)
        status = setup.run_alone(lambda: _check(setup, report))
    except SettingsError as error:
        remedy = "The bridge does not start until that is corrected."
        report.findings("Start", [asdict(Finding("failed", "settings", str(error), remedy))])
        status = 2
    report.end()
    return status
