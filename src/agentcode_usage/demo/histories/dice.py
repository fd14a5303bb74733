"""Seeded ids and text."""

from functools import cache
from random import Random
from string import ascii_letters, digits

_WORDS = "cart order price item total user cache request result config path token usage model limit queue row"
_CODE = (
    "def {0}_{1}({2}, {3}=None):",
    '    """Return the {0} of each {1} in `{2}`."""',
    '    {0} = {1}.get("{2}", {{}})["{3}"]',
    "    if not {0} or {1}.{2} > {3}:",
    '        raise ValueError(f"no {0} for {{{1}!r}}\\n")',
    "    return [{0} for {0} in {1} if {0}.{2}]",
    "\tconst {0} = await fetch(`/api/{1}/${{{2}}}`);",
    '  {{"type": "{0}", "{1}": {{"{2}": null, "{3}": 12}}}},',
    'PATTERN = re.compile(r"^\\s*{0}\\.(\\w+)\\[{1}\\]$")',
    "    # The {0} is kept until the {1} has seen every {2} of the {3}.",
    "\x1b[32m✓\x1b[0m tests/test_{0}.py::test_{1}_{2} passed",
    "",
)
_PROSE = (
    "The {0} reads its {1} before the {2} is ready.",
    "I will check how `{0}_{1}` treats an empty {2}.",
    "That leaves the {0} and the {1}, which share one {3}.",
    "Each {0} now keeps its {1}, and the tests of the {2} pass.\n",
)


class Dice(Random):
    """The same seed gives the same history."""

    def hex(self, length: int) -> str:
        return f"{self.getrandbits(4 * length):0{length}x}"

    def token(self, length: int) -> str:
        return "".join(self.choices(ascii_letters + digits, k=length))

    def uuid(self, at: int | None = None) -> str:
        """Version 4 or, given epoch milliseconds, version 7."""
        bits = self.hex(30)
        head = f"{bits[18:]}4" if at is None else f"{at:012x}7"
        return f"{head[:8]}-{head[8:12]}-{head[12]}{bits[:3]}-a{bits[3:6]}-{bits[6:18]}"

    def about(self, mean: float) -> int:
        """A positive number with a long tail, as sizes have."""
        return 1 + int(mean * min(self.lognormvariate(-0.5, 1), 30))

    def code(self, length: int) -> str:
        """Source and terminal output, full of what JSON must escape."""
        return self._excerpt(_text(_CODE, "\n"), length)

    def prose(self, length: int) -> str:
        return self._excerpt(_text(_PROSE, " "), length)

    def _excerpt(self, text: str, length: int) -> str:
        start = self.randrange(len(text))
        return (text * ((start + length) // len(text) + 1))[start : start + length]


@cache
def _text(patterns: tuple[str, ...], separator: str) -> str:
    random, words = Random(0), _WORDS.split()
    return separator.join(random.choice(patterns).format(*random.choices(words, k=4)) for _ in range(2000))
