"""Each check of the `usage` hook passes a sound plugin, and names the fault of a faulty one."""

import json
import re
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentcode_usage import Files, JsonLines, LogParser, Request, Session, decode_json, hookimpl
from agentcode_usage.testing import ContractError, check_appends, check_usage

AT = datetime(2026, 12, 1, tzinfo=UTC)
LINES = [{"model": "acme-1"}, {"id": "a", "output": 3}, {"id": "b", "output": 4}]


@pytest.fixture
def sample(tmp_path):
    folder = tmp_path / "sample/logs"
    folder.mkdir(parents=True)
    (folder / "one.jsonl").write_text("".join(json.dumps(line) + "\n" for line in LINES))
    (folder / "whole.json").write_text(json.dumps(LINES[1]))
    return folder.parent


def plugin(hook):
    return {"acme": SimpleNamespace(usage=hookimpl(hook))}


def logs(parser):
    return plugin(lambda environment: JsonLines(places=[environment.home / "logs"], names=["*.jsonl"], parser=parser))


def documents(parse):
    return plugin(lambda environment: Files(places=[environment.home / "logs"], names=["*.json"], parse=parse))


def session(line):
    return Session("s", [Request(line["id"], AT, "acme-1", 1, line["output"])])


def numbered(id, at, input):
    return Session(id, [Request("line 1", at, "acme-1", input, 1)])


class Sound(LogParser):
    model: str | None = None

    def parse(self, lines):
        for line in self.decoded(lines):
            self.model = line.get("model", self.model)
            if "id" in line:
                yield Session("s", [Request(self.key(line, lines.path), AT, self.model, 1, line["output"])])

    def decoded(self, lines):
        return lines.decode(dict)

    def key(self, line, path):
        return line["id"]


class RandomKeys(Sound):
    def key(self, line, path):
        return uuid.uuid4().hex


class PathKeys(Sound):
    def key(self, line, path):
        return f"{path} {line['id']}"


class Forgetful(Sound):
    def parse(self, lines):
        self.model = None
        return super().parse(lines)


class Brittle(Sound):
    def decoded(self, lines):
        return (line for line in lines.decode(dict) if "model" in line or line["id"])


class Silent(Sound):
    def decoded(self, lines):
        return lines.decode(dict, skip=re.compile(rb'(?!\W*"(id|model)")'), unless=None, matters=None)


def read_sound(path):
    yield session(decode_json(path.read_bytes(), dict))


def read_as_text(path):
    yield session(json.loads(path.read_text("utf-8")))


def read_quietly(path):
    with suppress(ValueError):
        yield from read_sound(path)


@pytest.mark.parametrize(("plugins", "output"), [(logs(Sound), 7), (documents(read_sound), 3)])
def test_a_sound_plugin_passes_and_its_sample_is_left_alone(sample, plugins, output):
    before = {path: path.is_file() and path.read_bytes() for path in sample.rglob("*")}
    assert check_usage(plugins, sample=sample).totals.output == output
    assert {path: path.is_file() and path.read_bytes() for path in sample.rglob("*")} == before


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ({"acme": SimpleNamespace()}, "did not load: it implements no hook"),
        ({"acme": SimpleNamespace(quota=hookimpl(lambda: None))}, "No plugin has a `usage` hook"),
        (plugin(lambda: 1 / 0), "has gaps: .*ZeroDivisionError"),
        (plugin(lambda environment: Files(places=[environment.home / "lgos"], parse=read_sound)), "in: ~.lgos"),
        (plugin(lambda: [numbered("s", AT, 10), numbered("t", AT.replace(day=2), 20)]), "share a key.*Fix: .*unique"),
        (logs(RandomKeys), "a second time.*is new.*Fix: .*chance"),
        (
            plugin(
                lambda environment: Session(
                    "s", [Request("k", environment.now(), None, 1, 1)], last_at=environment.now()
                )
            ),
            "a day later.*Fix: .*clock",
        ),
        (logs(PathKeys), "in another folder.*Fix: .*not from a path"),
        (logs(Forgetful), "piece by piece.*has model None instead of 'acme-1'.*Fix: .*parser's fields"),
        (documents(read_as_text), "byte order mark.*Fix: .*decode_json"),
        (logs(Brittle), "broken one added.*is missing.*Fix: .*KeyError"),
        (logs(Silent), "broken line in one.jsonl, the report has no gap"),
        (documents(read_quietly), "garbage in whole.json, the report has no gap"),
    ],
)
def test_a_fault_is_named_with_its_fix(sample, plugins, message):
    with pytest.raises(ContractError, match=f"(?s){message}"):
        check_usage(plugins, sample=sample)


def test_appends_can_be_checked_alone(sample):
    check_appends(logs(Brittle), sample=sample)
    with pytest.raises(ContractError, match="piece by piece"):
        check_appends(logs(Forgetful), sample=sample)


def test_a_plugin_that_looks_in_the_real_home_is_stopped_before_it_reads(home, sample):
    (home / "private.json").write_text("{}")
    read = []
    with pytest.raises(ContractError, match=r"(?s)outside the test's home.*Path\.home"):
        check_usage(plugin(lambda: Files(places=[Path.home()], parse=read.append)), sample=sample)
    assert read == []
