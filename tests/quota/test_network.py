"""Proxy and certificate variables. Only a mock on loopback ever learns of the made-up host."""

import socket
import threading

import pytest

from agentcode_usage import QuotaProvider, QuotaSource, Reading, Window, hookimpl


class Acme:
    @hookimpl
    def quota(self):
        def read(probe):
            return Reading([Window(probe.get("http://acme.invalid/quota", {})["used"].number)])

        sources = [QuotaSource("API", read)]
        return [QuotaProvider(name="acme", label="Acme", sources=sources, login=str, min_interval=300)]


def read(machine):
    return machine.host(plugins={"acme": Acme()}, entry_points=False).quota.read().providers[0]


def test_a_request_goes_through_a_socks_proxy(machine, monkeypatch):
    def answer(server):
        with server.accept()[0] as client:
            for reply in (b"\x05\x00", b"\x05\x00\x00\x01" + bytes(6), b'HTTP/1.0 200 OK\r\n\r\n{"used": 40}'):
                client.recv(9999)
                client.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=(server,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{server.getsockname()[1]}")
        assert read(machine).remaining_percent == 60


@pytest.mark.parametrize(
    ("variable", "value"), [("ALL_PROXY", "socks4://me:hunter2@127.0.0.1"), ("SSL_CERT_FILE", "/no/hunter2.pem")]
)
def test_a_wrong_variable_is_named_without_its_value_and_a_correction_works_at_once(
    machine, monkeypatch, variable, value
):
    machine.serve({"used": 40})
    monkeypatch.setenv("HTTP_PROXY", machine.url)
    monkeypatch.setenv(variable, value)
    found = read(machine)
    assert (found.kind, variable in found.message, "hunter2" in found.model_dump_json()) == ("network", True, False)

    monkeypatch.delenv(variable)
    assert read(machine).has_room
