"""A host finds and loads our own plugins by a shorter way than others, which must come to the same."""

from importlib.metadata import distribution

from agentcode_usage import Host


def test_pluggy_and_importlib_find_the_same_plugins_and_hooks():
    package = distribution("agentcode-usage")
    modules = {entry.name: entry.load() for entry in package.entry_points.select(group="agentcode")}
    with Host() as own, Host(plugins=modules, entry_points=False) as inspected:
        found, expected = (
            {
                each.name: (each.hooks, each.error, each.takes_settings, each.takes_locations)
                for each in host.plugins.describe()
            }
            for host in (own, inspected)
        )
        assert {each.version for each in own.plugins.describe()} == {package.version}
    assert found == expected
    marks = [
        value.agentcode_impl
        for module in modules.values()
        for value in vars(module).values()
        if hasattr(value, "agentcode_impl")
    ]
    assert len(marks) == sum(len(hooks) for hooks, *_ in found.values())
    assert not any(mark["tryfirst"] or mark["trylast"] for mark in marks)
