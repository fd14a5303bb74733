"""The manual's code runs, its configuration loads, its commands exist and its links lead somewhere."""

import re
import shlex
import sys
import tomllib
from itertools import pairwise
from types import ModuleType
from urllib.parse import unquote, urlsplit

import click
import pytest

from agentcode_usage.base.config import load_config
from tests.manual.pages import PAGES, ROOT, blocks, spans, tokens
from tests.manual.reference import commands

COMMANDS = dict(commands())
OTHER_PROGRAMS_TABLES = {"project", "mcp_servers"}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_a_pages_python_runs_in_order(page, home, monkeypatch, tmp_path_factory):
    """A block that starts with `# name.py` is a module of its own. A test in a block is run too."""
    monkeypatch.chdir(home)
    shared = ModuleType("page")
    for block in blocks(page, "python"):
        named = re.match(r"# (\w+)\.py\n", block.content)
        module = ModuleType(named[1]) if named else shared
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(compile("\n" * (block.map[0] + 1) + block.content, ROOT / page, "exec"), vars(module))
        for test in re.findall(r"^def (test_\w+)", block.content, re.MULTILINE):
            getattr(module, test)(tmp_path_factory.mktemp("page"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_a_pages_configuration_loads(page, configure):
    for block in blocks(page, "toml"):
        if not OTHER_PROGRAMS_TABLES & tomllib.loads(block.content).keys():
            load_config(configure(block.content))


def calls(page):
    """The words after `agentcode-usage` in each command line, be it in a block or within a sentence."""
    lines = [line for block in blocks(page, "sh", "console", "bash") for line in typed(block)]
    lines += [span.content for span in spans(page) if span.type == "code_inline"]
    for line in lines:
        if re.search(r"(?<![\w/.'-])agentcode-usage ", line) and not re.search(r"\b(install|add|run) agentcode-", line):
            words = shlex.shlex(line, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            if "agentcode-usage" in (words := list(words)):
                yield words[words.index("agentcode-usage") + 1 :]


def typed(block):
    lines = block.content.replace("\\\n", " ").splitlines()
    return [line for line in lines if block.info != "console" or line.startswith("$ ")]


def fault_in(words):
    path, words = (), iter(words)
    for word in words:
        command = COMMANDS[path]
        if word[:1] in "|&;<>()" or word == "--":
            break
        if word.startswith("-") and word not in ("-", "-h", "--help"):
            name, has_value, _ = word.partition("=")
            option = next((each for each in command.params if name in each.opts + each.secondary_opts), None)
            if option is None:
                return f"no option {name}"
            if not (option.is_flag or has_value):
                next(words, None)
        elif isinstance(command, click.Group) and not word.startswith("-") and (path := (*path, word)) not in COMMANDS:
            return f"no command {word}"
    return None


def test_every_command_line_names_real_commands_and_options():
    found = {f"{page}: {' '.join(words)}": fault_in(words) for page in PAGES for words in calls(page)}
    assert len(found) > 20
    assert {line: fault for line, fault in found.items() if fault} == {}
    assert fault_in(["agent", "ad"]) == "no command ad"
    assert fault_in(["--demo", "report", "--by", "day", "--sine", "7d"]) == "no option --sine"


def anchors(page):
    headings = [text.content for token, text in pairwise(tokens(page)) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    target = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
    return target.exists() and (not link.fragment or link.fragment in anchors(target.resolve()))


def test_every_relative_link_leads_to_a_file_and_its_heading():
    links = [
        (page, urlsplit(address))
        for page in PAGES
        for span in spans(page)
        if (address := span.attrs.get("href") or span.attrs.get("src"))
    ]
    assert len(links) > 20
    assert [(page, link.geturl()) for page, link in links if not (link.scheme or leads_somewhere(page, link))] == []
