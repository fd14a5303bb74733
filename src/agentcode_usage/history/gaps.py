"""A gap: something that could not be read, so that the true figures may be higher."""

from agentcode_usage.base.results import Result


class Gap(Result):
    """`str(gap)` is its sentence."""

    harness: str | None
    """None while a fleet's server is away, which may hide the requests of any harness."""
    reasons: tuple[str, ...]
    path: str | None = None
    machine: str | None = None
    """Set only in a fleet."""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.harness or "store", self.machine, self.path, "; ".join(self.reasons))))

    def touches(self, harness: str) -> bool:
        return self.harness in (harness, None)
