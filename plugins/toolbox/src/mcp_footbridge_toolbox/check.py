"""`mcp-footbridge check` finds the problems that a host would only report as "failed to connect"."""

import asyncio
import json
import logging
from collections.abc import Iterator
from dataclasses import asdict

from mcp_footbridge import BridgeError, Json, SettingsError
from mcp_footbridge.commands import Client, Parser, Setup

from . import settings_view
from .check_upstream import METHOD_NOT_FOUND, Finding, check_upstream, statuses, variable_remedy
from .cost import cost_as_text
from .redact import load_setup
from .terminal import clipped, coloured, counted, note, one_line, print_json, width, wrapped

_LABELS = {"ok": ("ok", 32), "note": ("-", 0), "warning": ("warn", 33), "failed": ("FAIL", 31)}
_SHARED_STAGES = ("present", "compose", "guard")
_DOUBTS = ("connection", "sign-in", "document")
"""A warning on one of these subjects means that not all is known to be well."""
_SEE_NAMES = "mcp-footbridge tools --raw shows the upstream's tools."


class Report:
    """Collects and prints the results of the check.

    Text is printed part by part, so that what is known shows while a server is awaited. JSON is printed at the end.
    """

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._data: Json = {"settings": [], "plugins": {}, "findings": []}
        self._started = False

    @property
    def failures(self) -> int:
        return len([one for one in self._data["findings"] if one["status"] == "failed"])

    def has_problem_in(self, text: str) -> bool:
        """Tell whether a text repeats a failure or a document's flaw that has been reported."""
        problems = [one for one in self._data["findings"] if one["status"] == "failed" or one["subject"] == "document"]
        return any(one["message"] in text for one in problems)

    def _print(self, title: str, lines: list[str]) -> None:
        if self._as_json:
            return
        if self._started:
            print()
        print(title, *lines, sep="\n", flush=True)
        self._started = True

    def settings(self, rows: list[Json]) -> None:
        self._data["settings"] = rows
        lines = []
        for where in dict.fromkeys(row["from"] for row in rows if row["source"] != "default"):
            lines.append(wrapped(f"from {where}", "  "))
            lines += [_format_setting(row) for row in rows if row["from"] == where]
        self._print("Settings", lines or ["  none are given"])

    def plugins(self, by_upstream: dict[str, list[str]]) -> None:
        self._data["plugins"] = by_upstream
        lines = []
        for upstream, names in by_upstream.items():
            head = f"  {upstream}: " if len(by_upstream) > 1 else "  "
            lines.append(wrapped(" > ".join(names) or "none", head))
        self._print("Plugins, outermost first", lines)

    def findings(self, title: str, found: list[Json]) -> None:
        self._data["findings"] += [{"part": title, **one} for one in found]
        column = max(10, *(len(one["subject"]) for one in found))
        self._print(title, [line for one in found for line in _format_finding(one, column)])

    def end(self) -> None:
        if self._as_json:
            print_json({"ok": not self.failures, **self._data})
        elif self.failures:
            self._print(f"{counted(self.failures, 'problem')}.", [])
        elif any(one["status"] == "warning" and one["subject"] in _DOUBTS for one in self._data["findings"]):
            self._print("Nothing failed, but some calls may not work. See the warnings.", [])
        else:
            self._print("All is well.", [])


def _format_setting(row: Json) -> str:
    name, value = one_line(row["name"]), one_line(json.dumps(row["value"], ensure_ascii=False))
    if isinstance(row["value"], dict):  # A nested table, such as an action, is easier to read in the file.
        return clipped(f"    {name} = {value}", max(width(), len(name) + 11))
    return wrapped(f"{name} = {value}", "    ", 6)


def _format_finding(finding: Json, column: int) -> Iterator[str]:
    label, colour = _LABELS[finding["status"]]
    head = f"  {label:<4}  {finding['subject']:<{column}}  "
    if width() - len(head) >= 40:
        indent = len(head)
        text = wrapped(finding["message"], head)
    else:
        indent = 8
        text = head.rstrip() + "\n" + wrapped(finding["message"], " " * indent)
    yield text.replace(label, coloured(label, colour), 1)
    if finding["remedy"]:
        yield wrapped(finding["remedy"], " " * indent)


