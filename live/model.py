"""A model on loopback that speaks the APIs of Anthropic, OpenAI and Google, and remembers what it served."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "Done. <summary>Done.</summary>"  # also passes for a summary; Qwen Code refuses a tag at the start


@dataclass
class Call:
    tool: str
    arguments: dict = field(default_factory=dict)
    namespace: str | None = None


class Model(ThreadingHTTPServer):
    """Answers each request with the next step of its `plan`: a `Call`, or None for plain text.

    A request that holds one of the prompts in `plans` follows that plan instead, so programs can run side by side.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.plan = deque()
        self.plans = {}
        self.subagents_plan = deque()
        self.requests = []
        self.served = []
        self.on_request = lambda: None
        self.reports_cache_writes = True
        self._lock = threading.Lock()

    def serve(self, request, follows_plan):
        """Every request has counts of its own, so that none can stand in for another."""
        with self._lock:
            self.on_request()
            self.requests.append(request)
            number = len(self.requests)
            counts = {"input": 1000 + number, "output": 100 + 3 * number}
            counts |= {"cache_read": 5000 + 7 * number, "cache_write": 300 + 11 * number}
            if "contents" in request or not self.reports_cache_writes:  # Google's API reports none
                counts["cache_write"] = 0
            self.served.append({"model": request["model"], **counts})
            plan = self.plans.get(self._prompt_of(request), self.plan) if follows_plan else self.subagents_plan
            return number, counts, plan.popleft() if plan else None

    def served_for(self, prompt):
        pairs = zip(self.requests, self.served, strict=True)
        return [served for request, served in pairs if self._prompt_of(request) == prompt]

    def _prompt_of(self, request):
        text = json.dumps(request)
        return next((prompt for prompt in self.plans if prompt in text), None)

    def last_tool_result(self):
        """The text of the latest one that the model was shown."""
        request = self.requests[-1]
        if "contents" in request:
            parts = [part for each in request["contents"] for part in each["parts"] if "functionResponse" in part]
            return "\n".join(map(str, parts[-1]["functionResponse"]["response"].values()))
        items = request.get("input") or [block for each in request["messages"] for block in _blocks(each["content"])]
        result = [item for item in items if item.get("type") in ("tool_result", "function_call_output")][-1]
        return "\n".join(block.get("text", "") for block in _blocks(result.get("output") or result["content"]))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)  # OpenCode asks here for packages, and would retry a server error for a minute

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events_of = {"/v1/messages": _message_events, "/v1/responses": _response_events}.get(self.path.split("?")[0])
        if self.path.endswith(":streamGenerateContent?alt=sse"):
            events_of, request["model"] = _content_events, self.path.rpartition("/")[2].partition(":")[0]
        is_title = "codex_output_schema" in json.dumps(request.get("text"))  # Codex keeps no record of these
        if events_of is None or is_title:
            self.send_error(404)
            return
        # Codex's subagents run beside their parent, and would take its steps.
        number, counts, call = self.server.serve(request, follows_plan="x-openai-subagent" not in self.headers)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("request-id", f"req_{number:024}")
        self.end_headers()
        with suppress(ConnectionError):  # the program has been stopped
            for kind, fields in events_of(request, number, counts, call):
                head, data = (f"event: {kind}\n", {"type": kind, **fields}) if kind else ("", fields)
                self.wfile.write(f"{head}data: {json.dumps(data)}\n\n".encode())

    def log_message(self, *_):
        pass


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _message_events(request, number, counts, call):
    usage = {
        "input_tokens": counts["input"],
        "output_tokens": counts["output"],
        "cache_read_input_tokens": counts["cache_read"],
        "cache_creation_input_tokens": counts["cache_write"],
    }
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
    message = {"id": f"msg_01{number:022}", "type": "message", "role": "assistant", "model": request["model"]}
    yield "message_start", {"message": message | {"content": [], "usage": usage | {"output_tokens": 1}}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
    yield "message_stop", {}


def _response_events(request, number, counts, call):
    prompt = counts["input"] + counts["cache_read"] + counts["cache_write"]
    usage = {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": counts["cache_read"], "cache_write_tokens": counts["cache_write"]},
        "output_tokens": counts["output"],
        "output_tokens_details": {"reasoning_tokens": 20},
        "total_tokens": prompt + counts["output"],
    }
    if call:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": call.tool, "namespace": call.namespace}
        item["arguments"] = json.dumps(call.arguments)
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    yield "response.created", {"response": {"id": f"resp_{number}"}}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": f"resp_{number}", "usage": usage}}


def _content_events(_request, number, counts, call):
    prompt = counts["input"] + counts["cache_read"]
    usage = {
        "promptTokenCount": prompt,
        "cachedContentTokenCount": counts["cache_read"],
        "candidatesTokenCount": counts["output"],
        "totalTokenCount": prompt + counts["output"],
    }
    part = {"functionCall": {"name": call.tool, "args": call.arguments}} if call else {"text": ANSWER}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield None, {"responseId": f"response_{number}", "candidates": [candidate], "usageMetadata": usage}
