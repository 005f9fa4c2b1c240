"""The stdio server from which the first release made the files in this folder."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer", "maximum": 1e3}, "note": {"$text": "ours"}}}
ORDER = {"id": 7, "total": 19.5, "coupon": None, "customer": "Zoë O'Neil", "lines": [{"sku": "x" * 60}] * 3}
TOOLS = [
    {
        "name": "get_order",
        "description": "Get an order.\nIt has its lines, and the customer's name. 注文を取得します。",
        "inputSchema": SCHEMA,
        "annotations": {"readOnlyHint": True},
    },
    {"name": "ship order", "inputSchema": SCHEMA},
]
ANSWERS = {"get_order": json.dumps(ORDER), "ship order": 'Shipped.\nThe label is in "C:\\labels".'}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "shop", "version": "1"},
        "instructions": "Look before you ship.",
    },
    "tools/list": {"tools": TOOLS},
}

for message in map(json.loads, sys.stdin):
    if message["method"] == "tools/call":
        answer = {"result": {"content": [{"type": "text", "text": ANSWERS[message["params"]["name"]]}]}}
    elif message["method"] in RESULTS:
        answer = {"result": RESULTS[message["method"]]}
    else:
        answer = {"error": {"code": -32601, "message": "No such method"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
