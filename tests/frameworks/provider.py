"""Anthropic's Messages and OpenAI's Chat Completions on loopback. It answers, breaks off or stalls as planned."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {
    "input_tokens": 1000,
    "output_tokens": 200,
    "cache_read_input_tokens": 5000,
    "cache_creation_input_tokens": 300,
    "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 100},
}


class Provider(ThreadingHTTPServer):
    """Each step of `plan` is a dict for one request, which may have these keys.

    `tool` is a name and its arguments, `status` an HTTP error, and `usage` replaces the counts. With `stall` or `drop`,
    a stream stops after its first text and any other answer before it begins. A stall lasts until `resume` is set.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.plan = deque()
        self.requests = []
        self.stalled = threading.Event()
        self.resume = threading.Event()

    def handle_error(self, *_):
        """A client that cancels has closed its end."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        step = self.server.plan.popleft() if self.server.plan else {}
        if self.path.endswith("/chat/completions"):
            self.chat(request, step)
        else:
            self.message(request, step)

    def chat(self, request, step):
        answer = {"id": "chatcmpl-1", "created": 1, "model": request["model"], "object": "chat.completion"}
        usage = {"prompt_tokens": 6000, "completion_tokens": 200, "total_tokens": 6200}
        usage |= {
            "prompt_tokens_details": {"cached_tokens": 5000},
            "completion_tokens_details": {"reasoning_tokens": 50},
        }
        choice, text = {"index": 0, "finish_reason": "stop"}, {"role": "assistant", "content": "Done."}
        if not request.get("stream"):
            whole = answer | {"choices": [choice | {"message": text}], "usage": usage}
            self.begin(200, "application/json", json.dumps(whole))
            return
        self.begin(200, "text/event-stream")
        self.event("chunk", **answer, choices=[{"index": 0, "delta": text}])
        if self.goes_on(step):
            self.event("chunk", **answer, choices=[choice | {"delta": {}}])
            self.event("chunk", **answer, choices=[], usage=usage)

    def message(self, request, step):
        block = {"type": "text", "text": "Done."}
        if tool := step.get("tool"):
            block = {"type": "tool_use", "id": f"toolu_{len(self.server.requests)}", "name": tool[0], "input": tool[1]}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
        message |= {"content": [block], "stop_reason": "tool_use" if tool else "end_turn"}
        message["usage"] = step.get("usage", USAGE)
        if status := step.get("status"):
            self.begin(status, "application/json", '{"type":"error","error":{"type":"api_error","message":"No."}}')
        elif request.get("stream"):
            self.stream(message, step)
        elif self.goes_on(step):
            self.begin(200, "application/json", json.dumps(message))

    def stream(self, message, step):
        [block], usage = message["content"], message["usage"]
        self.begin(200, "text/event-stream")
        start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": min(1, usage["output_tokens"])}}
        self.event("message_start", message=message | start)
        self.event("content_block_start", index=0, content_block=block)
        if not self.goes_on(step):
            self.event("error", error={"type": "overloaded_error", "message": "Overloaded"})
            return
        self.event("content_block_stop", index=0)
        self.event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=usage)
        self.event("message_stop")

    def goes_on(self, step):
        if step.get("stall"):
            self.server.stalled.set()
            self.server.resume.wait(60)
        return not step.get("drop")

    def begin(self, status, content_type, body=""):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, *_):
        pass
