"""The contract of the `usage` hook: the result depends on what the harness wrote, and on nothing else."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any, Unpack

from msgspec.structs import asdict

from agentcode_usage import Host, Report, Request, Session, Source
from agentcode_usage.history.ledger.schema import LEDGER
from agentcode_usage.history.scan.scanner import Scanner
from agentcode_usage.history.scan.survey import survey
from agentcode_usage.history.sources.base import Bookmark
from agentcode_usage.testing.contract import ContractError, require, require_hook
from agentcode_usage.testing.isolation import ManualClock, Plugins, Setup, isolated_host

Ledger = dict[str, dict[str, Any]]
"""The lines of an export, by a name for each."""

_CUTS = 40
_MOST_SCANS = 100
_RECORDS = ("request", "sum", "echo")
_GARBAGE = b'{"cut short\xff\n'
_RESAVINGS: dict[str, Callable[[bytes], bytes]] = {
    "a byte order mark": lambda content: b"\xef\xbb\xbf" + content.removeprefix(b"\xef\xbb\xbf"),
    "CRLF line ends and blank lines": lambda content: content.replace(b"\n", b"\r\n\r\n"),
}


def check_usage(plugins: Plugins, **setup: Unpack[Setup]) -> Report:
    """Check unique, stable keys, appends and odd bytes. Returns the sample's report, by session."""
    trial = _Trial(plugins, setup)
    require(
        _records(trial.expected),
        f"No request was found. It looked in: {', '.join(trial.places) or 'no folder'}.",
        "Give a `sample` that is laid out like a home in which the harness has worked, and any `env` it needs.",
    )
    trial.compare_keys()
    trial.read_again()
    trial.read_elsewhere()
    trial.read_in_appends(_CUTS)
    trial.read_resaved()
    trial.read_with_odd_lines()
    trial.read_ruined()
    with isolated_host(plugins, **setup) as host:
        return host.report("session")


def check_appends(plugins: Plugins, *, cuts: int = _CUTS, **setup: Unpack[Setup]) -> None:
    """One part of `check_usage`, for many or large samples: logs that grow in pieces, in any order, read the same."""
    _Trial(plugins, setup).read_in_appends(cuts)


