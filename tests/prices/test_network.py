"""`prices update` behind proxies, all of them on loopback."""

import json
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from agentcode_usage.base.http import DownloadError, download
from tests.prices.test_command import feed, prices


@pytest.fixture
def port():
    """A port of the test's own, on which nothing listens."""
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        yield idle.getsockname()[1]


def update(port, status=1):
    return prices("update", "--url", f"http://127.0.0.1:{port}/", status=status)


@contextmanager
def serving(talk):
    """The port of a server that calls `talk` with the socket of its one client."""
    with socketserver.TCPServer(("127.0.0.1", 0), lambda client, *_: talk(client)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield server.server_address[1]


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_an_update_goes_through_a_socks_proxy(monkeypatch, usd, port, scheme):
    targets = []

    def socks(client):
        client.recv(99)
        client.sendall(b"\x05\x00")
        targets.append(client.recv(99)[4:])
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        client.recv(9999)
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(feed()).encode())

    with serving(socks) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy}")
        update(port, status=0)
    assert targets == [bytes([127, 0, 0, 1]) + port.to_bytes(2)]
    assert usd("acme-large") == 0.3


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ALL_PROXY", "socks4://me:hunter2@127.0.0.1:1080"),
        ("https_proxy", "http://me:hunter2@127.0.0.1:port"),
        ("HTTP_PROXY", "ftp://me:hunter2@127.0.0.1"),
        ("SSL_CERT_FILE", "/no/such/hunter2.pem"),
        ("SSL_CERT_FILE", __file__),
    ],
)
def test_a_wrong_setting_is_named_without_its_value(monkeypatch, port, variable, value):
    monkeypatch.setenv(variable, value)
    said = update(port)
    assert f"{variable} " in said
    assert "correct or unset it" in said
    assert "hunter2" not in said


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_is_not_running_is_named(monkeypatch, port, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{port}")
    assert "the proxy in ALL_PROXY" in update(port)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert "check the connection" in update(port)


def test_a_proxy_that_does_not_speak_socks_is_named(monkeypatch, port):
    with serving(lambda client: client.recv(99) and client.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")) as proxy:
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{proxy}")
        assert "the proxy in all_proxy" in update(port)


def test_a_redirect_is_not_followed_and_its_address_is_given():
    moved = b"HTTP/1.0 301 Moved\r\nLocation: /new\r\n\r\n"
    with serving(lambda client: client.recv(9999) and client.sendall(moved)) as port:
        assert "new address, /new" in update(port)


def test_the_deadline_holds_while_headers_trickle_in():
    def trickle(client):
        with suppress(OSError):
            for byte in b"HTTP/1.0 200 OK\r\nServer: a slow one\r\n\r\n":
                client.sendall(bytes([byte]))
                time.sleep(0.05)

    with serving(trickle) as port:
        began = time.monotonic()
        with pytest.raises(DownloadError, match="took more than"):
            download(f"http://127.0.0.1:{port}/", max_bytes=99, seconds=0.2)
    assert time.monotonic() - began < 1.5
