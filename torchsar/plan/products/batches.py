"""Cuts a plan's tables into batches of equal shapes, whose largest operand has a given size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from torchsar.products.records import Branch, Direct, Separable, Split
from torchsar.scene import Array

_NODE_AXES = {"twist": 0, "turns": 0}  # every other table has its nodes second to last


class Batches:
    """Each level takes as many of a node's children at once as fit, with all that lies below them.

    Args:
        ramps: each level's `[3, children, pulses]` table.
        last: the last stage's tables.
        operands: the size of the last stage's largest operand, over all the tiles.
        most: the size that a batch's operands should keep under.
        upload: makes a tensor of a table.
    """

    def __init__(
        self,
        levels: Sequence[Split],
        ramps: Sequence[Array],
        last: dict[str, Array],
        operands: float,
        most: float,
        upload: Callable[[Array], Tensor],
    ) -> None:
        self.ramps, self.upload = ramps, upload
        self.last = {name: np.ascontiguousarray(table) for name, table in last.items()}
        self.families = [math.prod(level.factors) for level in levels]
        self.items = nodes = levels[0].tiles // self.families[0]
        sizes = [ramp[0].size * len(level.n) for ramp, level in zip(ramps, levels, strict=True)]
        self.groups, self.operand = [], 0.0
        for depth, (level, family) in enumerate(zip(levels, self.families, strict=True)):
            each = max(*sizes[depth:], operands) / level.tiles
            divisors = (n for n in range(1, family + 1) if family % n == 0)
            self.groups.append(max((n for n in divisors if nodes * n * each <= most), default=1))
            nodes *= self.groups[-1]
            self.operand = max(self.operand, sizes[depth] * nodes / level.tiles)
        self.count = levels[-1].tiles // nodes
        self.operand = max(self.operand, operands / self.count)

    def branches(self, depth: int = 0, parents: Array | None = None) -> tuple[Branch, ...]:
        family, found = self.families[depth], []
        parents = np.arange(self.items) if parents is None else parents
        children = parents[:, None] * family + np.arange(family)
        for part in np.split(children, family // self.groups[depth], 1):
            nodes, deeper = part.ravel(), depth + 1 < len(self.families)
            below = self.branches(depth + 1, nodes) if deeper else self._tiles(nodes)
            found.append(Branch(self.upload(self.ramps[depth][:, part]), below))
        return tuple(found)

    def _tiles(self, nodes: Array) -> Separable | Direct:
        made = {
            name: self.upload(table.take(nodes, _NODE_AXES.get(name, -2)))
            for name, table in self.last.items()
        }
        if "twist" in made:
            return Separable(**made)
        return Direct(beam=made.pop("beam", None), **made)
