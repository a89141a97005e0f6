"""A bounding volume hierarchy that is walked without a stack.

Nodes lie in depth-first order, so a node's first child is the next row. Each row holds a box
(low, high), the size of the node's subtree and, for a leaf, its shape. A ray that misses the box
jumps over the subtree.
"""

import numpy as np

LOW, HIGH, SUBTREE_SIZE, SHAPE = 0, 3, 6, 7  # Columns of a row.
NO_SHAPE = -1


def build_hierarchy(boxes: np.ndarray) -> np.ndarray:
    """The node table for shapes whose bounds are `boxes`, of shape (count, 2, 3)."""

    def subtree(members: np.ndarray) -> list[list[float]]:
        box = [*boxes[members, 0].min(axis=0), *boxes[members, 1].max(axis=0)]
        if len(members) == 1:
            return [[*box, 1, members[0]]]
        left, right = cheapest_split(boxes[members])
        below = subtree(members[left]) + subtree(members[right])
        return [[*box, 1 + len(below), NO_SHAPE], *below]

    return np.array(subtree(np.arange(len(boxes))), np.float32)


def cheapest_split(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two groups of indices, chosen by the surface area heuristic among all axis-wise cuts."""
    orders = np.argsort(boxes.mean(axis=1), axis=0, kind="stable").T
    costs = np.array(
        [
            prefix_costs(boxes[order[:-1]]) + prefix_costs(boxes[order[:0:-1]])[::-1]
            for order in orders
        ]
    )
    axis, last_left = np.unravel_index(costs.argmin(), costs.shape)
    return orders[axis, : last_left + 1], orders[axis, last_left + 1 :]


def prefix_costs(boxes: np.ndarray) -> np.ndarray:
    """The cost of grouping the first 1, 2, ... boxes: the odds of a hit grow with the area."""
    x, y, z = (np.maximum.accumulate(boxes[:, 1]) - np.minimum.accumulate(boxes[:, 0])).T
    return (x * y + y * z + z * x) * np.arange(1, len(boxes) + 1)
