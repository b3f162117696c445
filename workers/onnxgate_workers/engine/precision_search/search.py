"""Find few nodes to keep in float32, given only a ranking and a test."""

from collections.abc import Callable, Sequence


def fewest_to_keep(
    ranking: Sequence[str],
    passes: Callable[[list[str]], bool],
    has_time: Callable[[], bool],
    too_few: int = 0,
) -> list[str] | None:
    """The smallest set found that passes, or None. Keeping every node is no answer.

    `ranking` has the most harmful node first, and keeping its first `too_few` is known to fail.
    If the time lasts, each node of the result has been tried without.
    """
    enough = len(ranking)
    while enough - too_few > 1 and has_time():
        middle = (too_few + enough) // 2
        if passes(list(ranking[:middle])):
            enough = middle
        else:
            too_few = middle
    return _pruned(list(ranking[:enough]), passes, has_time) if enough < len(ranking) else None


def _pruned(
    kept: list[str], passes: Callable[[list[str]], bool], has_time: Callable[[], bool]
) -> list[str]:
    """Release the nodes that are not needed: many at once, and fewer where that fails."""
    groups = [kept[:-1]]  # the last one is what made it pass
    for group in groups:  # grows while it is read
        if not group or not has_time():
            break
        if passes(rest := [node for node in kept if node not in group]):
            kept = rest
        elif half := len(group) // 2:
            groups += [group[half:], group[:half]]
    return kept
