"""A hospital's size is its own word, so there is a limit to what it can buy with it."""

import bisect
from collections.abc import Iterable


def weight_cap(sizes: Iterable[int]) -> int:
    """The highest cap under which the largest three tenths of the hospitals hold at most half of the weight.

    Of two hospitals neither can be outvoted, so one may then have nine times the other's.
    """
    ordered = sorted(sizes, reverse=True)
    if len(ordered) < 3:
        return min(ordered[0], 9 * ordered[-1])
    few = max(1, 3 * len(ordered) // 10)

    def captures(cap: int) -> bool:
        return sum(min(each, cap) for each in ordered[:few]) > sum(min(each, cap) for each in ordered[few:])

    return bisect.bisect_left(range(1, ordered[0] + 1), True, key=captures)
