"""A stdio server with the bad habits of real ones. It notes each call in calls.jsonl, in its working folder."""

import json
import os
import signal
import subprocess
import sys
import time


def linger():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(60)
    sys.exit()


if "--helper" in sys.argv:
    linger()

print("Installed 12 packages in 40ms", flush=True)
command = [sys.executable, __file__, "--helper"]
helpers = [subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=alone) for alone in (False, True)]

for line in sys.stdin.buffer:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if method == "server/discover" and "--fragile" in sys.argv:
        os._exit(3)
    if method == "tools/call":
        pids = [os.getpid(), *(helper.pid for helper in helpers)]
        with open("calls.jsonl", "a", encoding="utf-8") as calls:
            print(json.dumps({"name": params["name"], "pids": pids, "env": dict(os.environ)}), file=calls)
        print("signing in with", os.environ.get("SERVICE_KEY"), file=sys.stderr, flush=True)
        if params["name"] == "crash":
            os._exit(1)
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "unruly"},
        },
        "tools/list": {"tools": [{"name": name, "inputSchema": {}} for name in ("repeat", "crash")]},
        "tools/call": {"content": [{"type": "text", "text": "x" * params.get("arguments", {}).get("times", 1)}]},
    }
    if method in results:  # it takes no notice of any other
        print(json.dumps({"id": message["id"], "level": "info"}))
        print("" if method == "tools/call" else "Working... ", end="")
        print(json.dumps({"result": results[method], "jsonrpc": "2.0", "id": message["id"]}), flush=True)

linger()  # nor of the end of its input
