"""What each stage costs, in nanoseconds on one core. Only the ratios steer the planner.

The figures were fitted to the C++ kernels in complex64 with AVX2. Arguments may be arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from torchsar.scene import Array

Number = Any  # a number, or an array of them

LEVEL = 80e3  # Python's share of one level
HELD = 4.0  # a sample of working memory, whose pages are fresh with every call
BLOCK_COLUMNS = 16  # as in csrc/common/jobs.h
_STRIP = 24  # frequencies that decimation handles at once
_PAIR = {2: 0.8, 4: 1.0, 8: 1.45}  # per pixel and pulse, by polynomial terms
_CLOSED_FORM = 1.3  # more per pair, where a block is too large for the range series

# Lengths that torch.fft transforms at close to its best rate.
FFT_SIZES = np.sort(np.outer([1, 3, 5, 7, 9, 15, 21, 25, 35, 45, 75], 8 << np.arange(30)), None)


def fft_size(least: Number) -> Array:
    return FFT_SIZES[np.searchsorted(FFT_SIZES, least).clip(max=len(FFT_SIZES) - 1)]


def transform(length: Number) -> Array:
    """One row's FFT, and the pass that fills it."""
    return 40 + length * (2.6 + 0.04 * np.maximum(np.log2(length) - 7.5, 0) ** 2)


def gate(parents: Number, children: Number, pulses: Number, length: Number, strip: Number) -> Array:
    return LEVEL + pulses * (
        parents * transform(length) + children * (transform(strip) + 0.8 * strip)
    )


def decimate(children: Number, pulses: Number, frequencies: Number, taps: Number) -> Array:
    columns = np.ceil(frequencies / _STRIP) * _STRIP
    return LEVEL + children * pulses * (50 + columns * (0.95 + 0.055 * (taps + 3)))


def pair(terms: int, series: Number) -> Array:
    return _PAIR[terms] + np.where(series, 0, _CLOSED_FORM)


def block(bins: Number, taps: Number) -> Array:
    """One block and pulse, apart from its pixels: the sighting, and the table over `bins`."""
    return 55 + 0.33 * taps * np.minimum(bins + 3, 1024)


def polar(
    tiles: Number, pulses: Number, columns: Number, area: Number, pixels: Number, taps: int
) -> Array:
    """Resampling, a transform of this area in each tile, and reading the pixels."""
    passes = 2 * pulses * columns * (1.3 + 0.3 * taps) + 60 * (pulses + columns)
    transforms = area * (4.6 + 0.35 * np.clip(np.log2(area) - 16.5, 0, 3.5) ** 2) + 60 * np.sqrt(
        area
    )
    return 2 * LEVEL + tiles * (passes + transforms) + pixels * (13 + 0.13 * taps**2)
