"""Which rows a short list of the costliest shows."""

import heapq
from collections.abc import Sequence
from typing import Protocol, TypeVar


class Ranked(Protocol):
    @property
    def tokens(self) -> int: ...

    @property
    def unpriced(self) -> bool: ...


R = TypeVar("R", bound=Ranked)


def leading(by_cost: Sequence[R], count: int) -> list[R]:
    """The first `count` rows. An unpriced one may be the costliest, so it keeps the place that its tokens earn it."""
    places = range(len(by_cost))
    largest = heapq.nlargest(count, places, key=lambda place: by_cost[place].tokens)
    kept = [place for place in largest if by_cost[place].unpriced][: (count + 1) // 2]
    kept += [place for place in places[:count] if place not in kept]
    return [by_cost[place] for place in sorted(kept[:count])]
