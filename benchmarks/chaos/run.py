"""Makes one run: starts the servers and the bridge, makes the calls, checks the records and prints the figures."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import psutil

from mcp_footbridge.testing import Host, RpcError, spawn

from . import checks
from .history import read_histories, read_lines
from .host import PATIENCE, PROTOCOLS, BrokenOff, CheckingHost
from .remote_server import RemoteServer
from .service import SERVERS
from .settings import RETRY_BUDGET, environment, tool_name, write_settings
from .workload import Workload


class Run:
    """Holds one bridge's run with a host of one era. Its records are files in `folder`."""

    def __init__(self, era: str, seed: int, calls: int, width: int, folder: Path) -> None:
        self.findings = checks.Findings()
        self._era, self._seed, self._calls, self._width, self._folder = era, seed, calls, width, folder
        self._samples: list[checks.Usage] = []

    async def execute(self) -> bool:
        """Return whether the run reached its end. What it found is in `findings`."""
        print(f"seed {self._seed}, {self._era} host, {self._width} calls in flight", flush=True)
        finished = True
        try:
            await self._run_bridge()
        except* (BrokenOff, RpcError, OSError, ValueError) as errors:
            print(f"The run broke off: {errors.exceptions!r}")
            finished = False
        if finished:
            self._check_records()
            self._print_records()
        for check, examples in self.findings.examples.items():
            for example in examples:
                print(f"FAILED {check}: {example}")
        for title, names in (("promises broken", checks.PROMISES), ("other checks failed", checks.STRICT_CHECKS)):
            print(f"{title}:", ", ".join(f"{name} {self.findings.counts[name]}" for name in names), flush=True)
        return finished

    async def _run_bridge(self) -> None:
        seed, folder = self._seed, self._folder
        servers = {name: RemoteServer(name, seed, folder) for name in SERVERS if name != "loc"}
        async with contextlib.AsyncExitStack() as stack:
            for server in servers.values():
                await stack.enter_async_context(server)
            settings = write_settings(seed, folder, {name: server.origin for name, server in servers.items()})
            log = stack.enter_context((folder / "stderr.log").open("wb"))
            arguments = ("--config", str(settings), "--log-level", "debug")
            bridge = spawn(*arguments, env=environment(seed, folder), cwd=folder, protocol=PROTOCOLS[self._era])
            async with bridge as raw_host:
                host = CheckingHost(raw_host, self.findings, log)
                stack.callback(host.check_output, final=True)  # This runs once the bridge has exited.
                try:
                    await _wait_for_tools(raw_host)
                    async with asyncio.TaskGroup() as group:
                        watcher = group.create_task(host.watch())
                        await self._make_calls(host, psutil.Process(raw_host.process.pid), servers.values())
                        watcher.cancel()
                except Exception:
                    host.check_output()
                    print("The bridge's log ends with:", host.log_tail.decode(errors="replace"), sep="\n")
                    raise
        print(f"tokens issued: {servers['sse'].tokens_issued}; secrets masked: {host.masks}")

    async def _make_calls(self, host: CheckingHost, bridge: psutil.Process, servers: Collection[RemoteServer]) -> None:
        workload = Workload(host, self._seed, self._folder, self.findings)
        numbers = iter(range(self._calls))

        async def worker() -> None:
            for number in numbers:
                if number % max(1, self._calls // 200) == 0:
                    self._samples.append(checks.Usage(bridge.memory_info().rss / 1e6, bridge.num_fds()))
                await workload.make_call(number)

        began = time.monotonic()
        async with asyncio.TaskGroup() as group:
            disruptions = [group.create_task(server.disrupt()) for server in servers]
            await asyncio.wait([group.create_task(worker()) for _ in range(self._width)])
            for disruption in disruptions:
                disruption.cancel()
        seconds = time.monotonic() - began
        print(f"requests: {host.requests} in {seconds:.0f} s, {host.requests / seconds:.0f} a second")
        print(f"outcomes: {_list(workload.outcomes)}\nsucceeded: {_list(workload.successes)}")
        await self._wait_until_idle()
        own_megabytes = psutil.Process().memory_info().rss / 1e6
        print(f"bridge's CPU: {sum(bridge.cpu_times()[:2]):.0f} s; this program's memory: {own_megabytes:.0f} MB")

    async def _wait_until_idle(self) -> None:
        """Let cancelled actions finish their undos. An undo is never silent for longer than its retries may last."""
        audit = self._folder / "audit.jsonl"
        size, changed = 0, time.monotonic()
        async with asyncio.timeout(PATIENCE):
            while time.monotonic() - changed < RETRY_BUDGET + 1:
                await asyncio.sleep(0.1)
                if audit.stat().st_size != size:
                    size, changed = audit.stat().st_size, time.monotonic()

    def _check_records(self) -> None:
        for history in read_histories(self._folder):
            self.findings.extend(checks.check_history(history))
        with (self._folder / "audit.jsonl").open("rb") as audit:
            for line in audit:
                self.findings.extend(checks.check_secrets("the audit log", line))
        if self._calls >= checks.LONG_RUN:
            self.findings.extend(checks.check_flat(self._samples))

    def _print_records(self) -> None:
        faults = Counter(read_lines(self._folder / "faults.jsonl"))
        writes = Counter(write["tool"] for write in read_lines(self._folder / "ledger.jsonl"))
        print(f"faults: {faults.total()} ({_list(faults)})")
        print(f"writes: {writes.total()}, of which {writes['remove']} are undos")
        print(f"audit lines: {sum(1 for _ in read_lines(self._folder / 'audit.jsonl'))}")
        quarters = checks.quarter_medians(self._samples)
        usage = ", ".join(f"{quarter.megabytes:.0f} MB / {quarter.descriptors:.0f}" for quarter in quarters)
        note = "" if self._calls >= checks.LONG_RUN else " (too few calls to judge)"
        print(f"bridge's memory / descriptors in each quarter: {usage}{note}")


async def _wait_for_tools(host: Host) -> None:
    """Make the handshake, and wait until the bridge has reached every server."""
    await host.handshake()
    wanted = {tool_name(server, "put") for server in SERVERS}
    deadline = time.monotonic() + PATIENCE
    while not wanted <= (await host.tools()).keys():
        if time.monotonic() > deadline:
            raise BrokenOff("The bridge never listed the tools of all five servers.")
        await asyncio.sleep(0.2)


def _list(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())
