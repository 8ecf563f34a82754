"""Searches for the cheapest sequence of levels under a cost model.

A partial plan is a count of tiles across and along the image, with the pulses and frequencies that
each tile holds. Every round tries each move on each partial plan, and keeps the most promising plan
for each count of tiles. A subclass says what the moves and the endings are, and what they cost.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchsar.plan.estimates import Estimates
from torchsar.scene import Array

COUNTS = np.unique(np.outer(np.outer(2 ** np.arange(20), 3 ** np.arange(5)), [1, 5]))
_MOST_LEVELS = 12


@dataclass(frozen=True)
class Step:
    counts: tuple[int, int]
    kind: int  # of move or ending
    sway: float  # the cycles that a decimation should add


class Plans(NamedTuple):
    """Partial plans, as parallel arrays."""

    size: Array  # index into the table of tile counts
    pulses: Array
    frequencies: Array
    band: Array  # as a multiple of the root's
    cost: Array
    held: Array  # samples in working memory
    kind: Array  # of the latest move
    previous: Array  # index into the round before

    def take(self, which: Array) -> Plans:
        return Plans(*(column[which] for column in self))

    @classmethod
    def join(cls, parts: Iterable[Plans]) -> Plans:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Search:
    tiles: Array  # for each entry of the table
    sway: Array  # likewise
    future: float  # about what a sample will cost in all the levels that follow

    def __init__(self, estimates: Estimates, across: Array, along: Array) -> None:
        self.estimates, self.axes = estimates, (across, along)
        self.across, self.along = across.repeat(len(along)), np.tile(along, len(across))

    def best(self, limit: float) -> tuple[list[Step], float]:
        """The cheapest plan under `limit`, or no steps if there is none, and its cost."""
        root = self.estimates.pulses
        start = 0, len(root), root.count, 1.0, 0.0, 0.0, 0, 0
        rounds, steps = [Plans(*(np.array([value]) for value in start))], []
        while len(rounds[-1].cost):
            ends = self._endings(rounds[-1])
            if ends.cost.min(initial=limit) < limit:
                limit, steps = ends.cost.min(), self._trace([*rounds, ends], ends.cost.argmin())
            if len(rounds) > _MOST_LEVELS:
                break
            plans = self._moves(rounds[-1])
            rounds.append(self._promising(plans.take(self._least(plans) < limit)))
        return steps, float(limit)

    def _moves(self, plans: Plans) -> Plans:
        raise NotImplementedError

    def _endings(self, plans: Plans) -> Plans:
        """Whole plans."""
        raise NotImplementedError

    def _least(self, plans: Plans) -> Array:
        """What each will cost at the least, once it is whole."""
        return plans.cost

    def _family(self, plans: Plans) -> Array:
        """A number from 0 to 3. Plans compete with those of their own family."""
        return plans.kind

    def _split(self, plans: Plans, splits: list[tuple[int, int]]) -> tuple[Plans, Array]:
        """Each plan under each split that the table has, and the table's entry for the result."""
        index, valid = [], np.ones((len(plans.size), len(splits)), bool)
        for axis, counts, factors in zip(
            self.axes, (self.across, self.along), np.array(splits).T, strict=True
        ):
            wanted = counts[plans.size, None] * factors
            index.append(np.searchsorted(axis, wanted).clip(max=len(axis) - 1))
            valid &= axis[index[-1]] == wanted
        previous = valid.nonzero()[0]
        sizes = (index[0] * len(self.axes[1]) + index[1])[valid]
        return plans.take(previous)._replace(previous=previous), sizes

    def _promising(self, plans: Plans) -> Plans:
        score = plans.cost + self.future * self.tiles[plans.size] * plans.pulses * plans.frequencies
        group = 4 * plans.size + self._family(plans)
        best = np.full(4 * len(self.tiles), np.inf)
        np.minimum.at(best, group, score)
        winners = np.flatnonzero(score == best[group])
        return plans.take(winners[np.unique(group[winners], return_index=True)[1]])

    def _trace(self, rounds: list[Plans], index: np.intp) -> list[Step]:
        steps = []
        for plans in reversed(rounds[1:]):
            size = plans.size[index]
            counts = int(self.across[size]), int(self.along[size])
            steps.append(Step(counts, int(plans.kind[index]), float(self.sway[size])))
            index = plans.previous[index]
        return steps[::-1]
