"""`--version`, and completion as the reference tells users to set it up."""

import os
import shutil
import subprocess
import tomllib

import pytest

from conftest import COMMAND
from tests.manual.pages import ROOT, rows

SHELLS = {name: shutil.which(name) for name in ("bash", "zsh", "fish")}  # before the tests' PATH is emptied
SET_UP = dict(zip(SHELLS, (line for *_, (line,) in rows("docs/reference.md", "Shell completion")), strict=True))

# Each prints what its shell would offer for `agentcode-usage report --si`.
ASKING = {
    "bash": """{set_up}; COMP_WORDS=(agentcode-usage report --si); COMP_CWORD=2
        _agentcode_usage_completion agentcode-usage; echo "${{COMPREPLY[@]}}" """,
    "zsh": """compdef() {{ :; }}; _describe() {{ print -l -- ${{(P)3}}; }}; {set_up}
        words=(agentcode-usage report --si); CURRENT=3; _agentcode_usage_completion; true""",
    "fish": "{set_up}; complete --do-complete 'agentcode-usage report --si'",
}


def test_the_version_is_the_packages(run):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert run("--version").stdout == f"agentcode-usage, version {version}\n"


@pytest.mark.parametrize("shell", SHELLS)
def test_a_real_shell_completes_an_option(shell):
    if not SHELLS[shell]:
        pytest.skip(f"{shell} is not installed")
    path = os.pathsep.join([os.path.dirname(COMMAND), os.path.dirname(SHELLS[shell]), os.defpath])
    script = ASKING[shell].format(set_up=SET_UP[shell])
    done = subprocess.run(
        [SHELLS[shell], "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.stdout.startswith("--since"), done.stderr


@pytest.mark.parametrize(
    ("shell", "words", "position", "offered"),
    [
        ("bash", "", "1", "statusline"),
        ("zsh", "--demo agent re", "3", "revoke"),
        ("fish", "serve --p", "--p", "--port"),
    ],
)
def test_completion_opens_none_of_the_users_data(run, home, configure, shell, words, position, offered):
    configure("a host would refuse this")
    before = sorted(home.rglob("*"))
    asking = {"COMP_WORDS": f"agentcode-usage {words}", "COMP_CWORD": position}
    done = run(env={"_AGENTCODE_USAGE_COMPLETE": f"{shell}_complete", **asking})
    assert offered in done.stdout
    assert (done.stderr, sorted(home.rglob("*"))) == ("", before)
