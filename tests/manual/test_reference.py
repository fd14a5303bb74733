"""docs/reference.md says what the code does."""

import inspect
import re

import msgspec

from agentcode_usage import Host, Report, Row, Sums, hookspecs
from agentcode_usage.base.config import Config
from agentcode_usage.loading.calls import HOOKS
from tests.manual.pages import ROOT, rows
from tests.manual.reference import PAGE, regenerated

SOURCE = "\n".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))


def listed(heading, page="docs/reference.md"):
    return {name for first, *_ in rows(page, heading) for name in first}


def test_the_generated_parts_are_current():
    text = PAGE.read_text("utf-8")
    assert text == regenerated(text), "run `python -m tests.manual.reference`"


def test_every_argument_of_a_hook_is_explained():
    assert listed("Hooks") == {
        name for hook in HOOKS for name in inspect.signature(getattr(hookspecs, hook)).parameters
    }


def test_every_argument_of_the_host_is_explained():
    assert listed("The host", "docs/embedding.md") == set(inspect.signature(Host).parameters)


def keys(kind, path=()):
    if isinstance(kind, msgspec.inspect.StructType):
        return {key for field in kind.fields for key in keys(field.type, (*path, field.name))}
    if isinstance(kind, msgspec.inspect.DictType) and "NAME" not in path:
        return keys(kind.value_type, (*path, "NAME"))
    return {".".join(path)}


def test_every_key_of_the_configuration_is_listed():
    assert listed("Configuration") == keys(msgspec.inspect.type_info(Config))


def test_the_variables_are_those_that_the_code_names():
    read = re.findall(r'(?:variables\.get\(|variables\[|environment\.path\(|_base\(|_own\()"([A-Z_]+)"', SOURCE)
    assert set(read) - {"USER", "SYSTEMROOT"} <= listed("Variables")
    assert [name for name in listed("Variables") if f'"{name}"' not in SOURCE] == []


def test_every_store_is_among_the_files():
    assert {f"{name}.db" for name in re.findall(r'Schema\(\s*"([\w-]+)"', SOURCE)} == {
        name for name in listed("Files") if name.endswith(".db")
    }


def test_every_field_of_a_report_is_listed():
    assert listed("The report's JSON") == set(Report((), Host().report().totals, [], [], []).to_dict())
    assert listed("Sums") == set(Sums.__struct_fields__)
    assert listed("A row's keys") == set(Row.__struct_fields__) - set(Sums.__struct_fields__)
