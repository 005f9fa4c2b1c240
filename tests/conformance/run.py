"""Runs the official conformance suite's client scenarios through the bridge, with a host of each era.

Usage: python tests/conformance/run.py [PREFIX]. It needs Node 22 or later, and `conformance` on PATH, from
@modelcontextprotocol/conformance 0.2.0-alpha.12.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The suite's servers would listen on every address.
ENV = {**os.environ, "NODE_OPTIONS": f"-r {HERE.parent / 'servers' / 'loopback.cjs'}"}
UNSUPPORTED = {
    f"auth/{name}"
    for name in ("client-credentials-jwt", "dpop", "dpop-nonce", "enterprise-managed-authorization", "wif-jwt-bearer")
}


def suite(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            ["conformance", *arguments], env=ENV, cwd=folder, capture_output=True, text=True, check=False
        )


def scenarios():
    listed = suite("list").stdout.partition("Client scenarios")[2].partition("\n\n")[0]
    for name, versions in re.findall(r"- (\S+) \[(.*)\]", listed):
        if name.startswith(sys.argv[1] if sys.argv[1:] else "") and name not in UNSUPPORTED:
            yield from ((name, version) for version in versions.split(",") if version != "extension" or "auth/" in name)


failed = passed = 0
for name, version in scenarios():
    # That scenario wants a modern first message, and for a legacy host the bridge tries the handshake first.
    for mode in ("auto",) if name == "request-metadata" else ("legacy", "auto"):
        command = f"{sys.executable} {HERE / 'driver.py'} {mode}"
        dated = () if version == "extension" else ("--spec-version", version)
        done = suite("client", "--command", command, "--scenario", name, *dated)
        summary = re.findall(r"Passed: .*", done.stdout + done.stderr)
        print("FAIL" if done.returncode else "ok  ", name, version, f"host={mode}", *summary[-1:], flush=True)
        if done.returncode:
            print((done.stdout + done.stderr)[-3000:])
        failed, passed = failed + bool(done.returncode), passed + (not done.returncode)
print(f"{passed} passed, {failed} failed")
sys.exit(bool(failed or not passed))
