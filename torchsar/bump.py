"""Designs the interpolator of polar format and range migration: a polynomial in `1 - z^2`.

It is much like a Kaiser-Bessel kernel. It is not flat, so whoever uses it divides the other
domain by its response. `occupancy` is the share of that domain's period which holds the signal.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, legendre, polynomial
from numpy.typing import NDArray

TAPS = (4, 6, 8, 12)  # as in csrc/cpu/simd.h

_OCCUPANCIES = np.round(np.arange(0.86, 0.19, -0.02), 2)
_LEAST_USEFUL = 0.62  # below this occupancy, more taps cost less than more padding
_MOST_ROUNDING = 6.5e-6  # so that `project` stays the adjoint to 1e-5
_INVERSE_SHARE, _MOST_DEGREE = 1 / 8, 19  # of the budget, and of the polynomial that may spend it
_NODES, _NODE_WEIGHTS = legendre.leggauss(48)
_FRACTIONS = np.linspace(0, 0.5, 13)  # the other half mirrors these


@dataclass(frozen=True)
class Bump:
    coefficients: tuple[float, ...]  # of y, y^2 and so on; as many as it has taps
    occupancy: float
    error: float  # rms over the band, or half of that at its edge if that is more
    magnification: float  # by its weights, of the rounding in a transform

    @property
    def taps(self) -> int:
        return len(self.coefficients)

    def __call__(self, distance: NDArray) -> NDArray:
        """The weights at these distances, in cells."""
        y = np.maximum(1 - (2 * distance / self.taps) ** 2, 0)
        return y * polynomial.polyval(y, self.coefficients)

    def response(self, frequency: NDArray) -> NDArray:
        """Its gain for a tone of `frequency` turns per cell."""
        half = self.taps / 2
        waves = np.cos(2 * np.pi * half * np.multiply.outer(frequency, _NODES))
        return waves @ (half * _NODE_WEIGHTS * self(half * _NODES))

    def weights(self, count: int, period: int) -> NDArray:
        """One over its response, for `count` bins about the zero of a period. Bin `count // 2` is
        that zero. Bins past the occupancy hold no signal, and get the edge's weight."""
        edge = self.occupancy / 2
        return 1 / self.response(((np.arange(count) - count // 2) / period).clip(-edge, edge))

    def inverse(self, budget: float) -> NDArray:
        """One over its response, as a polynomial in the square of twice the frequency, for a
        budget no tighter than the one that it was chosen for."""
        fits = (_inverse(self, degree) for degree in range(2, _MOST_DEGREE + 1))
        return next(fit for fit, miss in fits if miss <= _INVERSE_SHARE * budget).convert().coef


@cache
def _inverse(bump: Bump, degree: int) -> tuple[polynomial.Polynomial, float]:
    """A fit for `Bump.inverse`, and its largest relative error."""
    square = (1 + chebyshev.chebpts1(40)) / 2 * bump.occupancy**2
    response = bump.response(np.sqrt(square) / 2)
    fit = polynomial.Polynomial.fit(square, 1 / response, degree, w=response)
    return fit, float(np.abs(fit(square) * response - 1).max())


@cache
def design(taps: int, occupancy: float, epsilon: float = 2.0**-23) -> Bump:
    """The bump with the least error over the band, in a dtype of that `epsilon`."""
    band = occupancy / 2 * np.sin(np.linspace(0, np.pi / 2, 17))  # crowded at the edge
    distance = np.arange(1 - taps // 2, 1 + taps // 2) - _FRACTIONS[:, None]
    powers = np.arange(1, taps + 1)
    terms = np.maximum(1 - (2 * distance / taps) ** 2, 0)[..., None] ** powers
    gains = (np.exp(2j * np.pi * band[:, None, None, None] * distance[:, None]) @ terms)[:, :, 0]
    waves = np.cos(np.pi * taps * np.outer(band, _NODES))
    responses = taps / 2 * waves * _NODE_WEIGHTS @ (1 - _NODES[:, None] ** 2) ** powers
    rounding = epsilon / 4 * np.sqrt((terms**2).sum(1).mean(0))
    # The error is relative to the response, which is first taken to be a Gaussian's.
    response = np.exp(-1.7 * taps * band**2)
    for _ in range(3):
        misses = ((gains - responses[:, None]) / response[:, None, None]).reshape(-1, taps)
        # Large coefficients that cancel would round badly.
        ridge = np.diag(rounding * np.linalg.norm(1 / response) * np.sqrt(len(_FRACTIONS)))
        scale = (responses / response[:, None]).mean(0)
        system = np.vstack([misses.real, misses.imag, ridge, scale])
        coefficients = np.linalg.lstsq(system, np.arange(len(system)) == len(system) - 1, 1e-15)[0]
        response = responses @ coefficients
    coefficients, response = coefficients / response[0], response / response[0]
    squares = np.abs(gains @ coefficients / response[:, None] - 1) ** 2
    squares += ((rounding * coefficients) ** 2).sum() / response[:, None] ** 2
    worst = max(0.8 * squares.mean(0).max(), squares.mean(), squares.mean(1).max() / 4)
    magnification = float(np.sqrt(np.diff(band) @ response[1:] ** -2 / band[-1]))
    return Bump(tuple(coefficients.tolist()), occupancy, float(np.sqrt(worst)), magnification)


def choose(budget: float, epsilon: float) -> Bump | None:
    """A cheap interpolator whose error meets the budget, if there is one.

    Its weights along both axes of a transform magnify that transform's rounding.
    """
    for taps in TAPS:
        useful = _OCCUPANCIES[(taps == TAPS[-1]) | (_OCCUPANCIES >= _LEAST_USEFUL)]
        # Its error is above this, which saves designing most of them.
        floor = 0.1 * np.exp(-np.pi * taps * np.sqrt(1 - useful))
        for occupancy in useful[floor <= budget].tolist():
            bump = design(taps, occupancy, epsilon)
            rounding = epsilon * bump.magnification**2
            meets = rounding <= _MOST_ROUNDING and np.hypot(bump.error, rounding) <= budget
            if meets and _inverse(bump, _MOST_DEGREE)[1] <= _INVERSE_SHARE * budget:
                return bump
    return None
