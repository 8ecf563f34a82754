"""What each stage costs, in nanoseconds on one core. Only the ratios steer the planner.

The figures were fitted to the C++ kernels in complex64, on two AVX2 cores. Arguments may be arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from torchsar.memory import HEAP_BLOCK
from torchsar.scene import Array

Number = Any  # a number, or an array of them

LEVEL = 120e3  # Python's share of one level
BLOCK_COLUMNS = 16  # as in csrc/common/jobs.h
_STRIP = 24  # frequencies that decimation handles at once
_PAIR = {2: 0.95, 4: 1.2, 8: 1.75}  # per pixel and pulse, by polynomial terms
_SHARED_CUBIC = 0.85  # in place of that, where rows run across the look
_CLOSED_FORM = 1.5  # more per pair, where a block is too large for the range series

# Lengths that torch.fft transforms at close to its best rate.
FFT_SIZES = np.sort(np.outer([1, 3, 5, 7, 9, 15, 21, 25, 35, 45, 75], 8 << np.arange(30)), None)


def fft_size(least: Number) -> Array:
    return FFT_SIZES[np.searchsorted(FFT_SIZES, least).clip(max=len(FFT_SIZES) - 1)]


def held(samples: Number) -> Array:
    """Working memory. What the heap does not keep takes fresh pages with every call."""
    return 0.5 * samples + 3.5 * np.maximum(samples - HEAP_BLOCK / 8, 0)


def transform(length: Number) -> Array:
    """One row's FFT, and the pass that fills it."""
    return 30 + length * (3.7 + 0.055 * np.maximum(np.log2(length) - 7.5, 0) ** 2)


def gate(parents: Number, children: Number, pulses: Number, length: Number, strip: Number) -> Array:
    return 2 * LEVEL + pulses * (
        parents * transform(length) + children * (transform(strip) + 0.7 * strip)
    )


def decimate(children: Number, pulses: Number, frequencies: Number, taps: Number) -> Array:
    columns = np.ceil(frequencies / _STRIP) * _STRIP
    return LEVEL + pulses * (40 * taps + children * (20 + columns * (1.12 + 0.045 * taps)))


def pair(terms: int, series: bool, across: bool) -> float:
    read = _SHARED_CUBIC if across and terms == 4 else _PAIR[terms]
    return read if series else read + _CLOSED_FORM


def block(bins: Number, taps: Number) -> Array:
    """One block and pulse, apart from its pixels: the sighting, and the table over `bins`."""
    return 90 + 0.46 * taps * np.minimum(bins + 3, 1024)


def polar(
    tiles: Number, pulses: Number, columns: Number, area: Number, pixels: Number, taps: int
) -> Array:
    """Resampling, a transform of this area in each tile, and reading the pixels."""
    passes = pulses * columns * (3.6 + 1.1 * taps) + 60 * (pulses + columns)
    transforms = area * (7.4 + 0.25 * np.clip(np.log2(area) - 16.5, 0, 3.5) ** 2)
    return 4 * LEVEL + tiles * (passes + transforms) + pixels * (11 + 0.15 * taps**2)
