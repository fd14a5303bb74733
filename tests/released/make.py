"""Saves the stores that the running build makes, and its own figures for them. README.md has the command."""

import itertools
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from agentcode_usage import Environment, RefusedError
from benchmarks.postgres import PROGRAMS, Postgres
from tests.released import figures
from tests.released.homes import HOME, hook_sessions, open_host, write_fleet_logs, write_logs

# A fleet dates agents by its server's real clock, and their sessions must begin after that.
NOW = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0) + timedelta(days=1)
EARLIER = NOW - timedelta(hours=3)


def main(folder):
    if HOME.exists() and any(HOME.iterdir()):
        sys.exit(f"{HOME} must be empty, because it is filled and deleted; use the command in README.md")
    folder.mkdir()
    numbers = itertools.count(1)
    with patch("secrets.token_urlsafe", lambda _: f"made-up-for-tests-{next(numbers):025}"):
        expected = {"now": NOW.isoformat(), "local": make_local(folder), "fleet": make_fleet(folder / "fleet")}
    (folder / "expected.json").write_text(as_json(expected) + "\n", "utf-8")


def make_local(folder):
    write_logs(HOME, NOW, midway=True)
    with open_host(HOME, NOW, hook_sessions(NOW)) as host:
        host.history.scan()
        midway = figures.history(host)["reports"]
    dump_sqlite(HOME, "ledger", folder / "ledger-midway.sql")
    shutil.rmtree(HOME)

    write_logs(HOME, NOW)
    with open_host(HOME, EARLIER) as host:
        tokens = add_agents(host, expires=timedelta(hours=4))
        add_expired_agent(host, tokens)
    with open_host(HOME, NOW, hook_sessions(NOW)) as host:
        host.history.scan()
        use_agents(host, tokens)
        (folder / "export.jsonl").write_bytes(b"".join(host.history.export()))
        expected = all_figures(host) | {"tokens": tokens, "midway": midway}
        set_switches(host)
    for store in ("ledger", "access", "audit", "settings"):
        dump_sqlite(HOME, store, folder / f"{store}.sql")
    shutil.rmtree(HOME)
    return expected


def make_fleet(folder):
    folder.mkdir()
    *sent, unsent = hook_sessions(NOW)
    with Postgres() as server:
        write_fleet_logs(HOME, NOW, "builder")
        with open_host(HOME, NOW, store=server.address) as host:
            host.history.scan()
        shutil.rmtree(HOME)

        write_fleet_logs(HOME, NOW, "laptop")
        with open_host(HOME, NOW, sent, store=server.address) as host:
            tokens = add_agents(host, expires=timedelta(days=36500))
            host.history.scan()
            use_agents(host, tokens)
            expected = all_figures(host) | {"tokens": tokens, "machines": figures.report(host, "machine")}
            del expected["history"]["regions"]  # these came from the laptop's own ledger, not from the server
            set_switches(host)
        with open_host(HOME, NOW, [unsent]) as host:  # without the server, this session waits in the outbox
            host.history.scan()
            expected["laptop"] = figures.history(host)
        dump_postgres(server, folder / "server.sql")
        for store in ("ledger", "fleet-settings"):
            dump_sqlite(HOME, store, folder / f"{store}.sql")
        with open_host(HOME, NOW, store=server.address) as host:
            host.history.scan()
            expected["machines_after_sending"] = figures.report(host, "machine")
    shutil.rmtree(HOME)
    return expected


def add_agents(host, expires):
    agents = host.access.agents
    first_writer = agents.add("writer", harness="acme", domains=["usage"])
    orphan = agents.add("orphan", harness="acme", parent="writer")
    agents.revoke("writer")
    lead = agents.add("lead", harness="acme", domains=["usage"], max_uses=5, budget_usd="2.50", depth=1)
    agents.link("lead", session="plan")
    as_lead = agents.acting_as(lead.token)
    child = as_lead.add("child", harness="acme", domains=["usage", "spend"], max_uses=2)
    as_lead.link("child", session="build")
    writer = agents.add("writer", harness="acme", domains=["usage"], budget_usd=1, directory=HOME / "docs")
    visitor = agents.add("visitor", harness="claude", domains=["usage", "spend"], expires=expires)
    return {"revoked": first_writer.token} | {new.name: new.token for new in (orphan, lead, child, writer, visitor)}


def add_expired_agent(host, tokens):
    tokens["expired"] = host.access.agents.add("expired", harness="codex", expires=timedelta(hours=1)).token


def use_agents(host, tokens):
    """The lead and its child are each admitted once. The writer has overspent, and is refused."""
    for name in ("lead", "child", "writer"):
        with suppress(RefusedError), host.access.gate.enter(host.access.authenticate(tokens[name]), "turn"):
            pass


def set_switches(host):
    host.plugins.switch("zai", False)
    if hasattr(host.quota, "switch"):
        host.quota.switch("grok", False)
    else:  # the first release did this only from its Settings page, with this call
        host.switches.set("quota.grok", False)
    host.access.domains.set_default("usage", "codex", True)
    host.access.domains.set_choice("spend", "reviewer", True)


def all_figures(host):
    kinds = (figures.history, figures.sessions_with_gaps, figures.agents, figures.spending, figures.trail)
    return {kind.__name__: kind(host) for kind in kinds}


def dump_sqlite(home, store, target):
    with closing(sqlite3.connect(Environment(home, {}).data_folder / f"{store}.db")) as db:
        names = ("page_size", "user_version", "journal_mode")
        pragmas = [f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        target.write_text("\n".join([*pragmas, *db.iterdump(), ""]), "utf-8")


def dump_postgres(server, target):
    command = [PROGRAMS / "pg_dump", "--rows-per-insert=1000", "--no-owner", server.address]
    lines = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout.splitlines()
    # Only psql knows the commands that begin with a backslash.
    target.write_text("".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\"))), "utf-8")


def as_json(value, indent=""):
    """JSON with one line for each row of figures."""
    if not isinstance(value, dict):
        return json.dumps(value)
    inner = indent + " "
    rows = (f"{inner}{json.dumps(key)}: {as_json(each, inner)}" for key, each in sorted(value.items()))
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


if __name__ == "__main__":
    main(Path(sys.argv[1]))
