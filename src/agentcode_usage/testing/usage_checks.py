"""The contract of the `usage` hook: the result depends on what the harness wrote, and on nothing else."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any, Unpack

from agentcode_usage import Host, JsonLines, Report, Request, Session, Source, Sqlite
from agentcode_usage.base.labels import MAX_LABELS, key_fault
from agentcode_usage.base.text import short_path
from agentcode_usage.history.sources.base import Bookmark, read_file
from agentcode_usage.history.sources.search import Observer, WalkInside
from agentcode_usage.testing.contract import require
from agentcode_usage.testing.databases import filled_tables, rows_removed
from agentcode_usage.testing.isolation import ManualClock, Plugins, Setup, hook_results, isolated_host, require_hook

_CUTS = 40
_MOST_SCANS = 100
_COMPRESSED = (".gz", ".zst")
_GARBAGE = b'{"cut short\xff\n'
_OTHER_ENCODINGS: dict[str, Callable[[bytes], bytes]] = {
    "a byte order mark": lambda content: b"\xef\xbb\xbf" + content.removeprefix(b"\xef\xbb\xbf"),
    "CRLF line ends and blank lines": lambda content: content.replace(b"\n", b"\r\n\r\n"),
}


def check_usage(plugins: Plugins, **setup: Unpack[Setup]) -> Report:
    """Check unique, stable keys, appends and odd bytes. Returns the sample's report, by session."""
    clock = ManualClock()
    with isolated_host(plugins, clock=clock, **setup) as host:
        sample, report = _Sample(host, plugins, setup), host.report("session", scan=False)
        places = ", ".join(short_path(place.path, host.environment.home) for place in host.history.places)
        require(
            sample.expected.requests,
            f"No request was found. It looked in: {places or 'no folder'}.",
            "Give a `sample` that is laid out like a home in which the harness has worked, and any `env` it needs.",
        )
        sample.compare_keys(host.environment.home)
        clock.advance(days=1)
        for path in sample.files:
            os.utime(host.environment.home / path, ns=(0, 0))
        fix = "Make keys, ids and times from the records' content: not from chance, a counter or a clock."
        _require_same(sample.expected.lines, _Ledger(host).lines, "Read a second time, a day later", fix)
    fix = "Make keys and ids from the records' content, not from a path, and keep no state in globals."
    _require_same(sample.expected.lines, sample.read().lines, "Read in another folder", fix)
    sample.read_in_appends(_CUTS)
    sample.read_growing_databases()
    sample.read_in_other_encodings()
    sample.read_damaged()
    return report


def check_appends(plugins: Plugins, *, cuts: int = _CUTS, **setup: Unpack[Setup]) -> None:
    """One part of `check_usage`, for many or large samples: logs and databases that grow are read whole."""
    with isolated_host(plugins, **setup) as host:
        sample = _Sample(host, plugins, setup)
    sample.read_in_appends(cuts)
    sample.read_growing_databases()


class _Ledger:
    """What a host holds after a scan: the lines of its export and its gaps, each under a name."""

    def __init__(self, host: Host) -> None:
        gaps = [str(gap).replace(str(host.environment.home), "~") for gap in host.history.gaps()]
        home_in_json = json.dumps(str(host.environment.home), ensure_ascii=False).strip('"')
        export = [json.loads(line.decode().replace(home_in_json, "~")) for line in host.history.export()]
        self.lines = {f"{line['type']} {line['id']} of {line['harness']}": line for line in export if "harness" in line}
        self.requests = {name: line for name, line in self.lines.items() if "output" in line}
        self.lines |= {f"the gap {gap}": {} for gap in gaps}
        self.gaps = "; ".join(gaps)

    def require_gaps(self, paths: list[Path], damage: str, fix: str) -> None:
        for path in paths:
            problem = f"With {damage} in {path.name}, the report has no gap: its totals would pass for complete."
            require(path.name in self.gaps, problem, fix)


