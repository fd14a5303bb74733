import os
import subprocess
import sys
from pathlib import Path

from live.install import MODULES

COMMAND = Path(sys.executable).with_name("agentcode-usage")


class Program:
    """Runs in the test's home and project, with only the test's variables and its own."""

    harness: str
    command: tuple
    ready: bytes
    """What its interactive screen shows once it takes a prompt."""
    new_session, quit = "/new", "/quit"

    def __init__(self, model, project):
        self.model = model
        self.project = project
        self.options = []
        self.prefix = []
        self.status = 0
        self.variables = {"PATH": f"{MODULES / '.bin'}:/usr/bin:/bin"}
        self.prepare()

    def prepare(self):
        """Point it at the mock, and switch off telemetry and updates."""
        raise NotImplementedError

    @property
    def environment(self):
        return os.environ | self.variables

    @property
    def home(self):
        return Path(self.environment["HOME"])

    def interactive(self):
        """The command that opens its interactive screen, with no question asked first."""
        return self.command

    def under_run(self, *options, status=0):
        """Start it through `run` from now on, and expect that exit status."""
        self.prefix, self.status = [COMMAND, "run", *options, "--"], status
        return self

    def launch(self, *arguments, input=""):
        done = self.done = subprocess.run(
            [*self.prefix, *self.command, *arguments],
            cwd=self.project,
            env=self.environment,
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert done.returncode == self.status, done.stdout + done.stderr
        return done.stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path
