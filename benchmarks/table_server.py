"""A local server for the benchmarks. It starts quickly and has its answer ready, so that the times are the bridge's."""

import json
import sys

ROWS = [
    {"id": number, "title": f"Order {number}", "state": "open", "total": number * 1.25, "owner": {"login": "ann"}}
    for number in range(5000)
]
TOOLS = [
    {
        "name": name,
        "description": f"The {name} tool.",
        "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
        "annotations": {"readOnlyHint": True},
    }
    for name in ["echo", "table", *(f"tool_{number}" for number in range(68))]
]


def text_result(text: str) -> str:
    return json.dumps({"content": [{"type": "text", "text": text}]})


def main() -> None:
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
    results = {
        "initialize": json.dumps({"protocolVersion": "2025-11-25", **about}),
        "tools/list": json.dumps({"tools": TOOLS}),
        "table": text_result(json.dumps(ROWS)),
    }
    for line in sys.stdin:
        request = json.loads(line)
        params = request.get("params", {})
        if params.get("name") == "echo":
            result = text_result(params["arguments"]["text"])
        else:
            result = results.get(params.get("name", request.get("method")), "{}")
        if "id" in request:
            print(f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},"result":{result}}}', flush=True)


if __name__ == "__main__":
    main()