class _Sample:
    """Reads the sample once as it is. Each `read_` method then reads a fresh copy of it in another way."""

    def __init__(self, host: Host, plugins: Plugins, setup: Setup) -> None:
        require_hook(host, "usage")
        self._plugins, self._setup, home = plugins, setup, host.environment.home
        self._results: list[tuple[str, object]] = []
        with suppress(Exception):  # the report names a hook's error, as a gap
            self._results = list(hook_results(plugins, host.environment, "usage", Source, Session))
        sources = [(harness, source) for harness, source in self._results if isinstance(source, Source)]
        self.files = {path: (harness, source) for harness, source in sources for path in _files(source, home)}
        self.expected = _Ledger(host)
        require(
            not self.expected.gaps,
            f"The sample has gaps: {self.expected.gaps}",
            "Fix the plugin or, if the sample is damaged, use a clean one: the check does its own damage.",
        )
        databases = [path for path, (_, source) in self.files.items() if isinstance(source, Sqlite)]
        self._tables = [(path, table) for path in databases for table in filled_tables(home / path)]
        self._logs = [path for path, (_, source) in self.files.items() if isinstance(source, JsonLines)]
        self._plain_logs = [path for path in self._logs if path.suffix not in _COMPRESSED]

    def compare_keys(self, home: Path) -> None:
        """The ledger keeps one record for each key, so this looks at what the plugins return before it is stored."""
        sessions = [(harness, result) for harness, result in self._results if isinstance(result, Session)]
        for path, (harness, source) in self.files.items():
            parts = read_file(source, str(home / path), Bookmark(0, source.version), resume=False)
            sessions += [(harness, session) for part in parts for session in part]
        seen: dict[tuple[str, object], Request] = {}
        for harness, session in sessions:
            _check_labels(session)
            for request in (request for request in session.requests if not request.is_sum):
                first = seen.setdefault((harness, request.key), request)
                require(
                    first.at == request.at or first.input == request.input,
                    f"Two requests share a key, so one would be lost:\n  {first}\n  {request}",
                    "A key must be unique in the whole harness: no line number, and no id that starts again.",
                )

    def read_in_appends(self, cuts: int) -> None:
        with isolated_host(self._plugins, **self._setup) as host:
            home, random = host.environment.home, Random(0)
            logs = {*(home / path for path in self._logs), *filter(Path.is_file, home.rglob("*.jsonl*"))}
            pieces = {path: _pieces(path, cuts, random) for path in sorted(logs)}
            order = [path for path in pieces for _ in pieces[path]]
            random.shuffle(order)
            for path in pieces:
                path.unlink()
            for index, path in enumerate(order):
                with path.open("ab") as file:
                    file.write(pieces[path].pop(0))
                if index % (len(order) // _MOST_SCANS + 1) == 0:
                    host.history.scan()
            _require_same(
                self.expected.lines,
                _Ledger(host).lines,
                "Read while the logs grew piece by piece",
                "`parse` gets only the new lines: keep what it needs from earlier ones in the parser's fields, not in "
                "local variables, and let no file's result depend on another's.",
            )

    def read_growing_databases(self) -> None:
        """An earlier state is a guess, and a sound parser may need the other tables to fit it, so there are two."""
        for path, table in self._tables:
            lost = self._lost_after_growth(path, table, whole_database=False)
            lost = lost and lost & self._lost_after_growth(path, table, whole_database=True)
            shown = "".join(f"\n  {line}" for line in self.expected.requests.values() if line["id"] in lost)
            require(
                not lost,
                f"After rows were added to the table {table} of {path.name}, the next scan missed {len(lost)} of the "
                f"sample's requests:{shown[:1000]}",
                "Each call of `parse` must yield all that is new, in old sessions too. Remember the last row that was "
                "read and ask for those after it, or remember nothing and read every row.",
            )

    def _lost_after_growth(self, path: Path, table: str, *, whole_database: bool) -> set[str]:
        with isolated_host(self._plugins, **self._setup) as host:
            path = host.environment.home / path
            with rows_removed(path, table, whole_database=whole_database):
                host.history.scan()
            found = {line["id"] for line in _Ledger(host).requests.values()}
        return {line["id"] for line in self.expected.requests.values()} - found

    def read_in_other_encodings(self) -> None:
        fix = "Read bytes, decode them with `decode_json` or `Lines.decode`, and make no key from raw bytes."
        texts = [path for path in self.files if path.suffix in (".json", ".jsonl") or path in self._plain_logs]
        for how, encode in _OTHER_ENCODINGS.items():
            _require_same(self.expected.lines, self.read(texts, encode).lines, f"Saved with {how}", fix)

    def read_damaged(self) -> None:
        found = self.read(self._plain_logs, _with_odd_lines)
        _require_same(
            self.expected.requests,
            found.requests,
            "With the lines `{}`, `[]`, `null` and a broken one added",
            "One bad line must cost no other: decode lines into a Struct, and call `lines.reject` instead of "
            f"raising. The gaps were: {found.gaps}",
        )
        found.require_gaps(self._plain_logs, "a broken line", "Pass every line through `lines.decode`.")
        others = [path for path in self.files if path not in self._logs]
        found = self.read(others, lambda _: _GARBAGE * 100)
        found.require_gaps(others, "nothing but garbage", "Let the error out, or report it in `Session.gaps`.")

    def read(self, paths: Iterable[Path] = (), change: Callable[[bytes], bytes] = bytes) -> _Ledger:
        with isolated_host(self._plugins, **self._setup) as host:
            for path in (host.environment.home / path for path in paths):
                path.write_bytes(change(path.read_bytes()))
                Path(f"{path}-wal").unlink(missing_ok=True)  # SQLite could take the whole database from it
            return _Ledger(host)


def _check_labels(session: Session) -> None:
    """A scan leaves a wrong label out and says nothing, so its author must learn of it here."""
    for labels in (session.labels, *(request.labels for request in session.requests)):
        for key in labels:
            fault = key_fault(key)
            require(not fault, f"The label {key!r} would be left out.", f"Change its key: {fault}.")
        require(len(labels) <= MAX_LABELS, f"There are {len(labels)} labels.", f"Give at most {MAX_LABELS}.")


def _files(source: Source, home: Path) -> Iterator[Path]:
    """The files that a source would read, relative to the home. None of them is opened."""
    for place in source.places:
        for path in filter(os.path.isfile, WalkInside(source, Observer(), place).start().wanted):
            require(
                Path(place).resolve().is_relative_to(home),
                f"It would read {place}, outside the test's home.",
                "Build places from `environment`, never from `Path.home()` or `os.environ`. "
                "Start paths in `env` with ~.",
            )
            yield Path(path).relative_to(home)


def _pieces(path: Path, cuts: int, random: Random) -> list[bytes]:
    """A log cut at up to `cuts` ends of lines, and twice anywhere. A compressed one is written whole."""
    content = path.read_bytes()
    if path.suffix in _COMPRESSED or not content:
        return [content]
    line_ends = [index + 1 for index, byte in enumerate(content) if byte == ord("\n")]
    chosen = [*random.sample(line_ends, min(cuts, len(line_ends))), *random.choices(range(len(content)), k=2)]
    return [content[start:end] for start, end in pairwise(sorted({0, *chosen, len(content)}))]


def _with_odd_lines(content: bytes) -> bytes:
    first, _, rest = content.partition(b"\n")
    return b"".join([first, b"\n{}\n[]\nnull\n", _GARBAGE, rest])


def _require_same(expected: dict[str, Any], found: dict[str, Any], how: str, fix: str) -> None:
    differences = [f"{name} is new: {line}" for name, line in found.items() if name not in expected]
    for name, line in expected.items():
        if name not in found:
            differences.append(f"{name} is missing: {line}")
        elif changed := [field for field in line | found[name] if line.get(field) != found[name].get(field)]:
            field = changed[0]
            differences.append(f"{name} has {field} {found[name].get(field)!r} instead of {line.get(field)!r}")
    shown = "".join(f"\n  {difference}" for difference in sorted(differences)[:5])
    require(not differences, f"{how}, the sample differs in {len(differences)} of its records:{shown}", fix)
