import json

import pytest

from tests.history.logs import FORMATS, Log
from tests.history.recordings import unpack


@pytest.fixture
def recording(home, monkeypatch, configure):
    """Make the test's home that of a scenario such as `claude/fork`, and return what its mock served."""

    def recording(name):
        truth = unpack(name, home)
        for variable, value in truth.get("env", {}).items():
            monkeypatch.setenv(variable, value.replace("$HOME", "~").replace("~", str(home)))
        if "storages" in truth:
            configure(f"[locations]\npi = {json.dumps(truth['storages'])}\n")
        return truth

    return recording


@pytest.fixture(params=FORMATS)
def log(request, home):
    """A log of each JSON Lines harness in turn."""
    return Log(home, request.param)


@pytest.fixture
def claude(home):
    return Log(home, "claude")
