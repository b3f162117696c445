"""The search finds exactly the nodes that are needed, however badly they were ranked."""

import random

import pytest

from onnxgate_workers.engine.precision_search.search import fewest_to_keep

NODES = [f"n{number}" for number in range(200)]


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_needed_nodes_are_kept_after_few_trials(seed):
    needed, trials = set(random.Random(seed).sample(NODES[:-1], 1 + seed % 3)), []

    def passes(kept):
        trials.append(kept)
        return needed <= set(kept)

    assert set(fewest_to_keep(NODES, passes, lambda: True)) == needed
    assert len(trials) <= 9 + 16 * (len(needed) - 1)


def test_keeping_every_node_is_no_answer():
    assert fewest_to_keep(NODES, lambda kept: len(kept) == len(NODES), lambda: True) is None


def test_a_search_that_runs_out_of_time_returns_the_last_set_that_passed():
    clock = iter([True, True, False, False])
    assert fewest_to_keep(NODES, lambda kept: "n3" in kept, lambda: next(clock)) == NODES[:50]
