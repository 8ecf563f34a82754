"""Lays a filter out as equal blocks at equal strides, which a device can apply with no gather."""

from __future__ import annotations

import numpy as np

from torchsar.plan.decimation import Filter
from torchsar.scene import Array

_OUTPUTS = (16, 24, 32, 48, 64, 128)  # per block: fewer would leave a matrix unit idle
_PER_INPUT = 24  # what moving a windowed input costs, in multiplications


def layouts(found: Filter, order: Array) -> list[tuple[Array, int, int, int]]:
    """The fields of `records.Banded` for the filter of these inputs, and for its transpose."""
    outputs = found.first[:, None] + np.arange(found.weights.shape[1])
    inputs, values = np.broadcast_to(order[:, None], outputs.shape).ravel(), found.weights.ravel()
    sizes = len(order), len(found.kept)
    return [
        _layout(inputs, outputs.ravel(), values, sizes),
        _layout(outputs.ravel(), inputs, values, sizes[::-1]),
    ]


def _layout(
    inputs: Array, outputs: Array, values: Array, sizes: tuple[int, ...]
) -> tuple[Array, int, int, int]:
    first, last = np.full(sizes[1], sizes[0]), np.zeros(sizes[1], int)
    np.minimum.at(first, outputs, inputs)
    np.maximum.at(last, outputs, inputs)
    options, ratio = (
        [(sizes[0] * (sizes[1] + _PER_INPUT), sizes[1], sizes[0], 0, sizes[0])],
        sizes[0] / sizes[1],
    )
    # The windows drift from their outputs unless a block's sides are in the matrix's own ratio.
    for width in {least + extra for least in _OUTPUTS for extra in range(8)}:
        stride, block = max(round(width * ratio), 1), np.arange(sizes[1]) // width
        start = int((first - block * stride).min())
        window = int((last - block * stride).max()) + 1 - start
        options.append(
            ((block[-1] + 1) * window * (width + _PER_INPUT), width, stride, start, window)
        )
    _, width, stride, start, window = min(options)
    blocks, block = np.zeros((-(-sizes[1] // width), window, width)), outputs // width
    blocks[block, inputs - block * stride - start, outputs % width] = values
    return blocks, start, stride, sizes[1]