class WarningCollector(logging.Handler):
    """Collects the log's warnings for the report. Each is kept once, although every upstream is opened twice."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.messages[record.getMessage()] = None


def _plugins_by_upstream(setup: Setup) -> dict[str, list[str]]:
    """Return, for each upstream, the names of the plugins that its calls pass through, outermost first."""
    stages = {name: plugin.stage for name, plugin in Setup.installed().items()}
    shared = [name for name in setup.settings if stages.get(name) in _SHARED_STAGES]
    by_upstream = {}
    for upstream in setup.upstreams:
        upstream_table = f"upstreams.{upstream}" if upstream else ""
        prefix = f"{upstream_table}." if upstream else ""
        tables = [table.removeprefix(prefix) for table in setup.settings if table.startswith(prefix)]
        own = [name for name in tables if name in stages and name not in shared]
        keys = type(setup.settings[upstream_table]).model_fields
        serving = [name for name in keys if stages.get(name) == "serve"]
        by_upstream[upstream or "main"] = [*shared, *own, *serving]
    return by_upstream


async def _check_catalogue(client: Client) -> list[Finding]:
    """List the tools as the model sees them, and report the settings that do not fit them."""
    try:
        tools = [*(await client.tools()).values()]
    except BridgeError as error:
        if error.code == METHOD_NOT_FOUND:  # The server offers only prompts or resources.
            return [Finding("note", "model", "sees no tools")]
        return [Finding("failed", "model", str(error), "Run again with --log-level debug for more.")]
    found = []
    for table, plugin in client.plugins.items():
        name = table.removeprefix("upstreams.")
        remedy = _SEE_NAMES if plugin.named_tools() else ""  # A plugin's own message says what else to do.
        found += [Finding("failed", name, problem, remedy) for problem in plugin.problems]
        concerns_tools = plugin.stage in ("compose", "guard", "describe") and getattr(plugin, "on_list", None)
        if concerns_tools and plugin.settings.model_fields_set and not plugin.problems:
            found.append(Finding("ok", name, "its settings fit the tools"))
        if plugin.stage in _SHARED_STAGES:  # The other plugins' statuses are shown under their upstream.
            found += statuses({name: plugin})
    if not tools:
        return [*found, Finding("warning", "model", "sees no tools", "See what mcp-footbridge tools --raw lists.")]
    return [*found, Finding("ok", "model", f"sees {cost_as_text(tools)}")]


def _start_failure(error: SettingsError) -> Finding:
    remedy = variable_remedy(error) + "The bridge does not start until that is corrected."
    return Finding("failed", "settings", str(error), remedy)


async def _check(setup: Setup, report: Report) -> int:
    def add(title: str, found: list[Finding]) -> None:
        report.findings(title, [{**asdict(one), "message": setup.mask(one.message)} for one in found])

    log, warnings = logging.getLogger("mcp_footbridge"), WarningCollector()
    log.addHandler(warnings)
    log.propagate = setup.settings[""].source("log_level").kind != "default"
    rows = settings_view.rows(setup)

    def show_settings() -> None:
        report.settings([{**row, "value": setup.mask(row["value"])} for row in rows])

    opened = False
    try:
        async with setup.open() as client:
            opened = True
            show_settings()  # This must wait until the plugins have registered their secrets.
            report.plugins(_plugins_by_upstream(setup))
            checks = {name: asyncio.create_task(check_upstream(setup, name)) for name in setup.upstreams}
            for name, task in checks.items():
                await asyncio.wait([task], timeout=2)
                if not task.done():
                    note(f"Waiting for {name or 'the upstream'}...")
                add(f"Upstream {name}".strip(), await task)
            for name, reason in setup.disabled.items():
                add(f"Upstream {name}", [Finding("note", "disabled", reason)])
            unchecked = Finding("note", "model", "the settings are held against the tools once every upstream works")
            add("Catalogue", [unchecked] if report.failures else await _check_catalogue(client))
            known = [problem for plugin in client.plugins.values() for problem in plugin.problems]
    except SettingsError as error:
        if not opened:
            show_settings()
        failure = _start_failure(error)
        if not (setup.upstreams or setup.disabled or setup.profile):
            failure = Finding("failed", "settings", failure.message, "Or give your hosts one with mcp-footbridge add.")
        add("Start", [failure])
        return 2
    logged = [one for one in warnings.messages if one not in known and not report.has_problem_in(one)]
    if logged:
        add("Log", [Finding("warning", "log", one) for one in logged])
    return 1 if report.failures else 0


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
        setup = load_setup(options)
        status = setup.run_alone(lambda: _check(setup, report))
    except SettingsError as error:
        report.findings("Start", [asdict(_start_failure(error))])
        status = 2
    report.end()
    return status
