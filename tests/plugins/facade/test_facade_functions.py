"""The template functions for time and text, and the clock that a command can replace."""

import asyncio
import json
import threading
from datetime import UTC, datetime

import pytest
import regex

from mcp_footbridge import Plugin, hook
from mcp_footbridge_facade import notes
from mcp_footbridge_facade.clock import Clock
from support import refused, said


class StoppedClock(Clock):
    slept = 0

    def now(self):
        return datetime(2026, 3, 1, 12, tzinfo=UTC)

    def monotonic(self):
        return self.slept

    async def sleep(self, seconds):
        self.slept += seconds

    def new_run_id(self):
        return "run-1"


class Replay(Plugin):
    stage = "present"

    @hook
    def on_call(self, call):
        call.notes.update(notes.for_command(lambda report: None, dry_run=False, clock=StoppedClock()))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("[now(), ago(days=1, hours=1), run.id]", ["2026-03-01T12:00:00Z", "2026-02-28T11:00:00Z", "run-1"]),
        ("'since ' ~ ago(minutes=-5)", "since 2026-03-01T12:05:00Z"),
        ("['2026-03-01T13:00:00+02:00', '2026-03-01T11:45:00.5Z'] | select('>', ago(minutes=30)) | list | length", 1),
        ("now() - parse_date('Sun, 01 Mar 2026 11:59:00 GMT')", 60),
        ("[parse_date(0), ' 2026-01-02 ' | parse_date]", ["1970-01-01T00:00:00Z", "2026-01-02T00:00:00Z"]),
        ("parse_date('2.1.2026', '%d.%m.%Y', zone='Asia/Tokyo')", "2026-01-02T00:00:00+09:00"),
        ("now() | format_date('%d %H:%M', zone='Asia/Tokyo')", "01 21:00"),
        ("now() | format_date('%s %%s', zone='Pacific/Chatham')", "1772366400 %s"),
        ("['2026-03-01T14:00:00+02:00', '2026-03-01', 'never', none] | select('==', now()) | list | length", 1),
        (
            "[now() != '2026-03-01T12:00:00Z', now() != 'never', [now(), now()] | unique | list | length]",
            [False, True, 1],
        ),
        ("""('{"a": [1]}' | fromjson).a""", [1]),
        (r"['ab 12' | regex_search('\\d+'), 'ab' | regex_search('c'), 'a1' | regex_search('a(.)')]", ["12", None, "1"]),
        ("'a1 b2' | regex_findall('(?P<key>[a-z])(?P<n>.)')", [{"key": "a", "n": "1"}, {"key": "b", "n": "2"}]),
        (r"'a.b axb' | regex_replace('(' ~ regex_escape('a.b') ~ ')', '<\\1>')", "<a.b> axb"),
        (
            "parse_url('https://u:p@example.org:8/a%20b/c?x=%C3%A9#f').values() | list",
            ["https", "example.org", 8, "/a%20b/c", ["a b", "c"], {"x": "é"}, "f"],
        ),
    ],
)
async def test_functions(facade, expression, value):
    async with facade({"id": "now", "value": "{{ [" + expression + "] }}"}, plugins={"replay": Replay}) as host:
        assert json.loads(await said(host.call("act"))) == [value]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("parse_date('yesterday')", "give parse_date its format"),
        ("fromjson('NaN')", "cannot be worked out"),
        ("regex_search('a', '(')", "malformed"),
        ("parse_url(none)", "text is needed"),
    ],
)
async def test_bad_values(facade, expression, words):
    async with facade({"value": "{{ " + expression + " }}"}) as host:
        assert words in await refused(host.call("act"))


@pytest.mark.parametrize(
    "call", ["regex_search('^(a|a)+$')", "regex_findall('^(a|a)+$')", "regex_replace('(a|a)+$', '')"]
)
async def test_a_slow_regular_expression_holds_up_nothing_and_ends(facade, monkeypatch, call):
    began, may_go_on, options = threading.Event(), threading.Event(), {}

    class HeldPattern:
        """Matches only once the test allows it."""

        def __init__(self, pattern, compile=regex.compile):
            self._compiled = compile(pattern)

        def __getattr__(self, name):
            def match(*arguments, **named):
                options.update(named)
                began.set()
                may_go_on.wait(60)
                return getattr(self._compiled, name)(*arguments, **named)

            return match

    monkeypatch.setattr(regex, "compile", HeldPattern)
    monkeypatch.setattr("mcp_footbridge_facade.templates.text.MATCH_SECONDS", 0.01)
    slow = {"value": "{{ (text ~ '!') | " + call + " }}"}
    async with facade({"id": "text", "value": "a" * 60}, slow, others={"quick": {"output": "here"}}) as host:
        answer = asyncio.ensure_future(refused(host.call("act")))
        await asyncio.to_thread(began.wait, 60)
        assert await said(host.call("quick")) == "here" and not answer.done()
        may_go_on.set()
        assert "took more than 0.01 seconds" in await answer
    assert options["concurrent"]  # Without this, a running match would hold Python's global lock.


async def test_a_replaced_clock_decides_when_a_wait_runs_out(facade, upstream):
    async with facade(
        {"tool": "echo", "until": "false", "every": 600, "timeout": 1500}, plugins={"replay": Replay}
    ) as host:
        assert "stopped waiting after 1500 seconds" in await refused(host.call("act"))
    assert len(upstream.calls) == 4


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("parse_date('1712011200.5')", "2024-04-01T22:40:00.500000Z"),
        ("parse_date('20260301')", "2026-03-01T00:00:00Z"),
        ("parse_date('1712011200123')", "Divide milliseconds"),
        ("parse_date('1 Mar 2026 10:00 CET')", "unknown zone"),
        ("[{'end': none}, {'end': '2999-01-01'}] | selectattr('end', '>', now()) | list", '[{"end": "2999-01-01"}]'),
        ("[(day - '2026-03-01') | int, '2026-03-04' - day > 60, (day - '2026-03-01').days]", "[86400, true, 1]"),
    ],
)
async def test_odd_dates_give_the_right_value_or_an_error(facade, expression, words):
    expression = expression.replace("day ", "parse_date('2026-03-02') ")
    async with facade(output="{{ " + expression + " }}") as host:
        assert words in (await host.call("act"))["content"][0]["text"]
