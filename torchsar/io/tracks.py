"""Polynomials in time through an antenna's positions, as the standards' headers want them."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import Polynomial

from torchsar.scene import Array

DEGREE = 5


def fit(times: Array, positions: Array) -> list[Polynomial]:
    """One polynomial for each coordinate."""
    degree = min(DEGREE, len(np.unique(times)) - 1)
    return [Polynomial.fit(times, coordinate, degree) for coordinate in positions.T]


def coefficients(times: Array, positions: Array) -> Array:
    """`[terms, 3]`, in powers of time itself."""
    series = [polynomial.convert().coef for polynomial in fit(times, positions)]
    return np.stack([np.pad(terms, (0, DEGREE + 1 - len(terms))) for terms in series], -1)


def velocities(times: Array, positions: Array) -> Array:
    """From the polynomials where they stay within a metre of the track, which ignores its noise."""
    if not np.ptp(positions, axis=0).any():
        return np.zeros_like(positions)
    polynomials = fit(times, positions)
    if np.abs(np.stack([p(times) for p in polynomials], -1) - positions).max() < 1:
        return np.stack([p.deriv()(times) for p in polynomials], -1)
    return np.gradient(positions, times, axis=0)
