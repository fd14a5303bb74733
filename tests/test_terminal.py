"""Tables on a narrow terminal."""

import os
import pty
import subprocess

import pytest
from click import unstyle

from agentcode_usage import Host
from conftest import COMMAND


def on_a_terminal(columns, *args):
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, *args], stdout=theirs, env=os.environ | {"COLUMNS": str(columns)}, check=True)
    shown = unstyle(os.read(ours, 4096).decode())
    os.close(ours)
    os.close(theirs)
    return shown


@pytest.mark.parametrize(("columns", "is_a_table"), [(120, True), (50, False)])
def test_a_table_fits_and_breaks_no_word(columns, is_a_table):
    name, folder = "billing-integration-tests", "~/code/billing-api/services"
    Host().access.agents.add(name, harness="claude", domains=["usage", "spend"], directory=folder)
    shown = on_a_terminal(columns, "agent", "list")
    assert max(map(len, shown.splitlines())) <= columns
    assert {name, folder, "spend"} <= set(shown.split())
    assert ("──" in shown) == is_a_table
