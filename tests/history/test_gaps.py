"""Every gap says what it touches and what to do, and its remedy clears it."""

import json
import re
import shlex
from datetime import timedelta

import pytest
from msgspec import Struct

from agentcode_usage import Host, InputError, JsonLines, LogParser, Session
from tests.history.ledgers import exported, import_into, store_host
from tests.history.logs import NOON, host_with, plugin, request


def torn(log):
    return log.answer(9)[:150] + b"\n"


def accept_all(host):
    gaps = host.history.gaps()
    assert gaps
    for gap in gaps:
        assert host.history.accept_gap(gap.id) == gap


def test_the_command_lists_a_gap_and_the_command_in_its_remedy_clears_it(claude, invoke):
    claude.write(claude.answer(1), torn(claude), claude.answer(2))
    (gap,) = json.loads(invoke("gaps", "--json").stdout)
    assert (gap["harness"], gap["path"], gap["sessions"], gap["requests"]) == ("claude", str(claude.path), ["s1"], 1)
    shown = invoke("gaps").stdout
    assert all(part in shown for part in (gap["id"], "from 2026-12-15 12:00 until 2026-12-15 13:00", gap["remedy"]))
    _, *command = shlex.split(re.search("`(.*)`", gap["remedy"])[1])
    assert "owner's" in invoke(*command, status=2, env={"AGENTCODE_TOKEN": "acu_x"}).stderr
    assert invoke(*command).stdout.startswith(f"Accepted {gap['id']}: claude: ")
    assert (Host().report().totals.partial, Host().history.gaps()) == (False, [])
    assert Host().history.accept_gap(gap["id"].upper()) is None
    with pytest.raises(InputError, match="no gap '12345678'"):
        Host().history.accept_gap("12345678")


def test_an_acceptance_covers_a_growing_and_moving_log_until_new_damage(log):
    log.write(log.answer(1), torn(log), log.answer(2))
    (first,) = Host().history.gaps()
    log.append(log.answer(3))
    assert Host().history.gaps()[0].id == first.id
    accept_all(Host())
    (log.path.parent / "old").mkdir()
    log.path = log.path.rename(log.path.parent / "old" / log.path.name)
    log.append(log.answer(4))
    assert Host().history.gaps() == []
    log.append(torn(log), log.answer(5))
    (second,) = Host().history.gaps()
    assert (second.id != first.id, second.requests) == (True, 1)


def test_an_accepted_block_does_not_make_a_later_torn_line_any_number_of_requests(claude):
    block = bytes(4096) + b"\n"
    claude.write(claude.answer(1), torn(claude), block, claude.answer(2))
    for damage, requests in [(torn(claude), 1), (2 * torn(claude), 2), (block, None)]:
        accept_all(Host())
        claude.append(damage, claude.answer(3))
        assert [gap.requests for gap in Host().history.gaps()] == [requests]


def test_other_damage_in_a_repaired_log_is_a_new_gap(claude):
    claude.write(torn(claude), claude.answer(1))
    accept_all(Host())
    claude.write(claude.answers(1, 2), torn(claude), claude.answer(3))
    assert len(Host().history.gaps()) == 1


class Tick(Struct):
    n: int


def test_an_acceptance_survives_a_new_version_that_words_the_fault_differently(home):
    def host(version):
        class Parser(LogParser):
            def parse(self, lines):
                ticks = [tick.n for tick in lines.decode(Tick)]
                gaps = [f"version {version} dislikes {n}" for n in ticks if n < 0]
                yield Session("s", [request(f"{n}") for n in ticks], gaps=gaps)

        source = JsonLines(places=[home / "log"], parser=Parser, version=version)
        return Host(plugins={"acme": plugin(lambda: source)}, entry_points=False)

    (home / "log").write_text('{"n":1}\ntorn\n{"n":-1}\n')
    accept_all(host(1))
    assert host(2).history.gaps() == []
    with (home / "log").open("a") as file:
        file.write('{"n":-2}\n')
    assert len(host(2).history.gaps()) == 1


