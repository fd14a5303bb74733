import threading

import pytest

from live.install import PYTHON
from live.model import Model


@pytest.fixture
def model():
    with Model() as model:
        threading.Thread(target=model.serve_forever, args=[0.01], daemon=True).start()
        yield model
        model.shutdown()


@pytest.fixture
def folders(tmp_path):
    """Variables that move the home, or only its XDG folders, to a place of that name."""

    def folders(name, *, with_home=False):
        (tmp_path / name).mkdir()
        moved = {f"XDG_{kind}_HOME": str(tmp_path / name / kind.lower()) for kind in ("CONFIG", "DATA", "CACHE")}
        return moved | ({"HOME": str(tmp_path / name)} if with_home else {})

    return folders


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "shop"
    folder.mkdir()
    return folder


@pytest.fixture
def program(request, model, project):
    if not PYTHON.exists():
        pytest.exit("The programs are not installed: run `python -m live.install`.")
    return request.param(model, project)


@pytest.fixture
def measured(record_property):
    """Report a figure at the end of the run."""
    return lambda line: record_property("measured", line)


def pytest_terminal_summary(terminalreporter):
    for outcome in ("passed", "failed"):
        for report in terminalreporter.getreports(outcome):
            for name, line in report.user_properties:
                if name == "measured":
                    terminalreporter.write_line(line)
