"""Putting items in the order that a table of transitions likes best."""

import numpy as np

MAX_EXACT = 12


def best_order(scores: np.ndarray) -> np.ndarray:
    """The order with the highest sum of `scores` [N,N] between neighbours and of the arrow of time between all pairs.

    It is exact for up to MAX_EXACT items, and found by local moves above.
    """
    return _by_subsets(scores) if len(scores) <= MAX_EXACT else _by_insertion(scores)


def _arrows(scores: np.ndarray) -> np.ndarray:
    return scores - scores.T


def _by_subsets(scores: np.ndarray) -> np.ndarray:
    """For every set and its last member, the best value of putting that set first."""
    count = len(scores)
    items, bits = np.arange(count), 1 << np.arange(count)
    members = (np.arange(1 << count)[:, None] & bits) > 0
    after_all = members @ _arrows(scores)
    value, before = np.full(members.shape, -np.inf), np.zeros(members.shape, int)
    value[bits, items] = 0
    for size in range(2, count + 1):
        sets, last = np.nonzero(members & (members.sum(1, keepdims=True) == size))
        options = value[sets ^ bits[last]] + scores.T[last]
        value[sets, last], before[sets, last] = options.max(1) + after_all[sets, last], options.argmax(1)
    remaining, order = (1 << count) - 1, [int(value[-1].argmax())]
    while len(order) < count:
        remaining, order = remaining ^ bits[order[0]], [before[remaining, order[0]], *order]
    return np.array(order)


def _by_insertion(scores: np.ndarray) -> np.ndarray:
    """Take each item out and put it back where it adds most, until nothing moves."""
    arrows = _arrows(scores)
    order = np.argsort(-arrows.sum(1))
    for _ in range(len(scores)):
        was = order
        for item in was:
            rest = order[order != item]
            gain = np.r_[0, 2 * arrows[rest, item].cumsum()] + np.r_[0, scores[rest, item]]
            gain += np.r_[scores[item, rest], 0]
            gain[1:-1] -= scores[rest[:-1], rest[1:]]
            order = np.insert(rest, gain.argmax(), item)
        if np.array_equal(order, was):
            break
    return order


def kendall(order: np.ndarray) -> float:
    """Of an order whose right answer is 0, 1, 2, ..."""
    return float(np.sign(order - order[:, None])[np.triu_indices(len(order), 1)].mean())


def spearman(order: np.ndarray) -> float:
    return float(np.corrcoef(order, np.arange(len(order)))[0, 1])


def edit_distance(order: np.ndarray) -> int:
    """Levenshtein's, to 0, 1, 2, ..."""
    indices = np.arange(len(order) + 1)
    row = indices
    for done, item in enumerate(order, 1):
        row = np.r_[done, np.minimum(row[1:] + 1, row[:-1] + (item != indices[:-1]))]
        row = np.minimum.accumulate(row - indices) + indices
    return int(row[-1])
