"""upstream.py PORT LOG [CATALOGUE]: a Streamable HTTP MCP server with sessions at /mcp, and a REST echo at /api."""

import json
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FILLER = {
    "ascii": "the quick brown fox jumps over the lazy dog",
    "cjk": "敏捷的棕色狐狸跳过了那只懒狗然后跑进了森林",
    "short": "",
    "quotes": '"a":"b\\c","d":"e","f":"g"',
}
SESSIONS = set()


def tool(name, read_only=True, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {
        "name": name,
        "description": f"The {name} tool.",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": read_only},
    }


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def call(name, arguments, headers):
    """`report` gives numbered lines, as text alone or beside structuredContent that mirrors or summarises them."""
    if name == "whoami":
        seen = {"authorization": headers["Authorization"]}
        return {**text(json.dumps(seen)), "structuredContent": seen, "isError": arguments.get("fail", False)}
    if name != "report":
        return text(f"ran {name} {json.dumps(arguments)}")
    lines = "\n".join(f"L{n:05} {FILLER[arguments['filler']]}" for n in range(arguments["lines"]))
    structured = {"mirror": {"content": lines}, "summary": {"lines": arguments["lines"]}}.get(
        arguments.get("structured")
    )
    return text(lines) | ({"structuredContent": structured} if structured else {})


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=None, session=None):
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            "Mcp-Session-Id": session,
        }.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        with open(sys.argv[2], "a") as log:
            print(
                json.dumps({"path": self.path, "authorization": self.headers["Authorization"], "body": message}),
                file=log,
            )
        if self.path.startswith("/api"):
            return self.answer(200, {"path": self.path, "body": message})
        if self.command != "POST":
            return self.answer(405)
        method, params, session = message.get("method"), message.get("params", {}), self.headers["Mcp-Session-Id"]
        reply = {"jsonrpc": "2.0", "id": message.get("id")}
        if method == "initialize":
            session = uuid.uuid4().hex
            SESSIONS.add(session)
            result = {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "mock", "version": "1"},
            }
            result["instructions"] = "UPSTREAM-INSTRUCTIONS"
        elif session not in SESSIONS:
            return self.answer(
                404 if session else 400, {**reply, "error": {"code": -32000, "message": "No valid session ID provided"}}
            )
        elif "id" not in message:
            return self.answer(202)
        elif method == "tools/list":
            result = {"tools": TOOLS}
        elif method == "tools/call":
            result = call(params["name"], params.get("arguments", {}), self.headers)
        elif method == "ping":
            result = {}
        else:
            return self.answer(200, {**reply, "error": {"code": -32601, "message": "Method not found"}})
        self.answer(200, {**reply, "result": result}, session)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


TOOLS = [
    tool("echo", word="string"),
    tool("whoami", fail="boolean"),
    tool("report", lines="integer", filler="string", structured="string"),
    tool("save_note", read_only=False, word="string"),
    *(json.loads(Path(sys.argv[3]).read_text())["tools"] if sys.argv[3:] else []),
]
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
