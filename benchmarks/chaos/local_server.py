"""Serves the faulty service over stdio. The bridge starts it with the seed and the run's folder as arguments."""

import json
import os
import random
import sys
import threading
from pathlib import Path

from .service import LOCAL_FAULTS, SLOW_SECONDS, STALL_SECONDS, Json, Service, list_tools, tool_result

_GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {"listChanged": True}},
    "serverInfo": {"name": "faulty", "version": "1"},
}
_stdout_lock = threading.Lock()


def _send(message: Json) -> None:
    with _stdout_lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _crash(credential: str) -> None:
    print("dying with", credential, file=sys.stderr, flush=True)
    os._exit(1)


def _call(service: Service, request: Json) -> None:
    tool, arguments = request["params"]["name"], request["params"].get("arguments") or {}
    credential = os.environ["SERVICE_KEY"]
    fault = service.pick_fault(tool, arguments.get("key", ""))
    if fault == "drop before":
        _crash(credential)
    reply = {"id": request["id"], "result": tool_result(*service.run(tool, arguments, credential))}
    if fault == "drop after":
        _crash(credential)
    if fault:
        timer = threading.Timer(random.uniform(0, SLOW_SECONDS) if fault == "slow" else STALL_SECONDS, _send, [reply])
        timer.daemon = True
        timer.start()
    else:
        _send(reply)
    if random.random() < 0.005:
        _send({"method": "notifications/tools/list_changed"})


def main(seed: str, folder: str) -> None:
    # Without the process id in the seed, a retry would crash each new process in the same way.
    service = Service("loc", f"{seed} {os.getpid()}", Path(folder), LOCAL_FAULTS)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" not in request or "method" not in request:
            continue
        if request["method"] == "tools/call":
            _call(service, request)
            continue
        results = {"initialize": _GREETING, "tools/list": {"tools": list_tools()}, "ping": {}}
        if request["method"] in results:
            _send({"id": request["id"], "result": results[request["method"]]})
        else:
            _send({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}})
