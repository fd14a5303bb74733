"""A source's `names` and `exclude` are shell patterns."""

from fnmatch import fnmatchcase

from hypothesis import example, given
from hypothesis.strategies import lists, text

from agentcode_usage import Files, Host
from tests.history.logs import plugin

NAMES = ["a", "ab", "ba", "a.b", "b.a.b", "[a]", "A", "aab"]
PATTERNS = lists(text("ab.*?[]!", min_size=1, max_size=4), max_size=3)


@given(PATTERNS, PATTERNS)
@example(["*.b", "a*", "[!a]a", "a"], ["*a.?"])
@example(["*"], ["[[]a]", "*ab*"])
def test_the_files_that_are_read_are_those_that_a_shell_would_pick(tmp_path_factory, names, exclude):
    home, read = tmp_path_factory.mktemp("patterns"), []
    (folder := home / "logs").mkdir()
    for name in NAMES:
        (folder / name).touch()
    source = Files(places=[folder], names=names, exclude=exclude, parse=lambda path: read.append(path.name) or ())
    with Host(home=home, plugins={"acme": plugin(lambda: source)}, entry_points=False) as host:
        host.history.scan()

    def fits(name, patterns):
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    assert set(read) == {
        path.name for path in folder.iterdir() if fits(path.name, names) and not fits(path.name, exclude)
    }
