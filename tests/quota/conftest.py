import json
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentcode_usage import Host

TOKEN = "made-up-secret"
LOGINS = {
    "claude": (".claude/.credentials.json", lambda token: {"claudeAiOauth": {"accessToken": token}}),
    "codex": (".codex/auth.json", lambda token: {"tokens": {"access_token": token, "account_id": "a1"}}),
    "grok": (".grok/auth.json", lambda token: {"https://auth.x.ai::client": {"key": token}}),
    "zai": (".local/share/opencode/auth.json", lambda token: {"zai-coding-plan": {"type": "api", "key": token}}),
}


class Machine:
    """A home with a clock, and one server on loopback that stands in for every provider."""

    token = TOKEN

    def __init__(self, home, configure):
        self.home, self.now, self.requests = home, datetime(2027, 1, 2, 12, tzinfo=UTC), []
        self.variables = {"PATH": str(home.parent / "bin")}
        self.replies, self.posted = {}, []
        self.serve({})
        machine = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                machine.requests.append((self.path, self.headers))
                token = self.headers.get("Authorization", "").removeprefix("Bearer ")
                body, status, headers = (
                    machine.replies.get(token) or machine.replies.get(self.path) or machine.replies[None]
                )
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            def do_POST(self):
                machine.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.do_GET()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.005,), daemon=True).start()
        self.config = "".join(f'[quota.{name}]\ndirect = true\nbase_url = "{self.url}"\n' for name in LOGINS)
        self._write_config = configure
        configure(self.config)

    def configure(self, more):
        self.config += more
        self._write_config(self.config)

    def serve(self, body, status=200, headers=None, *, token=None, path=None):
        """The reply to that token or path, or else to any other request."""
        self.replies[token or path] = body if isinstance(body, str) else json.dumps(body), status, headers or {}

    def write(self, path, *documents):
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(json.dumps(document) + "\n" for document in documents))
        return file

    def log_in(self, *providers, token=TOKEN):
        for provider in providers:
            path, content = LOGINS[provider]
            self.write(path, content(token))

    def install(self, name, code):
        if sys.platform == "win32":
            pytest.skip("the stand-in programs are scripts")
        program = self.home.parent / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!{sys.executable} -S\nimport json, os, sys, time\n{code}\n")
        program.chmod(0o755)

    def answer(self, name, line):
        """Install a program that answers with one JSON line."""
        self.install(name, f"input(); print({json.dumps(line)!r})")

    def host(self, **options):
        return Host(home=self.home, env=self.variables, clock=lambda: self.now, **options)

    def read(self, provider, after=0, **options):
        """By a new host each time, as by another process."""
        self.now += timedelta(seconds=after)
        return self.host().quota.read(provider, **options).providers[0]


@pytest.fixture
def machine(home, configure):
    machine = Machine(home, configure)
    yield machine
    machine.server.shutdown()
    machine.server.server_close()
