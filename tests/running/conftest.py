from pathlib import Path

import pytest

from agentcode_usage import Host
from tests.running import toy


@pytest.fixture(autouse=True)
def installed_toy(tmp_path, monkeypatch, home):
    """Put the program on PATH, and the plugin where other processes find it."""
    program = tmp_path / "bin/toy"
    program.parent.mkdir()
    program.write_text(toy.PROGRAM)
    program.chmod(0o755)
    package = tmp_path / "site/toy-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: toy\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[agentcode]\ntoy = toy\n")
    (package.parent / "toy.py").symlink_to(toy.__file__)
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    monkeypatch.setenv("PATH", f"{program.parent}:/usr/bin:/bin")
    monkeypatch.chdir(home)


@pytest.fixture
def host():
    with Host(plugins={"toy": toy}, entry_points=False) as host:
        yield host


@pytest.fixture
def ready(home, wait_until):
    """Wait until the toy has called `ready`, and give the process id that it left."""

    def ready():
        wait_until((home / "ready").exists)
        return int((home / "ready").read_text())

    return ready


@pytest.fixture
def is_running():
    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    return is_running
