"""The ledger reads only what is new, and keeps what the logs no longer hold."""

import asyncio
import os
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from msgspec import Struct

from agentcode_usage import Files, Host, JsonLines, LogParser, Session, StoreError
from tests.history.logs import NOON, Log, compact, host_with, plugin, request
from tests.history.test_damaged_logs import zstd


def output():
    return Host().report().totals.output


def bytes_read():
    progress = [0]
    Host().history.scan(lambda done, total: progress.append(done))
    return progress[-1]


def ledger_file():
    return Host().environment.data_folder / "ledger.db"


def test_a_repeat_reads_only_new_bytes(log):
    log.write(log.answers(1, 2))
    assert bytes_read() == log.path.stat().st_size
    assert bytes_read() == 0
    log.append(log.answer(3))
    assert bytes_read() == len(log.answer(3))
    assert output() == 60


def test_a_scan_that_waited_for_the_lock_does_not_read_again_what_another_read(claude):
    def meanwhile():
        claude.append(claude.answer(3))
        Host().report()

    claude.write(claude.answer(1))
    Host().report()
    claude.append(claude.answer(2))
    progress = []
    Host(plugins={"zzz": plugin(meanwhile)}).history.scan(lambda done, total: progress.append(done))
    assert progress == []


def test_history_survives_a_deleted_log(log):
    log.write(log.answers(1, 2))
    before = Host().sessions()
    log.path.unlink()
    assert Host().sessions() == before != []


def test_a_moved_log_counts_once_and_is_not_read_again(log):
    log.write(log.answers(*range(1, 20)))
    before = output()
    (log.path.parent / "old").mkdir()
    log.path.rename(log.path.parent / "old" / log.path.name)
    assert bytes_read() <= 1
    assert output() == before


def test_a_rollout_that_is_compressed_and_then_resumed_counts_once(home):
    log = Log(home, "codex")
    log.write(log.answers(1, 2))
    assert output() == 30
    packed = log.path.with_suffix(".jsonl.zst")
    packed.write_bytes(zstd.compress(log.path.read_bytes() + log.answer(3)))
    log.path.unlink()
    assert output() == 60
    packed.unlink()
    log.write(log.answers(1, 2, 3, 4))
    assert output() == 100


