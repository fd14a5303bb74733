"""How a check fails."""


class ContractError(AssertionError):
    """A check failed. The text says what is wrong, and then how to fix it."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem, fix)

    def __str__(self) -> str:
        return "{}\nFix: {}".format(*self.args)


def require(holds: object, problem: str, fix: str) -> None:
    if not holds:
        raise ContractError(problem, fix)
