"""Implements `mcp-footbridge facade`: `run` shows each step of one action, and `test` replays recorded runs."""

import argparse
import json
import logging
import sys
import textwrap
from pathlib import Path

from mcp_footbridge import BridgeError, Json, SettingsError, did_you_mean, result_text, split_name, write_json
from mcp_footbridge.commands import Client, Parser, Setup, arguments_from, printable

from . import notes
from .actions.inputs import Input
from .recording.compare import shown, with_wildcards
from .recording.file import add_test, check_can_add, read_suite
from .recording.model import VERSION, Suite
from .recording.project import STAND_IN_URL, Project
from .recording.recorder import Recorder
from .recording.replay import Replay

LONGEST_SHOWN = 400


def _print_step(step: Json, full: bool) -> None:
    if step.get("skipped"):
        status = "skipped"
    elif step.get("stopped"):
        status = "not sent"
    else:
        status = f"{step['ms']:,.0f} ms"
    lines = ["  ".join(filter(None, [step["step"], step.get("tool"), f"({status})"]))]
    for key in ("arguments", "result", "error"):
        if key in step:
            lines.append(f"  {key:<10}{shown(step[key], sys.maxsize if full else LONGEST_SHOWN)}")
    print(printable("\n".join(lines)), flush=True)


def main(arguments: list[str]) -> int:
    """Run the command, and return its exit status."""
    parser = Parser(
        "facade",
        "run ACTION [key=value ...]  Run one action, and show each step's arguments, result and time.\n"
        "test FILE ...               Replay recorded runs without the upstreams, and show what differs.",
        example='facade run report_bug title="It crashes" --record tests.toml --config bridge.toml',
    )
    parser.add_argument("verb", choices=["run", "test"])
    parser.add_argument("subject", metavar="ACTION|FILE")
    parser.add_argument("words", nargs="*", default=[], metavar="key=value", help="typed by the action's schema")
    parser.add_argument("--dry-run", action="store_true", help="stop before the first write")
    parser.add_argument("--record", metavar="FILE", type=Path, help="add the run to a file of tests")
    parser.add_argument("--full", action="store_true", help="show long values whole")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse(arguments)
    if options.verb == "run":
        return _run(options)
    for flag in ("dry_run", "record", "full"):
        if getattr(options, flag):
            parser.error(f"--{flag.replace('_', '-')} belongs to facade run")
    return _test(options)


def _open_project(setup: Setup) -> Project:
    project = Project(setup)
    if not (project.actions or project.has_python_actions):
        raise SettingsError("There is no action to run. Name a settings file with [facade.actions] in --config.")
    return project


def _no_such_action(name: str, known: list[str]) -> SettingsError:
    return SettingsError(f"There is no action {name}.{did_you_mean(name, known, or_list=True)}")


def _run(options: argparse.Namespace) -> int:
    project, action = _open_project(Setup(options)), options.subject
    setup = project.setup
    if action not in project.actions and not project.has_python_actions:
        raise _no_such_action(action, list(project.actions))
    recorder = Recorder(project) if options.record else None
    if recorder:
        check_can_add(options.record)
    steps: list[Json] = []

    def watch(step: Json) -> None:
        steps.append(setup.mask(step))
        if not options.json:
            _print_step(steps[-1], options.full)

    async def run() -> int:
        async with setup.open(recorder.plugins() if recorder else None) as client:
            if recorder:
                recorder.listen_to_questions(client)
            listed = await client.tools()
            inputs = arguments_from(options.words, await _input_schema(project, client, listed, options))
            marks = notes.for_command(watch, dry_run=options.dry_run, clock=recorder.clock if recorder else None)
            outcome: Json | BridgeError
            try:
                outcome = await client.call(action, inputs, notes=marks)
            except BridgeError as error:
                outcome = error
        report = ""
        if recorder:  # It comes first, as a closed pipe would end the command.
            test = recorder.test(action, inputs, outcome, dry_run=options.dry_run)
            report = await _save(project, options.record, test, recorder.tools(action, listed))
        status = _print_outcome(setup, outcome, steps, as_json=options.json)
        if report:
            sys.stdout.flush()
            print(report, file=sys.stderr)
        return status

    return setup.run_alone(run)


