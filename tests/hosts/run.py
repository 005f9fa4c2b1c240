"""run.py HOST [SCENARIO…]: runs a real MCP host against the bridge and a mock model. Linux, Python 3.11, Node 22.

HOSTS_DIR   the folder that install.sh filled
BRIDGE      optional: the bridge's command; by default the mcp-footbridge beside this Python
OUT_DIR     optional: where each scenario's model.jsonl, wire.jsonl and host.log stay; by default a temporary folder
CATALOGUES  optional: a folder of saved tools/list results, which the scenario `catalogue` then serves too
JOBS        optional: how many scenarios run at once

Each scenario has a network namespace with only loopback, a fresh HOME and a cleared environment.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import moving  # noqa: F401 (It adds a scenario.)
from hosts import HOSTS
from scenarios import SCENARIOS
from session import Session


def inside(host, scenario, folder):
    """Runs one scenario, within its namespace."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This network namespace has more than loopback, so no host is started.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    session = Session(HOSTS[host], Path(folder))
    try:
        SCENARIOS[scenario](session)
    finally:
        session.close()
    return int(session.failed)


def main(host="", *names):
    if host not in HOSTS or set(names) - set(SCENARIOS) or "HOSTS_DIR" not in os.environ:
        sys.exit(f"{__doc__}\nHosts: {', '.join(HOSTS)}\nScenarios: {', '.join(SCENARIOS)}")
    out = Path(os.environ.get("OUT_DIR") or tempfile.mkdtemp()).resolve() / host
    unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]

    def run(name):
        shutil.rmtree(out / name, ignore_errors=True)
        command = [*unshare, sys.executable, __file__, "--inside", host, name, out / name]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(f"{'FAIL' if done.returncode else 'PASS'} {name}\n{done.stdout}", end="", flush=True)
        return not done.returncode

    with ThreadPoolExecutor(int(os.environ.get("JOBS", 1))) as pool:
        results = list(pool.map(run, names or SCENARIOS))
    print(f"{host}: {sum(results)} of {len(results)} scenarios passed; records in {out}")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(inside(*sys.argv[2:]) if sys.argv[1:2] == ["--inside"] else main(*sys.argv[1:]))
