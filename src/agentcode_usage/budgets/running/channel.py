"""The socket on which `run` hears from its worker. It lies in a folder that only the user can enter."""

import json
import queue
import socket
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from agentcode_usage.base.threads import start_thread


class Message(Struct):
    """What `client.py` sends."""

    kind: Literal["ask", "serve", "stand-in"]
    sessions: list[str] = []
    holds: bool = False
    command: list[str] = []
    variables: dict[str, str] = {}


class Question(Struct):
    message: Message
    connection: socket.socket

    def answer(self, **fields: object) -> None:
        with self.connection, suppress(OSError):  # the harness has given up on its hook
            self.connection.sendall(json.dumps(fields).encode() + b"\n")


class Channel:
    def __init__(self, address: Path) -> None:
        self._address = str(address)
        self._questions: queue.SimpleQueue[Question | None] = queue.SimpleQueue()
        self._is_open = True
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._address)
        self._listener.listen()
        start_thread(self._accept)

    def next(self, seconds: float) -> Question | None:
        try:
            return self._questions.get(timeout=seconds)
        except queue.Empty:
            return None

    def wake(self) -> None:
        self._questions.put(None)

    def close(self) -> None:
        self._is_open = False
        with socket.socket(socket.AF_UNIX) as last, suppress(OSError):
            last.connect(self._address)  # closing a socket does not end a wait in `accept`
        while not self._questions.empty():
            if question := self._questions.get():
                question.connection.close()

    def _accept(self) -> None:
        with self._listener:
            while self._is_open:
                self._receive(self._listener.accept()[0])

    def _receive(self, connection: socket.socket) -> None:
        try:
            connection.settimeout(5)
            with connection.makefile("rb") as lines:
                # Unlike msgspec, json reads the surrogates that stand for a variable's or an argument's odd bytes.
                self._questions.put(Question(msgspec.convert(json.loads(lines.readline()), Message), connection))
        except (OSError, ValueError):
            connection.close()