@pytest.mark.parametrize("more", [Session("a", gaps=["a row is bad"]), Session("b", gaps=["a row is bad"])])
def test_one_more_bad_row_in_a_database_is_a_new_gap_even_with_the_same_words(home, more):
    first = Session("a", [request()], gaps=["a row is bad"])
    accept_all(store_host(home, 1, first))
    (home / "store").write_text("a database with more rows")
    assert store_host(home, 1, first, Session("c", [request("new")])).history.gaps() == []
    (home / "store").write_text("a database with yet more rows")
    assert len(store_host(home, 1, first, more).history.gaps()) == 1


def test_a_gap_whose_file_is_gone_says_so_and_can_be_accepted(claude):
    claude.write(claude.answer(1), torn(claude))
    (before,) = Host().history.gaps()
    claude.path.unlink()
    (after,) = Host().history.gaps()
    assert (after.id, after.remedy[:17]) == (before.id, "The file is gone.")
    accept_all(Host())
    assert Host().report().totals.partial is False


def test_an_acceptance_survives_an_import_and_travels_with_a_backup(claude, tmp_path):
    claude.write(claude.answer(1), torn(claude), claude.answer(2))
    earlier, there = exported(Host()), Host(home=tmp_path / "there")
    import_into(there, earlier)
    assert "came with an import" in there.history.gaps()[0].remedy
    accept_all(there)
    import_into(there, earlier)
    assert there.history.gaps() == []
    restored = Host(data_folder=tmp_path / "restored")
    import_into(restored, exported(there))
    assert restored.history.gaps() == [] != Host().history.gaps()


def test_an_older_backup_does_not_clear_the_gap_of_a_deleted_log(claude):
    claude.write(claude.answer(1))
    earlier = exported(Host())
    claude.append(torn(claude))
    Host().history.scan()
    claude.path.unlink()
    gaps = Host().history.gaps()
    import_into(Host(), earlier)
    assert Host().history.gaps() == gaps != []


def test_a_gap_ends_with_its_session_and_not_with_its_files_time(claude):
    claude.write(claude.answer(1), torn(claude), claude.answer(2))
    (gap,) = Host().history.gaps()
    assert (gap.since, gap.until) == (NOON, NOON + timedelta(hours=1, seconds=2))
    assert Host().report(since="2026-12-16").gaps == []


def test_a_block_of_damage_at_the_end_may_hide_anything_up_to_the_files_time(claude):
    claude.write(claude.answer(1), b"\0" * 8192 + b"\n")
    (gap,) = Host().history.gaps()
    assert (gap.requests, gap.until.timestamp()) == (None, pytest.approx(claude.path.stat().st_mtime, abs=1))


def test_a_missing_path_is_cleared_by_making_it_or_by_accepting_it(home, configure):
    configure('[locations]\ncodex = ["~/one", "~/two"]')
    one, two = Host().history.gaps()
    assert (one.path, one.sessions, one.since, one.until, one.requests) == (str(home / "one"), (), None, None, None)
    (home / "one").mkdir()
    assert Host().history.gaps() == [two]
    accept_all(Host())
    assert Host().report().gaps == []


def test_a_failing_plugin_is_cleared_by_switching_it_off():
    host = Host(plugins={"acme": plugin(lambda: 1 / 0)}, entry_points=False)
    (gap,) = host.history.gaps()
    assert "`agentcode-usage plugins --disable acme`" in gap.remedy
    host.plugins.switch("acme", False)
    assert host.history.gaps() == []


def test_an_accepted_file_that_cannot_be_read_is_a_gap_again_when_it_changes(home):
    accept_all(store_host(home, 1, "no session"))
    assert store_host(home, 2, "no session").history.gaps() == []
    (home / "store").write_text("a database with more rows")
    assert len(store_host(home, 2, "no session").history.gaps()) == 1


def test_the_gap_of_a_hooks_session_can_be_accepted():
    accept_all(host_with(Session("s", gaps=["one"])))
    assert host_with(Session("s", gaps=["one"])).history.gaps() == []
    assert host_with(Session("s", gaps=["one", "two"])).history.gaps()[0].sessions == ("s",)


def test_an_accepted_file_that_no_source_reads_is_a_gap_again_when_it_grows(claude):
    claude.path = claude.path.with_suffix(".ndjson")
    claude.write(claude.answer(1))
    assert "[locations]" in Host().history.gaps()[0].remedy
    accept_all(Host())
    assert Host().history.gaps() == []
    claude.append(claude.answer(2))
    assert len(Host().history.gaps()) == 1
