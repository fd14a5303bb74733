"""Debian's Firefox, driven over Marionette. Playwright can drive only its own build."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

_PREFERENCES = {
    "marionette.port": 0,
    # Whatever is not on loopback goes to a proxy that is not there.
    "network.proxy.type": 1,
    "network.proxy.socks": "127.0.0.1",
    "network.proxy.socks_port": 9,
    "network.proxy.socks5_remote_dns": True,
    "network.proxy.failover_direct": False,
    "network.dns.disabled": True,
    # These only save time, by starting fewer processes.
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "extensions.webextensions.remote": False,
    "network.process.enabled": False,
    "browser.newtab.preload": False,
    "browser.tabs.remote.separatePrivilegedContentProcess": False,
}
_PATIENCE_SECONDS = 60


def eventually(find):
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < give_up
        time.sleep(0.05)
    return found


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # its greeting
        self.send("NewSession", pageLoadStrategy="normal")

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"const $ = (css) => document.querySelector(css); return {expression}")

    def act(self, command, css, **parameters):
        [id] = self.send("FindElement", using="css selector", value=css).values()
        self.send(command, id=id, **parameters)

    def wait_for_text(self, css, text):
        eventually(lambda: text in (self.evaluate(f"$({css!r})?.textContent") or ""))

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def launched(program, profile, variables):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command, port_file = [program, "--headless", "--marionette", "--profile", profile], profile / "MarionetteActivePort"
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = eventually(lambda: port_file.exists() and port_file.read_text())
            with (
                socket.create_connection(("127.0.0.1", int(port)), _PATIENCE_SECONDS) as link,
                link.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.kill()