@pytest.mark.parametrize(("kept", "total"), [((3,), 60), ((1, 4, 3), 100), ((4, 5, 6, 7), 280), ((), 60)])
def test_a_rewritten_log_loses_and_doubles_nothing(log, kept, total):
    log.write(log.answers(1, 2, 3))
    before = log.path.stat()
    assert output() == 60
    log.write(log.answers(*kept))
    os.utime(log.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert output() == total


def test_the_ledger_is_private_versioned_and_holds_no_transcript(claude):
    claude.write(claude.answer(1, "the secret recipe"))
    with Host() as host:
        host.report()
        folder = host.environment.data_folder
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert b"secret" not in ledger_file().read_bytes()
    with closing(sqlite3.connect(ledger_file())) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_ledger_from_a_later_version_is_refused_and_left_alone(claude):
    claude.write(claude.answer(1))
    with Host() as host:
        host.report()
    with closing(sqlite3.connect(ledger_file())) as db:
        db.execute("PRAGMA user_version = 99")
    before = ledger_file().read_bytes()
    with pytest.raises(StoreError, match=r"version 99.*upgrade"):
        Host().report()
    assert ledger_file().read_bytes() == before


@pytest.mark.parametrize(
    "ruin", [lambda db: b"garbage" * 999, lambda db: db[:5000], lambda db: db[:4096] + b"x" * len(db)]
)
def test_a_damaged_ledger_is_named_and_left_alone(claude, run, ruin):
    claude.write(claude.answer(1))
    run("report")
    ledger_file().write_bytes(damaged := ruin(ledger_file().read_bytes()))
    claude.append(claude.answer(2))
    assert "ledger.db is damaged" in run("report", status=1).stderr
    assert ledger_file().read_bytes() == damaged


def test_a_home_that_cannot_be_written_still_gets_its_report(home, claude):
    claude.write(claude.answers(1, 2))
    for name in (".local", ".cache"):
        (home / name).write_text("a file stops root too")
    report = Host().report()
    assert (report.totals.output, report.totals.partial) == (30, False)
    assert "counted, but not kept" in report.notes[0]


def test_stores_in_a_folder_that_cannot_be_written_are_still_read(claude, mocker):
    def connect(path, **options):
        return (
            real(f"file:{folder}/missing/x?mode=ro", uri=True)
            if str(path).startswith(folder)
            else real(path, **options)
        )

    claude.write(claude.answer(1))
    with Host() as host:
        host.plugins.switch("codex", False)
        host.report()
    claude.write(claude.answer(2))
    real, folder = sqlite3.connect, str(host.environment.data_folder)
    mocker.patch("sqlite3.connect", connect)  # a mode would not stop root
    assert "codex" not in Host().plugins.implementing("usage")
    assert Host().report().totals.output == 30


def test_a_damaged_row_is_named_and_a_damaged_bookmark_is_read_again(claude):
    claude.write(claude.answer(1))
    Host().report()
    claude.append(claude.answer(2))
    with closing(sqlite3.connect(ledger_file(), isolation_level=None)) as db:
        db.execute("UPDATE bookmarks SET body = x'c1'")
        assert output() == 30
        db.execute("UPDATE profiles SET body = 'x'")
    with pytest.raises(StoreError, match="is damaged"):
        output()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_is_a_clear_error_and_the_next_run_is_exact(claude, run, monkeypatch):
    # Coverage's own file would meet the limit too, and add its traceback to the message.
    for name in ("COVERAGE_PROCESS_CONFIG", "COVERAGE_PROCESS_START"):
        monkeypatch.delenv(name, raising=False)
    claude.write(claude.answer(1))
    run("report")
    claude.append(claude.answers(*range(2, 3001)))
    script = (
        "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000));"
        "from agentcode_usage.cli import main; main()"
    )
    full = subprocess.run([sys.executable, "-c", script, "report"], capture_output=True, text=True)
    assert (full.returncode, full.stdout, full.stderr.count("\n")) == (1, "", 1)
    assert "ledger.db" in full.stderr
    assert Host().report().totals.requests == 3000


class Tick(Struct):
    n: int


def ticks(home, version, to_requests):
    class Parser(LogParser):
        def parse(self, lines):
            yield Session(lines.path.stem, [made for line in lines.decode(Tick) for made in to_requests(line.n)])

    source = JsonLines(places=[home / "ticks"], parser=Parser, version=version)
    return Host(plugins={"acme": plugin(lambda: source)}, entry_points=False)


def write_ticks(home, name, *numbers):
    (home / "ticks").mkdir(exist_ok=True)
    (home / "ticks" / name).write_bytes(b"".join(compact({"n": n}) for n in numbers))


def test_a_fix_corrects_the_rows_whose_logs_still_exist_and_keeps_the_rest(home):
    def faulty(n):
        return [request(f"{n}", output=100 * n), request(f"{n} again", output=1000)]

    def outputs(host):
        return {session.id: sorted(r.output for r in session.requests) for session in host.sessions()}

    for name, numbers in {"kept": (1,), "deleted": (2,), "shortened": (3, 4)}.items():
        write_ticks(home, name, *numbers)
    ticks(home, 1, faulty).report()
    (home / "ticks/deleted").unlink()
    write_ticks(home, "shortened", 4)
    ticks(home, 1, faulty).report()
    fixed = ticks(home, 2, lambda n: [request(f"{n}", output=n)])
    assert outputs(fixed) == {"kept": [1], "deleted": [200, 1000], "shortened": [4, 300, 1000]}
    assert fixed.report().totals.output == 2505


def test_a_fix_does_not_let_a_copy_replace_an_original_whose_log_is_gone(home):
    write_ticks(home, "original", 900)
    write_ticks(home, "placeholder copy", 1)
    ticks(home, 1, lambda n: [request(output=n)]).report()
    (home / "ticks/original").unlink()
    assert [
        (s.id, s.totals.output) for s in ticks(home, 2, lambda n: [request(output=n)]).sessions() if s.requests
    ] == [("original", 900)]


def test_a_fix_keeps_a_request_that_only_another_file_now_gives(home):
    write_ticks(home, "read first", 1, 1, 1)
    write_ticks(home, "read last", 2)
    ticks(home, 1, lambda n: [request(output=n)]).report()
    assert ticks(home, 2, lambda n: [request(output=1)] if n == 1 else []).report().totals.output == 1


def test_a_fix_keeps_the_sessions_that_a_store_has_dropped(home):
    def host(version, tokens):
        def parse(path):
            return [Session(name, [request(f"{name} {version}", output=tokens)]) for name in path.read_text().split()]

        source = Files(places=[home / "store"], parse=parse, version=version)
        return Host(plugins={"acme": plugin(lambda: source)}, entry_points=False)

    (home / "store").write_text("old new")
    host(1, 100).report()
    (home / "store").write_text("new")
    assert {row.session: row.output for row in host(2, 7).report("session").rows} == {"old": 100, "new": 7}


def test_a_log_that_is_rewritten_while_it_is_read_loses_nothing(home):
    def rewrite_once(n):
        if n == 0 and not rewritten:
            rewritten.append(True)
            write_ticks(home, "log", *range(500_000, 520_000), *range(20_000, 200_000))
        return [request(f"{n}")] if n % 1000 == 0 else []

    rewritten = []
    write_ticks(home, "log", *range(200_000))
    host = ticks(home, 1, rewrite_once)
    assert "rewritten while it was being read" in str(host.report().gaps[0])
    report = host.report()
    assert (report.totals.requests, report.gaps) == (220, [])


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_records_with_one_key_the_greater_wins_whole_then_the_earlier(order):
    later = NOON.replace(day=20)
    sessions = [
        Session("a", [request("x", input=9, output=5), request("y", later), request("z")], started_at=NOON),
        Session("b", [request("x", later, "other", input=1, output=6), request("y")], started_at=later),
        Session("c", [request("z")], started_at=NOON.replace(day=1)),
    ]
    for session in sessions[::order]:
        host = host_with(session)
        host.report()
    kept = {(r.session, r.model, r.input, r.at) for session in host.sessions() for r in session.requests}
    assert kept == {
        ("b", "other", 1, later),
        ("b", "claude-sonnet-4-5", 1000, NOON),
        ("c", "claude-sonnet-4-5", 1000, NOON),
    }
    assert {row.session: row.output for row in host.report("session").rows} == {"b": 106, "c": 100}


def test_a_copy_counts_only_while_no_original_has_its_counts():
    def sessions(*logged):
        return {row.session: row.output for row in host_with(*logged).report("session").rows}

    assert sessions(Session("fork", [request("copy", is_copy=True)])) == {"fork": 100}
    assert sessions(Session("source", [request("original")])) == {"source": 100}
    assert sessions(Session("source", [request("original", output=150)])) == {"fork": 100, "source": 150}
    other = Host(plugins={"other": plugin(lambda: Session("s", [request()]))}, entry_points=False)
    assert other.report().totals.output == 350


def test_a_sum_grows_and_is_no_request():
    for tokens in (100, 300, 200):
        totals = host_with(Session("s", [request(output=tokens, is_sum=True)])).report().totals
    assert (totals.requests, totals.output) == (0, 300)


def test_cancelling_the_async_twin_stops_its_scan(home):
    entered, resume, seen = threading.Event(), threading.Event(), []

    def slow(n):
        seen.append(n)
        entered.set()
        resume.wait()
        return [request(f"{n}")]

    async def cancel_midway():
        task = asyncio.create_task(host.areport())
        await asyncio.to_thread(entered.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        resume.set()

    write_ticks(home, "log", *range(200_000))
    host = ticks(home, 1, slow)
    asyncio.run(cancel_midway())
    assert 0 < len(seen) < 200_000