async def _input_schema(project: Project, client: Client, listed: Json, options: argparse.Namespace) -> Json:
    """Return the schema of the action that the command names, which may be one in Python."""
    action = options.subject
    if action in project.actions:
        return Input(project.actions[action].input).schema
    added = listed.keys() - (await client.tools(raw=True)).keys()
    if action not in added:
        raise _no_such_action(action, sorted({*project.actions, *added}))
    if options.dry_run:
        raise SettingsError(f"{action} is written in Python, so --dry-run cannot stop it before a write.")
    return dict(listed[action].get("inputSchema") or {})


def _print_outcome(setup: Setup, outcome: Json | BridgeError, steps: list[Json], *, as_json: bool) -> int:
    """Print an action's answer, and return the exit status."""
    if isinstance(outcome, BridgeError):
        print(f"mcp-footbridge: {printable(setup.mask(str(outcome)))}", file=sys.stderr)
        return 1
    failed = bool(outcome.get("isError"))
    if as_json:
        print(write_json({"steps": steps, "result": outcome}, indent=2, ensure_ascii=True))
    else:
        separator = "\n" if steps else ""
        print(separator + printable(result_text(outcome)), file=sys.stderr if failed else sys.stdout)
    return 1 if failed else 0


async def _save(project: Project, path: Path, test: Json, tools: dict[str, Json]) -> str:
    """Add a test to the file, and return a report. It is replayed, so that one which can never pass is noticed."""

    async def replay(keys: Json) -> list[str]:
        suite = Suite.model_validate({"version": VERSION, "tests": [keys], "tools": tools})
        try:
            return await Replay(project, suite, suite.tests[0]).run()
        except SettingsError as error:
            return [str(error)]

    logging.disable(logging.WARNING)
    may_replay = not project.may_run_python(test["action"], [name for name in tools if not tools[name].get("missing")])
    # A secret that is written in the settings reaches a replay as it is, and not as its mask.
    widened = with_wildcards(test)
    if may_replay and widened != test and await replay(test) and not await replay(widened):
        test = widened
    saved = f"Recorded as test {len(add_test(path, test, tools).tests)} of {path}."
    if not may_replay:
        return f"{saved} It was not replayed, as an action in Python may have effects of its own."
    differences = await replay(test)
    if not differences:
        return saved
    return _report(project.setup, f"{saved}\nBut its replay differs, so edit that test or remove it.", differences)


def _report(setup: Setup, heading: str, differences: list[str]) -> str:
    return printable(setup.mask("\n".join([heading, *(textwrap.indent(each, "    ") for each in differences)])))


def _test(options: argparse.Namespace) -> int:
    suites = {name: read_suite(Path(name)) for name in [options.subject, *options.words]}
    setup = Setup(options)
    if "" not in setup.upstreams and (not setup.upstreams or _uses_main_upstream(list(suites.values()))):
        options.upstream_url = STAND_IN_URL  # The host's entry may be what names the main upstream.
        setup = Setup(options)
    project = _open_project(setup)
    if options.log_level is None:  # A test lists only some tools and makes steps fail, and both are warned of.
        logging.disable(logging.WARNING)

    async def test() -> int:
        reports = []
        for file, suite in suites.items():
            for number, each in enumerate(suite.tests, 1):
                name = each.name or each.action
                differences = await Replay(project, suite, each).run()
                reports.append({"file": file, "number": number, "name": name, "differences": differences})
                place = f"{file}, test {number}" if len(suites) > 1 else number
                if not options.json:
                    heading = f"{'FAILED' if differences else 'ok':<6}  {place}: {name}"
                    print(_report(setup, heading, differences), flush=True)
        failed = sum(1 for report in reports if report["differences"])
        summary = f"\n{len(reports) - failed} passed, {failed} failed."
        print(json.dumps(setup.mask({"tests": reports}), indent=2) if options.json else summary)
        return 1 if failed else 0

    return setup.run_alone(test)


def _uses_main_upstream(suites: list[Suite]) -> bool:
    calls = [exchange for suite in suites for test in suite.tests for exchange in test.calls]
    return any(exchange.tool and not split_name(exchange.tool)[0] for exchange in calls)
