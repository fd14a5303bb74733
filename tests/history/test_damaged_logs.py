"""Odd input gives the clean result, and damaged input a gap that names the file."""

import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given, strategies as st

from agentcode_usage import Host
from agentcode_usage.demo.histories import ClaudeSession, CodexSession, LegacyCodexSession, PiSession, Plan
from tests.history.logs import THREAD, Log, claude_prompt, codex_line, compact

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BOM = b"\xef\xbb\xbf"


def rewritten(content, **options):
    return b"".join(json.dumps(json.loads(line), **options).encode() + b"\n" for line in content.splitlines())


ODDITIES = {
    "no final newline": lambda log: (log.head + log.answers(1, 2, 3)).rstrip(),
    "CRLF": lambda log: (log.head + log.answers(1, 2, 3)).replace(b"\n", b"\r\n"),
    "blank lines": lambda log: (log.head + log.answers(1, 2, 3)).replace(b"\n", b"\n\n  \n"),
    "BOM at the start": lambda log: BOM + log.head + log.answers(1, 2, 3),
    "BOM before an answer": lambda log: log.head + log.answer(1) + BOM + log.answers(2, 3),
    "line separator in text": lambda log: log.head + log.answer(1, "a\u2028b") + log.answers(2, 3),
    "invalid UTF-8": lambda log: log.head + log.answers(1, 2, 3).replace(b"Done.", b"D\xffne"),
    "half an emoji": lambda log: log.head + log.answers(1, 2, 3).replace(b"Done.", rb"\ud83d"),
    "NaN": lambda log: log.head + log.answers(1, 2, 3).replace(b'"Done."', b'"Done.","n":NaN'),
    "null id in the content": lambda log: log.head + log.answers(1, 2, 3).replace(b'"Done."', b'"","x":{"id":null}'),
    "spaces": lambda log: rewritten(log.head + log.answers(1, 2, 3)),
    "sorted keys": lambda log: rewritten(log.head + log.answers(1, 2, 3), sort_keys=True, separators=(",", ":")),
    "counts as floats": lambda log: log.head + log.answers(1, 2, 3).replace(b":100,", b":100.0,"),
    "a line of an unknown type": lambda log: log.head + compact({"type": "new", "message": 1}) + log.answers(1, 2, 3),
    "two lines without a newline between": lambda log: log.head + log.answer(1).rstrip() + log.answers(2, 3),
    "a 20 MB answer": lambda log: log.head + log.answer(1) + log.answer(2, "x" * 20_000_000) + log.answer(3),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_odd_log_gives_the_clean_result(log, oddity):
    log.path.write_bytes(ODDITIES[oddity](log))
    report = Host().report(["model", "project"])
    assert (report.totals.requests, report.totals.output, report.gaps, report.totals.partial) == (3, 60, [], False)
    assert [row.project for row in report.rows if row.model] == ["/srv/shop"]


def test_a_last_line_cut_short_is_a_write_in_progress(log):
    last = log.answer(3)
    log.write(log.answers(1, 2))
    for cut in range(0, len(last) - 8, 7):
        log.append(last[cut : cut + 7])
        report = Host().report()
        assert (report.totals.requests, report.gaps) == (2, [])
    log.append(last[cut + 7 :])
    assert Host().report().totals.output == 60


DAMAGE = {
    "torn early": lambda line: line[:12] + b"\n",
    "torn late": lambda line: line[:-30] + b"\n",
    "garbage": lambda line: b"\x00\x00\xff garbage\n",
    "not an object": lambda line: b"[1, 2]\n",
    "a negative count": lambda line: line.replace(b":100,", b":-100,"),
    "a huge count": lambda line: line.replace(b":100,", b":" + b"9" * 30 + b","),
    "a count that is a word": lambda line: line.replace(b":100,", b':"many",'),
    "counts under other names": lambda line: line.replace(b'"input', b'"prompt').replace(b'"output', b'"reply'),
    "deep nesting": lambda line: line.replace(b'"Done."', b"[" * 1_000_000 + b"]" * 1_000_000),
    "usage under another type": lambda line: re.sub(
        rb'"type":"(assistant|token_count|message)"', b'"type":"new"', line
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_line_is_a_gap_on_every_report_until_it_is_mended(log, damage):
    log.write(log.answer(1), DAMAGE[damage](log.answer(2)), log.answer(3))
    number = log.head.count(b"\n") + 2
    for output, appended in ((40, b""), (40, b""), (80, log.answer(4))):
        log.append(appended)
        report = Host().report()
        (gap,) = map(str, report.gaps)
        assert gap.startswith(f"{log.harness}: {log.path}: line {number} is ")
        assert report.totals.output == output
        assert report.totals.partial
        assert report.rows[0].partial
    log.write(log.answers(1, 2, 3, 4, 5))
    report = Host().report()
    assert (report.totals.output, report.gaps, report.totals.partial) == (150, [], False)


@pytest.mark.parametrize("before", [lambda line: line[:60], lambda line: line[:-2], lambda line: b"\0" * 99])
def test_a_whole_line_that_was_written_on_to_a_torn_one_counts(log, before):
    log.write(log.answer(1), before(log.answer(2)) + log.answer(3))
    report = Host().report()
    assert (report.totals.output, len(report.gaps)) == (40, 1)


def test_a_splice_is_noticed_in_the_lines_that_are_not_decoded(home, claude):
    claude.write(claude.answer(1)[:40] + claude_prompt())
    codex = Log(home, "codex")
    switch = codex_line(1, "turn_context", turn_id=THREAD, model="gpt-5.4")
    codex.write(codex_line(1, "response_item", text="torn")[:-5] + switch, codex.answer(1))
    report = Host().report("model")
    assert ([row.model for row in report.rows], len(report.gaps)) == (["gpt-5.4"], 2)


@pytest.mark.parametrize("id", [b'"other":', b'"id":null,"other":'])
def test_a_codex_header_without_an_id_is_a_gap_and_the_files_name_stands_in(home, id):
    codex = Log(home, "codex")
    codex.path.write_bytes(codex.head.replace(b'"id":', id) + codex.answer(1))
    report = Host().report("session")
    assert ([(row.session, row.output) for row in report.rows], len(report.gaps)) == ([(THREAD, 10)], 1)


def test_a_codex_header_after_another_line_still_tells_that_a_forks_first_request_is_a_copy(home):
    codex = Log(home, "codex")
    header = codex_line(0, "session_meta", id=THREAD, cwd="/srv/shop", forked_from_id="origin")
    turn = codex_line(0, "turn_context", turn_id=THREAD, model="gpt-5.5")
    for part in (codex_line(0, "event_msg", type="warning"), header + codex.answer(1) + turn + codex.answer(2)):
        codex.append(part)
        report = Host().report("project")
    assert ([(row.project, row.output) for row in report.rows], report.gaps) == ([("/srv/shop", 20)], [])


@pytest.mark.parametrize("writer", [ClaudeSession, CodexSession, LegacyCodexSession, PiSession])
def test_a_block_that_a_crash_zeroed_is_a_gap_wherever_it_lies(tmp_path, writer):
    session = writer(tmp_path, Plan(tool_output=4000), seed=1, start=1_790_000_000_000)
    session.append(8)
    whole, silent = session.path.read_bytes(), []
    for start in range(0, len(whole) - 4096, 4096):
        session.path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        with Host(home=tmp_path) as host:
            if not host.report().gaps:
                silent.append(start)
    assert (len(whole) > 5 * 4096, silent) == (True, [])


@pytest.mark.parametrize(
    "filler", [b"\xff" * 64, b"\xaa\x91" * 32, b"x" * 64, b""], ids=["ff", "binary", "text", "cut"]
)
@pytest.mark.parametrize("writer", [ClaudeSession, CodexSession, LegacyCodexSession])
def test_damage_from_one_tools_output_to_the_next_is_a_gap_of_unknown_size(home, writer, filler):
    """Both ends lie at the same place in a string, so what is left is valid JSON."""
    session = writer(home, Plan(tool_output=2000), seed=1, start=1_790_000_000_000)
    session.append(8)
    whole = session.path.read_bytes()
    start, end = [found.end() for found in re.finditer(rb'"tool_result","content":"|"output":"', whole)][1:3]
    session.path.write_bytes(whole[:start] + filler * ((end - start) // 64) + whole[end:])
    (gap,) = Host().report().gaps
    assert gap.requests is None or gap.requests >= whole.count(b"\n", start, end)


@pytest.mark.parametrize(
    ("damage", "hidden"),
    [
        (lambda line: line[:-30] + b"\n", 1),
        (lambda line: line[:60], 1),
        (lambda line: line[:12] + b"\n" + line[:40] + b"\n", 2),
        (lambda line: line[:60] + bytes(512) + line[-30:], None),
        (lambda line: line[:-30] + b"\n" + line[-30:], None),
    ],
    ids=["torn", "torn and written on to", "two torn", "a block", "a block with a newline"],
)
def test_a_torn_line_hides_one_request_and_a_block_any_number(log, damage, hidden):
    log.write(log.answer(1), damage(log.answer(2)), log.answer(3))
    assert [gap.requests for gap in Host().report().gaps] == [hidden]


def test_a_binary_block_at_the_end_is_not_taken_for_a_write_in_progress(claude):
    claude.write(claude.answer(1), claude_prompt("Fix")[:68] + b"\xff" * 1024)
    assert len(Host().report().gaps) == 1


def test_a_gateways_first_guess_at_the_prompt_is_not_a_request_of_its_own(claude):
    guess = claude.answer(1, stop=None, input_tokens=20_000, output_tokens=0)
    final = claude.answer(2, input_tokens=1500, cache_read_input_tokens=18_500).replace(b'"p"', b'"u1"')
    for line in (guess, final, claude.answer(3).replace(b'"p"', b'"u2"')):
        claude.append(re.sub(rb"msg_\d+", b"chatcmpl-1", line))
        totals = Host().report().totals
    assert (totals.requests, totals.input, totals.output, totals.partial) == (2, 1600, 50, False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_an_80_mb_line_that_needs_repair_is_read_under_a_512_mb_cap(claude):
    claude.write(claude.answer(1, "🙂 half " + "x" * 80_000_000).replace(b"half", rb"\ud83d"), claude.answer(2))
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20));"
        "from agentcode_usage import Host; r = Host().report(); print(r.totals.output, r.to_dict()['gaps'])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "30 []\n"


def test_a_file_that_failed_midway_stays_a_gap_once_it_is_deleted(home):
    log = Log(home, "codex")
    packed = log.path.with_suffix(".jsonl.zst")
    packed.write_bytes(zstd.compress(log.head + log.answer(1) + log.answer(2, os.urandom(1 << 20).hex()) * 2)[:-99])
    assert "ended before" in str(Host().report().gaps[0])
    packed.unlink()
    assert "ended before" in str(Host().report().gaps[0])


def test_a_stray_file_is_no_gap_once_it_is_no_longer_looked_at(home, configure):
    (home / "notes.jsonl").write_text("not a log\n")
    configure('[locations]\nclaude = ["~/notes.jsonl"]')
    assert Host().report().gaps
    configure("")
    assert not Host().report().gaps


def test_a_gap_touches_only_its_own_session_harness_and_time(home, claude):
    claude.write(claude.answer(1), b"torn\n")
    (claude.path.parent / "s2.jsonl").write_bytes(claude.answer(2, session="s2"))
    codex = Log(home, "codex")
    codex.write(codex.answer(1))
    host = Host()
    assert [row.session for row in host.report("session").rows if row.partial] == ["s1"]
    assert [row.harness for row in host.report("harness").rows if row.partial] == ["claude"]
    assert [session.id for session in host.sessions() if session.gaps] == ["s1"]
    assert not host.report(harness="codex").gaps
    assert not host.report(session="s2").gaps
    assert not host.report(since="2100-01-01").gaps
    assert not host.report(until="2026-12-14").gaps


def test_a_gap_in_a_session_outlives_its_file_but_a_stray_files_does_not(claude):
    claude.write(claude.answer(1), b"torn\n")
    stray = claude.path.with_name("stray.jsonl")
    stray.write_bytes(b"not a log\n")
    assert len(Host().report().gaps) == 2
    claude.path.unlink()
    stray.unlink()
    (gap,) = map(str, Host().report().gaps)
    assert str(claude.path) in gap


@pytest.mark.parametrize(
    "recode", [lambda text: text.decode().encode("utf-16"), lambda text: text.replace(b"\n", b"\r")]
)
def test_a_log_in_a_form_that_no_harness_writes_is_a_gap(log, recode):
    log.path.write_bytes(recode(log.head + log.answers(1, 2)))
    (gap,) = map(str, Host().report().gaps)
    assert str(log.path) in gap


def test_an_unreadable_file_is_a_gap_until_it_can_be_read(log, mocker):
    log.write(log.answers(1, 2))
    real = open

    def refuse(path, *args, **kwargs):
        if str(path) == str(log.path):
            raise PermissionError(13, "Permission denied")
        return real(path, *args, **kwargs)

    mocker.patch("builtins.open", refuse)  # a mode would not stop root
    for _ in range(2):
        assert list(map(str, Host().report().gaps)) == [f"{log.harness}: {log.path}: Permission denied"]
    mocker.stopall()
    assert Host().report().totals.requests == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs pipes and links")
def test_pipes_devices_and_link_loops_hang_nothing(log):
    log.write(log.answers(1, 2))
    folder = log.path.parent
    os.mkfifo(folder / "pipe.jsonl")
    (folder / "device.jsonl").symlink_to("/dev/zero")
    (folder / "self.jsonl").symlink_to(folder / "self.jsonl")
    (folder / "up").symlink_to(folder.parent)
    (folder / "here").symlink_to(folder)
    report = Host().report()
    assert report.totals.requests == 2
    assert [os.path.basename(str(gap).split(": ")[1]) for gap in report.gaps] == [
        "device.jsonl",
        "pipe.jsonl",
        "self.jsonl",
    ]


def test_a_file_name_that_is_not_utf8_is_read(claude):
    with open(os.fsencode(claude.path.parent) + b"/agent-caf\xe9.jsonl", "wb") as file:
        file.write(claude.answer(1) + b"torn\n")
    for _ in range(2):
        report = Host().report("session")
        assert (report.totals.requests, len(report.gaps)) == (1, 1)


def test_a_line_past_the_limit_costs_only_itself(claude):
    with claude.path.open("wb") as file:
        file.write(claude.answer(1) + b'{"text":"')
        file.seek(257 << 20)  # a hole, so that the test writes little
        file.write(b'"}\n' + claude.answer(2))
    report = Host().report()
    assert report.totals.requests == 2
    assert list(map(str, report.gaps)) == [f"claude: {claude.path}: line 2 is longer than 256 MiB"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (zstd.compress(b"x" * (1 << 20)) * 100_000, "it expands to over"),
        (zstd.compress(b"\n" * (1 << 20)) * 100_000, "mostly empty lines"),
        (zstd.compress((b"junk" * 20 + b"\n") * (1 << 14)) * 100_000, "given up after 10,000 unreadable lines"),
        (zstd.compress(os.urandom(9999))[:-50], "ended before"),
        (b"not compressed at all", "Unknown frame"),
    ],
    ids=["one endless line", "endless empty lines", "endless junk", "cut short", "not zstd"],
)
def test_a_compressed_log_that_is_broken_or_a_bomb_is_refused(home, content, reason):
    Log(home, "codex").path.with_suffix(".jsonl.zst").write_bytes(content)
    (gap,) = map(str, Host().report().gaps)
    assert reason in gap


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)


def places(value):
    """Every (container, key) within a JSON value."""
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


@given(data=st.data())
def test_no_change_to_a_line_crashes_or_costs_its_neighbours(log, tmp_path_factory, data):
    lines = [json.loads(line) for line in (log.head + log.answers(2, 3)).splitlines()]
    for _ in range(data.draw(st.integers(1, 4))):
        container, key = data.draw(st.sampled_from([place for line in lines for place in places(line)]))
        container[key] = data.draw(JSON)
    noise = data.draw(st.binary(max_size=20))
    log.path.write_bytes(b"".join(map(compact, lines)) + noise + b"\n" + log.answer(50))
    host = Host(home=tmp_path_factory.mktemp("fuzz"), env={**os.environ, **variables_for(log)})
    totals = host.report().totals
    assert min(totals.input, totals.output, totals.cache_read, totals.cache_write) >= 0
    assert 500 in [request.output for session in host.sessions() for request in session.requests]


def variables_for(log):
    root = next(folder for folder in log.path.parents if folder.name in (".claude", ".codex", "agent"))
    return {{"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "pi": "PI_CODING_AGENT_DIR"}[log.harness]: str(root)}
