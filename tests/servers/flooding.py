"""A local server that asks, floods and stops reading on request."""

import json
import os
import sys
import time
from pathlib import Path


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def flood(count, progress_file=None):
    for number in range(count):
        send(method="notifications/message", params={"level": "info", "data": f"{number} {'x' * 100_000}"})
        if progress_file:
            Path(progress_file).write_text("x" * (number + 1))


for line in sys.stdin:
    message = json.loads(line)
    name, arguments = message.get("params", {}).get("name"), message.get("params", {}).get("arguments", {})
    if message.get("method") == "initialize":
        flood(int(sys.argv[1]) if sys.argv[1:] else 0)
        send(id=message["id"], result={"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
    elif message.get("method") == "tools/list":
        send(id=message["id"], result={"tools": []})
    elif name == "ask":
        send(id="q", method="elicitation/create", params={"message": "?", "requestedSchema": {"type": "object"}})
    elif name == "deaf":
        time.sleep(60)
    elif name == "last_words":
        send(method="notifications/message", params={"level": "info", "data": [arguments["text"]] * 20_000})
        send(id=message["id"], result={"content": []})
        os._exit(0)
    elif name == "flood":
        flood(**arguments)
        send(id=message["id"], result={"content": []})
