"""A mock model API on loopback, in four dialects. It records what a host sends, and answers as it is told."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def flat(value):
    """The text of a tool result, whether it is a string or a list of blocks."""
    if isinstance(value, list):
        return "\n".join(flat(block) for block in value)
    if isinstance(value, dict):
        return value["text"] if "text" in value else json.dumps(value, ensure_ascii=False)
    return value or ""


class Messages:
    """Anthropic Messages."""

    def tools(self, body):
        return {t["name"]: {**t, "schema": t.get("input_schema")} for t in body.get("tools", [])}

    def result(self, body, call_id):
        blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
        return next(flat(b.get("content")) for b in blocks if b.get("tool_use_id") == call_id)

    def events(self, call):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if call:
            block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call and call['id']}", "type": "message", "role": "assistant", "model": "mock"}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    """OpenAI Responses. A tool within a namespace is named NAMESPACE.TOOL here."""

    def tools(self, body):
        found = {}
        for tool in body.get("tools", []) + [t for item in body["input"] for t in item.get("tools", [])]:
            for inner in tool.get("tools", [tool]):
                name = f"{tool['name']}.{inner['name']}" if inner is not tool else tool.get("name", tool["type"])
                found[name] = {**inner, "schema": inner.get("parameters")}
        return found

    def result(self, body, call_id):
        item = next(i for i in body["input"] if i.get("call_id") == call_id and i["type"].endswith("_output"))
        return flat(item.get("output", item.get("tools")))

    def events(self, call):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if call:
            namespace, _, name = call["name"].rpartition(".")
            item = {"call_id": call["id"], "name": name, **({"namespace": namespace} if namespace else {})}
            if name == "tool_search":
                item = {
                    "type": "tool_search_call",
                    "call_id": call["id"],
                    "execution": "client",
                    "arguments": call["arguments"],
                }
            elif isinstance(call["arguments"], str):
                item |= {"type": "custom_tool_call", "input": call["arguments"]}
            else:
                item |= {"type": "function_call", "arguments": json.dumps(call["arguments"])}
        return [
            {"type": "response.created", "response": {"id": "r"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r"}},
        ]


class Chat:
    """OpenAI Chat Completions."""

    def tools(self, body):
        return {
            t["function"]["name"]: {**t["function"], "schema": t["function"].get("parameters")}
            for t in body.get("tools", [])
        }

    def result(self, body, call_id):
        return next(flat(m["content"]) for m in body["messages"] if m.get("tool_call_id") == call_id)

    def events(self, call):
        delta = {"content": "Done."}
        if call:
            function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
            delta = {"tool_calls": [{"index": 0, "id": call["id"], "type": "function", "function": function}]}
        return [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]},
        ]


class Gemini:
    """Gemini's streamGenerateContent."""

    def tools(self, body):
        declared = [f for t in body.get("tools", []) for f in t.get("functionDeclarations", [])]
        return {f["name"]: {**f, "schema": f.get("parametersJsonSchema", f.get("parameters"))} for f in declared}

    def result(self, body, call_id):
        last = [p["functionResponse"] for c in body["contents"] for p in c["parts"] if "functionResponse" in p][-1]
        return flat(list(last["response"].values()))

    def events(self, call):
        part = (
            {"functionCall": {"id": call["id"], "name": call["name"], "args": call["arguments"]}}
            if call
            else {"text": "Done."}
        )
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class Model(ThreadingHTTPServer):
    """Queues each request that offers tools, and answers it with the next of `replies`: a call, or None to end."""

    def __init__(self, dialect, log):
        super().__init__(("127.0.0.1", 0), Handler)
        self.dialect, self.log = dialect, log
        self.requests, self.replies = queue.Queue(), queue.Queue()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with model.log.open("a") as log:
            print(json.dumps({"path": self.path, "body": body}), file=log)
        if not (body.get("stream") or "stream" in self.path):  # Token counts and the like.
            return self.send_error(404)
        call = None
        if model.dialect.tools(body):  # A request without tools, as for a title, is no turn.
            model.requests.put(body)
            call = model.replies.get()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in model.dialect.events(call):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
