"""`mcp-footbridge facade run`: one action, with each step shown."""

import json
import sys
from typing import Any

from mcp_footbridge import Json, SettingsError
from mcp_footbridge.commands import Client, Parser, Setup, arguments_from, printable

from .actions import offer
from .results import text_of
from .settings import FacadeSettings

LONGEST_SHOWN = 400


def _shown(value: Any, whole: bool) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if whole or len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}… ({len(text):,} characters)"


def _show(step: Json, whole: bool) -> None:
    fate = "skipped" if step.get("skipped") else "not sent" if step.get("stopped") else f"{step['ms']:,.0f} ms"
    lines = ["  ".join(filter(None, [step["step"], step.get("tool"), f"({fate})"]))]
    lines += [f"  {key:<10}{_shown(step[key], whole)}" for key in ("arguments", "result", "error") if key in step]
    print(printable("\n".join(lines)), flush=True)


def main(arguments: list[str]) -> int:
    parser = Parser(
        "facade",
        "Run one action, and show each step's arguments, result and time.",
        example='facade run report_bug title="It crashes" --dry-run --config bridge.toml',
    )
    parser.add_argument("verb", choices=["run"])
    parser.add_argument("action", metavar="ACTION")
    parser.add_argument("pairs", nargs="*", default=[], metavar="key=value", help="typed by the action's schema")
    parser.add_argument("--dry-run", action="store_true", help="stop before the first write")
    parser.add_argument("--full", action="store_true", help="show long values whole")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse(arguments)
    setup = Setup(options)
    settings = setup.settings.get("facade")
    if not (isinstance(settings, FacadeSettings) and settings.actions):
        raise SettingsError("There is no action to run. Name a settings file with [facade.actions] in --config.")
    names = [name for own, action in settings.actions.items() for name in (own, *action.deprecated_names)]
    if options.action not in names:
        known = offer(options.action, names) or f" There are: {', '.join(names)}."
        raise SettingsError(f"There is no action {options.action}.{known}")
    steps: list[Json] = []

    def watch(step: Json) -> None:
        steps.append(setup.mask(step))
        if not options.json:
            _show(steps[-1], options.full)

    async def run(client: Client) -> int:
        given = arguments_from(options.pairs, (await client.tools())[options.action]["inputSchema"])
        notes = {"facade.watch": watch, "facade.dry_run": options.dry_run}
        result = await client.call(options.action, given, notes=notes)
        failed = bool(result.get("isError"))
        if options.json:
            print(json.dumps({"steps": steps, "result": result}, indent=2))
        else:
            print("\n" * bool(steps) + printable(text_of(result)), file=sys.stderr if failed else sys.stdout)
        return int(failed)

    return setup.run(run)
