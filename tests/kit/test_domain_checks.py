import uuid
from types import SimpleNamespace

import pytest

from agentcode_usage import Domain, Tool, ToolError, hookimpl
from agentcode_usage.testing import ContractError, check_domains


def halve(number: int) -> int:
    """Halve an even number."""
    if number < 0:
        raise ToolError("It is negative.")
    return number / 2


def undescribed() -> None:
    pass


def offering(hook):
    return {"acme": SimpleNamespace(mcp_domains=hookimpl(hook))}


def domain(*tools, id="maths", **traits):
    return Domain(id=id, title="Maths", tools=tools, **traits)


@pytest.mark.parametrize("traits", [{}, {"needs_confirmation": True, "harnesses": ["acme"]}])
def test_a_sound_domain_passes_and_its_calls_are_answered(traits):
    plugins = offering(lambda: domain(halve, **traits))
    assert check_domains(plugins, calls={"halve": {"number": 4}}) == {"halve": {"result": 2}}


@pytest.mark.parametrize(
    ("hook", "calls", "message"),
    [
        (lambda: None, {}, "gave no domain"),
        (lambda: domain(Tool(lambda number: 1, name="untyped")), {}, "'number' of the tool 'untyped'.*Fix: .*a type"),
        (lambda: [domain(halve), domain(halve, id="more")], {}, "both have a tool 'halve'"),
        (lambda: domain(undescribed), {}, "undescribed has no description.*Fix: Add a docstring"),
        (lambda: domain(id=f"d{uuid.uuid4().hex}"), {}, "Fix: Give the same ids"),
        (lambda: domain(halve), {"double": {}}, "no tool 'double'.*Fix: Call one of: halve"),
        (lambda: domain(halve), {"halve": {"number": 3}}, "failed with ValidationError.*Fix: .*annotation"),
        (lambda: domain(halve), {"halve": {"number": -2}}, "answered .*It is negative"),
    ],
)
def test_a_fault_is_named_with_its_fix(hook, calls, message):
    with pytest.raises(ContractError, match=f"(?s){message}"):
        check_domains(offering(hook), calls=calls)
