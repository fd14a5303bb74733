"""What the tests of the ledger share."""

import io
import json

from agentcode_usage import Files, Host
from tests.history.logs import plugin


def exported(host, **options):
    host.history.scan()
    return b"".join(host.history.export(**options))


def lines_of(export, kind):
    return [line for line in map(json.loads, export.splitlines()) if line["type"] == kind]


def import_into(host, export):
    return host.history.import_(io.BytesIO(export))


def stored_bytes(host):
    """All that the data folder holds, with free pages and write-ahead logs."""
    return b"".join(path.read_bytes() for path in host.environment.data_folder.glob("*.db*"))


def store_plugin(path, version, *sessions):
    """The plugin `acme`, which reads these sessions from a file that is read whole."""
    if not path.exists():
        path.write_text("a database")
    source = Files(places=[path], parse=lambda _: sessions, version=version)
    return {"acme": plugin(lambda: source)}


def store_host(home, version, *sessions):
    return Host(home=home, plugins=store_plugin(home / "store", version, *sessions), entry_points=False)
