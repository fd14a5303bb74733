import os
import subprocess
from pathlib import Path

from live.install import MODULES


class Program:
    """Runs in the test's home and project, with only the test's variables and its own."""

    harness: str
    command: tuple

    def __init__(self, model, project):
        self.model = model
        self.project = project
        self.options = []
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

    def launch(self, *arguments, input=""):
        done = subprocess.run(
            [*self.command, *arguments],
            cwd=self.project,
            env=self.environment,
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path
