"""What all checks share."""

from agentcode_usage import Host


class ContractError(AssertionError):
    """A check failed. The text says what is wrong, and then how to fix it."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem, fix)

    def __str__(self) -> str:
        return "{}\nFix: {}".format(*self.args)


def require(holds: object, problem: str, fix: str) -> None:
    if not holds:
        raise ContractError(problem, fix)


def require_hook(host: Host, hook: str) -> None:
    for name, error in host.plugins.failures().items():
        raise ContractError(
            f"The plugin {name} did not load: {error}.",
            "Give a module or an instance whose hooks have the names and arguments of `agentcode_usage.hookspecs`.",
        )
    require(host._registry.implementing(hook), f"No plugin has a `{hook}` hook.", f"Mark `{hook}` with `@hookimpl`.")
