"""Notices lines that are missing from a rollout, where what is left of their neighbours is still valid JSON."""

from collections.abc import Container

from msgspec import Struct

from agentcode_usage import Lines
from agentcode_usage.plugins.codex.shapes import Fingerprint


class Continuity(Struct, array_like=True, gc=False):
    line: int = 0
    """The number of the last line that was checked."""
    ordinal: int | None = None
    total: Fingerprint | None = None
    """The last running total, if it was the one before plus its request."""
    last: Fingerprint | None = None

    def check_ordinal(self, ordinal: int, lines: Lines) -> None:
        """Recent versions number their lines."""
        if self.ordinal is not None and (missing := (ordinal - self.ordinal) - (lines.number - self.line)) > 0:
            self._reject(lines, missing)
        self.line, self.ordinal = lines.number, ordinal

    def check_total(
        self,
        total: Fingerprint,
        last: Fingerprint,
        earlier: Container[Fingerprint],
        lines: Lines,
        *,
        lacks_record: bool,
    ) -> None:
        """Without numbers, the sign is a running total that grew by more than its request, or a missing record."""
        before = (total[0] - last[0], total[1] - last[1], total[2] - last[2], total[3] - last[3])
        adds_up = not any(before) or before in earlier
        has_grown = self.total and before[0] > self.total[0] and before[2] > self.total[2]
        is_stale = last == self.last or not any(last)  # an incomplete response is logged with the counts before it
        if ((has_grown and not adds_up) or lacks_record) and not is_stale and lines.number > self.line + 1:
            self._reject(lines, None)
        self.line, self.ordinal, self.total, self.last = lines.number, None, total if adds_up else None, last

    def restart(self) -> None:
        self.total = None

    def _reject(self, lines: Lines, missing: int | None) -> None:
        if not lines.has_gap_since(self.line):
            lines.reject("preceded by lines that are missing", max_requests=missing)