class _Trial:
    """Reads the sample once as it is. Each method reads a fresh copy of it in another way."""

    def __init__(self, plugins: Plugins, setup: Setup) -> None:
        self._plugins = plugins
        self._setup = setup
        with self._host() as host:
            require_hook(host, "usage")
            self.places, self._files = _look_around(host)
            self.expected = _ledger(host)
        require(
            not _gaps(self.expected),
            f"The sample has gaps: {_gaps(self.expected)}",
            "Mend the plugin or, if the sample is damaged, use a clean one: the check does its own damage.",
        )

    def compare_keys(self) -> None:
        """The ledger keeps one record of a key, so this looks at what the plugins tell before it gets there."""
        seen: dict[tuple[str, object], Request] = {}
        with self._host() as host:
            for harness, session in _told(host):
                for request in (request for request in session.requests if not request.is_sum):
                    first = seen.setdefault((harness, request.key), request)
                    require(
                        first.at == request.at or first.input == request.input,
                        f"Two requests share a key, so one would be lost:\n  {first}\n  {request}",
                        "A key must be unique in the whole harness: no line number, and no id that starts again.",
                    )

    def read_again(self) -> None:
        clock = ManualClock()
        with self._host(clock) as host:
            first = _ledger(host)
            clock.advance(days=1)
            for path in self._paths(host):
                os.utime(path, ns=(0, 0))
            _require_same(
                first,
                _ledger(host),
                "Read a second time, a day later",
                "Make keys, ids and times from the records' content: not from chance, a counter or a clock.",
            )

    def read_elsewhere(self) -> None:
        with self._host() as host:
            _require_same(
                self.expected,
                _ledger(host),
                "Read in another folder",
                "Make keys and ids from the records' content, not from a path, and keep no state in globals.",
            )

    def read_in_appends(self, cuts: int) -> None:
        dice = Random(0)
        with self._host() as host:
            logs = {*self._paths(host, _is_log), *filter(Path.is_file, host.environment.home.rglob("*.jsonl*"))}
            pieces = {path: _pieces(path, cuts, dice) for path in sorted(logs)}
            turns = [path for path in pieces for _ in pieces[path]]
            dice.shuffle(turns)
            for path in pieces:
                path.unlink()
            for index, path in enumerate(turns):
                with path.open("ab") as file:
                    file.write(pieces[path].pop(0))
                if index % (len(turns) // _MOST_SCANS + 1) == 0:
                    host.history.scan()
            _require_same(
                self.expected,
                _ledger(host),
                "Read while the logs grew piece by piece",
                "`parse` gets only the new lines: keep what earlier ones told in the parser's fields, not in local "
                "variables, and let no file's result depend on another's.",
            )

    def read_resaved(self) -> None:
        for how, resave in _RESAVINGS.items():
            with self._host() as host:
                for path in self._paths(host, _is_json):
                    path.write_bytes(resave(path.read_bytes()))
                _require_same(
                    self.expected,
                    _ledger(host),
                    f"Saved with {how}",
                    "Read bytes, decode them with `decode_json` or `Lines.decode`, and make no key from raw bytes.",
                )

    def read_with_odd_lines(self) -> None:
        with self._host() as host:
            logs = self._paths(host, lambda path, source: _is_log(path, source) and path.suffix != ".zst")
            for path in logs:
                first, _, rest = path.read_bytes().partition(b"\n")
                path.write_bytes(b"".join([first, b"\n{}\n[]\nnull\n", _GARBAGE, rest]))
            found = _ledger(host)
            _require_same(
                _records(self.expected),
                _records(found),
                "With the lines `{}`, `[]`, `null` and a broken one added",
                "One bad line must cost no other: decode lines into a Struct, and call `lines.reject` instead of "
                f"raising. The gaps were: {_gaps(found)}",
            )
            _require_gaps(found, logs, "a broken line", "Pass every line through `lines.decode`.")

    def read_ruined(self) -> None:
        with self._host() as host:
            files = self._paths(host, lambda path, source: not source.only_grows)
            for path in files:
                path.write_bytes(_GARBAGE * 100)
            _require_gaps(
                _ledger(host), files, "nothing but garbage", "Let the error out, or tell it in `Session.gaps`."
            )

    def _host(self, clock: ManualClock | None = None) -> AbstractContextManager[Host]:
        return isolated_host(self._plugins, clock=clock, **self._setup)

    def _paths(self, host: Host, is_wanted: Callable[[Path, Source], bool] = lambda *_: True) -> list[Path]:
        return [host.environment.home / path for path, source in self._files.items() if is_wanted(path, source)]


def _is_log(_path: Path, source: Source) -> bool:
    return source.only_grows


def _is_json(path: Path, source: Source) -> bool:
    return path.suffix in (".json", ".jsonl") or (source.only_grows and path.suffix != ".zst")


def _look_around(host: Host) -> tuple[list[str], dict[Path, Source]]:
    """Where the plugins look, and the source of each file there. Nothing is read yet."""
    home, found = host.environment.home, survey(host.environment, host._config, host._registry, {})
    for place in found.places:
        require(
            Path(place.path).resolve().is_relative_to(home) or not place.files,
            f"It would read {place.path}, outside the test's home.",
            "Build places from `environment`, never from `Path.home()` or `os.environ`. Start paths in `env` with ~.",
        )
    files = {Path(path).relative_to(home): seen[0] for each in found.files.values() for path, seen in each.items()}
    return [place.path.replace(str(home), "~") for place in found.places], files


def _told(host: Host) -> Iterator[tuple[str, Session]]:
    found = survey(host.environment, host._config, host._registry, {})
    for harness, sessions in found.sessions.items():
        yield from ((harness, session) for session in sessions)
    for harness, files in found.files.items():
        for path, (source, *_) in files.items():
            for part in source.read(path, Bookmark(0, source.version), resume=False):
                yield from ((harness, session) for session in part or ())


def _pieces(path: Path, cuts: int, dice: Random) -> list[bytes]:
    """A log cut at up to `cuts` ends of lines, and twice anywhere. A compressed one is written whole."""
    content = path.read_bytes()
    if path.suffix == ".zst" or not content:
        return [content]
    line_ends = [index + 1 for index, byte in enumerate(content) if byte == ord("\n")]
    chosen = [*dice.sample(line_ends, min(cuts, len(line_ends))), *dice.choices(range(len(content)), k=2)]
    return [content[start:end] for start, end in pairwise(sorted({0, *chosen, len(content)}))]


def _ledger(host: Host) -> Ledger:
    """Scan, and add to the export the gaps that are not stored. A report has them too, but would load the prices."""
    home = host.environment.home
    scanned = Scanner(host.environment, host._config, host._registry).scan(host._database(LEDGER), home / ".scan.lock")
    home_in_json = json.dumps(str(home), ensure_ascii=False).strip('"')
    lines = [json.loads(line.decode().replace(home_in_json, "~")) for line in host.history.export()][1:-1]
    lines += [{"type": "gap", "id": index, **asdict(gap)} for index, gap in enumerate(scanned.gaps)]
    return {f"{line['type']} {line['id']} of {line['harness']}": line for line in lines}


def _gaps(ledger: Ledger) -> str:
    gaps = [line for line in ledger.values() if line["type"] == "gap"]
    return "; ".join(f"{gap.get('path') or gap['harness']}: {', '.join(gap['reasons'])}" for gap in gaps)


def _records(ledger: Ledger) -> Ledger:
    return {name: line for name, line in ledger.items() if line["type"] in _RECORDS}


def _require_same(expected: Ledger, found: Ledger, how: str, fix: str) -> None:
    differences = [f"{name} is new: {line}" for name, line in found.items() if name not in expected]
    for name, line in expected.items():
        if name not in found:
            differences.append(f"{name} is missing: {line}")
        elif changed := [field for field in line | found[name] if line.get(field) != found[name].get(field)]:
            field = changed[0]
            differences.append(f"{name} has {field} {found[name].get(field)!r} instead of {line.get(field)!r}")
    if differences:
        shown = "".join(f"\n  {difference}" for difference in sorted(differences)[:5])
        raise ContractError(f"{how}, the sample differs in {len(differences)} of its records:{shown}", fix)


def _require_gaps(ledger: Ledger, paths: list[Path], damage: str, fix: str) -> None:
    for path in paths:
        require(
            path.name in _gaps(ledger),
            f"With {damage} in {path.name}, the report has no gap: its totals would pass for complete.",
            fix,
        )
