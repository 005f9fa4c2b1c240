"""One run of a host between the mock model and the bridge. A scenario plays the model, turn by turn."""

import contextlib
import json
import os
import queue
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from hosts import write
from model import Model

HERE = Path(__file__).resolve().parent
PORT = 8931  # Each scenario has a network namespace of its own.
BRIDGE = shlex.split(os.environ.get("BRIDGE", "")) or [str(Path(sys.executable).with_name("mcp-footbridge"))]
SECRET = "made-up-9f2c01ab77d3e5"


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class Session:
    def __init__(self, host, folder):
        self.host, self.folder, self.project = host, folder, folder / "project"
        for name in ("home", "project", "tmp"):
            (folder / name).mkdir(parents=True)
        self.model = Model(host.dialect, folder / "model.jsonl")
        self.process = self.upstream = self.request = None
        self.turns, self.failed = 0, False
        path = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"
        self.env = {"HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp"), "PATH": path, "LANG": "C.UTF-8"}
        self.programs = Path(os.environ["HOSTS_DIR"]).resolve() / "node_modules/.bin"
        # The user's shell finds the local server. The host does not, as if it were started from the desktop.
        self.shell_env = self.env | {"PATH": f"{self.programs}:{path}"}

    def note(self, words):
        print(f"    {words}", flush=True)

    def check(self, holds, words):
        self.failed |= not holds
        self.note(f"{'ok ' if holds else 'BAD'} {words}")

    def start_upstream(self, *catalogue):
        command = [sys.executable, HERE / "upstream.py", str(PORT), self.folder / "upstream.jsonl", *catalogue]
        self.upstream = subprocess.Popen(command, env=self.env)
        while self.upstream.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", PORT)):
                return
            time.sleep(0.05)

    def kill_upstream(self):
        self.upstream.kill()
        self.upstream.wait()

    def run_bridge(self, settings, *arguments):
        """Runs one of the bridge's commands as the user would, and gives its output."""
        write(self.project / "crm.toml", settings)
        command = [*BRIDGE, *arguments, "--config", "crm.toml"]
        return subprocess.check_output(command, cwd=self.project, env=self.shell_env)

    def start(self, settings, *flags, tap=True, secret=SECRET):
        """Starts the host from the entry that `host` prints with `flags`. `tap` puts tap.py in front of the bridge."""
        entry = json.loads(self.run_bridge(settings, "host", self.host.entry_of, "--json", *flags))["entry"]
        if tap:
            program = re.search(r'command"?(?::| =) \[?\s*"(.*?)"', entry)[1]
            words = [sys.executable, str(HERE / "tap.py"), str(self.folder / "wire.jsonl"), program]
            script = self.folder / "tapped"
            write(script, f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            script.chmod(0o755)
            entry = entry.replace(program, str(script), 1)
        arguments, variables = self.host.prepare(self.folder / "home", self.project, entry, self.model.url)
        self.launch(arguments, variables | ({"CRM_TOKEN": secret} if secret else {}))

    def launch(self, arguments, variables):
        """Starts the host with the files that it has."""
        with (self.folder / "host.log").open("w") as log:
            self.process = subprocess.Popen(
                [self.programs / self.host.program, *arguments],
                env=self.env | variables,
                cwd=self.project,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def receive(self):
        """Waits for the host's next request to the model."""
        deadline = time.time() + 180
        while self.process.poll() is None and time.time() < deadline:
            with contextlib.suppress(queue.Empty):
                self.request, self.received = self.model.requests.get(timeout=0.2), time.time()
                self.tools = self.host.dialect.tools(self.request)
                return
        raise AssertionError(f"the host sent no request (status {self.process.poll()}): see host.log")

    def turn(self, name, arguments):
        """Calls a tool by the host's name for it, and gives the result as the model sees it."""
        if not self.request:
            self.receive()
        self.turns += 1
        self.model.replies.put({"id": f"call_{self.turns}", "name": name, "arguments": arguments})
        self.receive()
        return self.host.dialect.result(self.request, f"call_{self.turns}")

    def call(self, tool, **arguments):
        """Calls a tool by the bridge's name for it."""
        return self.host.call(self, self.host.name(tool), arguments)

    def wait_for(self, tool="echo", seconds=30):
        """Looks for a tool, as a patient model would. Gives the catalogue, with or without it."""
        deadline = time.time() + seconds
        while True:
            tools = self.host.catalogue(self)
            if self.host.name(tool) in tools or time.time() >= deadline:
                return tools
            time.sleep(3)

    def finish(self):
        self.model.replies.put(None)
        return self.process.wait(60)

    def wire(self):
        return records(self.folder / "wire.jsonl")

    def upstream_requests(self):
        return records(self.folder / "upstream.jsonl")

    def upstream_calls(self):
        return [request for request in self.upstream_requests() if request["body"].get("method") == "tools/call"]

    def processes(self):
        """The live processes that this session started, by id. They alone have its namespace and its HOME."""
        found, mark = {}, f"HOME={self.env['HOME']}".encode()
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                ours = os.readlink(entry / "ns/net") == os.readlink("/proc/self/ns/net")
                if ours and mark in (entry / "environ").read_bytes().split(b"\0"):
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
        return found

    def close(self):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
