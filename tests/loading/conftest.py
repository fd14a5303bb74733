import sys

import pytest


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a plugin's source as a package of its own, for this process and for the command."""
    site = tmp_path / "site"
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))

    def install(package, source, entry_points=None):
        info = site / f"{package}-1.2.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(entry_points or f"[agentcode]\nacme = {package}\n")
        (site / f"{package}.py").write_text(source)
        monkeypatch.delitem(sys.modules, package, raising=False)
        sys.path_importer_cache.pop(str(site), None)

    yield install
    for module in site.glob("*.py"):
        sys.modules.pop(module.stem, None)
