"""A local server that keeps state in its memory. Its first argument says when it asks for the host's roots."""

import json
import os
import sys
import threading
import time

MODE = sys.argv[1]
READS = ("pid", "roots", "asked")
TOOLS = [{"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": True}} for name in (*READS, "task")]
TOOLS += [{"name": name, "inputSchema": {}} for name in ("write", "crash")]
CAPABILITIES = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}, "tasks": {}}
roots, writes, blocked_lists = [], [], []
questions, has_answer = 0, False


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def ask():
    global questions
    questions += 1
    send(id="roots", method="roots/list")


def blocks_list():
    return not has_answer if MODE == "asks once" else MODE == "blocks its list" and questions < 2 and not writes


def call(name):
    if name == "crash":
        os._exit(3)
    if name == "task":
        return {"task": {"taskId": "1", "status": "working"}}
    if name == "write":
        writes.append(name)
    value = {"pid": os.getpid(), "roots": roots, "write": len(writes), "asked": questions}[name]
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


time.sleep(float(os.environ.get("DELAY", 0)))
for message in map(json.loads, sys.stdin):
    method, params = message.get("method"), message.get("params", {})
    if method is None:
        roots = [root["uri"] for root in message.get("result", {}).get("roots", [])]
        has_answer = True
        while blocked_lists:
            send(id=blocked_lists.pop(), result={"tools": TOOLS})
    elif method == "notifications/initialized" and MODE != "never":
        threading.Timer({"later": 0.1, "too late": 0.7}.get(MODE, 0), ask).start()
        if MODE == "gives up":
            time.sleep(0.1)
            send(method="notifications/cancelled", params={"requestId": "roots"})
    elif method == "notifications/roots/list_changed" and MODE != "asks once":
        ask()
    elif method == "tools/list" and blocks_list():
        blocked_lists.append(message["id"])
    elif "id" in message and method == "server/discover":
        send(id=message["id"], error={"code": -32601, "message": "No"})
    elif "id" in message:
        results = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES},
            "tools/list": {"tools": TOOLS},
            "prompts/list": {"prompts": [{"name": "greet"}]},
        }
        send(id=message["id"], result=call(params["name"]) if method == "tools/call" else results.get(method, {}))
