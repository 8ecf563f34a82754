"""Designs the interpolator that reads a range profile between its bins.

The spectrum is divided by a Kaiser-Bessel kernel's transform and padded. The kernel is then applied
as one polynomial per *cell*, a fraction of a bin. More cells with fewer terms suit a loose
tolerance and fewer with more a tight one; every choice fills the same 16-real row of the table.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import iv

from torchsar.plan import costs
from torchsar.scene import Array

_PADDING = np.geomspace(1.25, 12, 40)[:, None]
_TERMS = np.array([2, 4, 8])
_BAND = np.cos(np.pi * (np.arange(24) + 0.5) / 24)[::-1]  # where it is fitted; 1 is the band's edge
_POSITIONS = chebyshev.chebpts1(16)  # in a cell, from -1 to 1: a fit on these ripples evenly
# Pixels may all fall on one position in their cells, so the worst position counts. It alone may
# use the 2 dB that the budget holds in reserve.
_RESERVE = 0.8


@dataclass(frozen=True)
class Choice:
    padding: float
    taps: int
    terms: int


@dataclass(frozen=True)
class Readout:
    length: int  # of the padded spectrum
    kernel: Array  # [taps, cells, terms]
    weights: Array  # [frequencies]
    error: float


def overhang(terms: int) -> float:
    """How far past its cell a polynomial may be read, so that neighbouring pixels can share it."""
    return 0.1 if terms == 4 else 0.0


def choose(
    budget: float, count: float, rows: float, bins: float, blocks: float, pairs: float, across: bool
) -> Choice:
    """The cheapest interpolator that should meet the budget.

    Args:
        count: frequencies per pulse.
        rows: pulses to transform.
        bins: how many unpadded bins a block spans.
        blocks: block-pulse pairs.
        pairs: pixel-pulse pairs.
        across: whether the grid's rows run across the look.
    """
    # A Chebyshev fit's largest error on a tone, averaged over the band.
    scale = [2 / math.factorial(d) / math.sqrt(2 * d + 1) for d in _TERMS]
    fit = _RESERVE * np.array(scale) * (np.pi * _TERMS / (32 * _PADDING)) ** _TERMS
    left = np.maximum(budget - fit, 1e-30)
    taps = np.maximum(np.ceil(np.log(3 / left) / (np.pi * np.sqrt(1 - 1 / _PADDING))), 2)
    cost = (
        rows * costs.transform(_PADDING * count)
        + blocks * costs.block(_PADDING * bins, taps)
        + pairs * np.array([costs.pair(terms, True, across) for terms in _TERMS])
    )
    row, column = np.unravel_index(np.where(taps <= 16, cost, np.inf).argmin(), cost.shape)
    return Choice(float(_PADDING[row, 0]), int(taps[row, column]), int(_TERMS[column]))


def design(choice: Choice, count: int, budget: float, power: Array) -> Readout:
    """Build the choice, padding further until its measured error meets the budget.

    `power` is the window's over the band: one that favours the edges leaves a larger error.
    """
    length, taps = int(costs.fft_size(choice.padding * count)), choice.taps
    while True:
        kernel, weights, errors = _design(count, length, taps, choice.terms)
        spread = np.interp(np.linspace(0, 1, len(power)), np.linspace(0, 1, count), errors)
        error = math.sqrt(max(errors.mean(), spread @ power / max(power.sum(), 1e-300)))
        if error <= budget or length > 64 * count + 64:
            return Readout(length, kernel, weights, error)
        if error > 1.5 * budget and length < 2 * choice.padding * count:
            taps = min(taps + 1, 24)
        length = int(costs.fft_size(length + 1))


@lru_cache(64)
def _design(count: int, length: int, taps: int, terms: int) -> tuple[Array, Array, Array]:
    """The kernel's polynomials, the spectrum's weights, and each frequency's squared error."""
    cells, edge = 8 // terms, max(count // 2, 1) / length
    # A read at `t` takes `taps` bins from `floor(t + 1 - taps / 2)`; this is the fraction dropped.
    within = _POSITIONS * (1 + 0.8 * overhang(terms))  # few reads go the whole way
    position = (np.arange(cells)[:, None] + (1 + within) / 2) / cells
    distance = (np.arange(taps) + 1 - taps / 2)[:, None, None] - position
    beta = np.pi * np.sqrt(max((taps * (1 - edge)) ** 2 - 0.8, 1.0))
    # Past its ends, the kernel goes on as the entire function that it is.
    exact = iv(0, beta * np.sqrt(1 - (2 * distance / taps) ** 2 + 0j)).real / np.i0(beta)

    powers = (within[:, None] / 2) ** np.arange(terms)
    kernel = exact @ np.linalg.pinv(powers).T
    tones = np.exp(2j * np.pi * edge * _BAND[:, None, None, None] * distance)
    response = (tones * (kernel @ powers.T)).sum(1)  # [frequency, cell, position]
    gain = response.real.mean((1, 2))
    errors = np.abs(response / gain[:, None, None] - 1).reshape(len(_BAND), -1) ** 2
    worst = errors[:, (np.sqrt(1 - _BAND**2) @ errors).argmax()]
    errors = np.maximum(errors.mean(1), _RESERVE**2 * worst)

    band = (np.arange(count) - count // 2) / (edge * length)
    weights = np.exp(-chebyshev.chebval(band, chebyshev.chebfit(_BAND, np.log(gain), 22)))
    return kernel, weights, np.interp(band, _BAND, errors)
