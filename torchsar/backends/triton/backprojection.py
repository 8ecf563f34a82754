"""Backprojection and its transpose. A fixed set of programs shares out the blocks of pixels."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsar.backends.triton import common
from torchsar.backends.triton.common import (
    Result,
    add_complex_atomically,
    load_complex,
    modulo,
    multiply,
    phasor,
    put_complex,
    strided,
    take,
)
from torchsar.backends.triton.sight import (
    AIMED,
    FIELDS,
    aim,
    beam_weight,
    by_series,
    closely,
    position,
)

_MOST_PROGRAMS = 4096  # each has its own scratch memory
_ROWS, _COLUMNS = tl.constexpr(16), tl.constexpr(16)


def backproject(source: Tensor, target: Tensor, *tables_and_adjoint: Any) -> None:
    tiles, reference, antennas, band, frame, field, shear, kernel = tables_and_adjoint[:8]
    tile_rows, tile_columns, block_rows, phase_error, _, adjoint = tables_and_adjoint[8:]
    profiles, image = (target, source) if adjoint else (source, target)
    (layers, nodes, pulses, period), (taps, cells, terms) = profiles.shape, kernel.shape
    block_rows = min(block_rows, _ROWS.value)
    per_tile = triton.cdiv(tile_rows, block_rows) * triton.cdiv(tile_columns, _COLUMNS.value)
    blocks = layers * nodes * per_tile
    programs = min(blocks, _MOST_PROGRAMS)
    common.launch(
        _backproject, programs,
        *strided(profiles), *strided(image), *strided(reference), *strided(antennas),
        *strided(band), *strided(field),
        *(table.contiguous() for table in (tiles, frame, shear, kernel)),
        kernel.new_empty(programs, FIELDS.value, AIMED.value),
        kernel.new_empty(programs, AIMED.value, dtype=torch.int32),
        blocks, per_tile, nodes, pulses, period, image.shape[2], block_rows, phase_error,
        ADJOINT=adjoint, GIVEN=0 if field is None else field.shape[3], LEGS=antennas.shape[1],
        BEAM=band.shape[1] > 2, TAPS=taps, CELLS=cells, TERMS=terms,
        PULSES=_pulses_at_once(profiles), num_warps=8,
    )  # fmt: skip


def _pulses_at_once(profiles: Tensor) -> int:
    """A GPU is short of registers. The interpreter pays by the operation, whatever its size."""
    return 64 if profiles.is_cpu else 2


@triton.jit
def _coordinates(
    field: tl.tensor,
    f: tl.tuple,
    item: tl.tensor,
    i: tl.tensor,
    j: tl.tensor,
    height: tl.tensor,
    GIVEN: tl.constexpr,
) -> Result:
    """Lanes that fall outside the image borrow from its nearest pixel."""
    a, b, c = i.to(tl.float64), j.to(tl.float64), tl.zeros(i.shape, tl.float64)
    if GIVEN > 0:
        at = field + item * f[0] + tl.minimum(tl.maximum(i, 0), height - 1) * f[1] + j * f[2]
        c = tl.load(at + (GIVEN - 1) * f[3])
        if GIVEN == 3:
            a, b = tl.load(at), tl.load(at + f[3])
    return a, b, c


@triton.jit
def _centred(values: tl.tensor) -> Result:
    """The middle of the values, and each one's offset from it."""
    middle = (tl.min(values) + tl.max(values)) / 2
    return middle, values - middle


@triton.jit
def _point(frame: tl.tensor, a: tl.tensor, b: tl.tensor, c: tl.tensor) -> Result:
    return (
        tl.load(frame) + position(frame, a, b, c, 0),
        tl.load(frame + 1) + position(frame, a, b, c, 1),
        tl.load(frame + 2) + position(frame, a, b, c, 2),
    )


@triton.jit
def _weight(
    kernel: tl.tensor,
    part: tl.tensor,
    fraction: tl.tensor,
    CELLS: tl.constexpr,
    TERMS: tl.constexpr,
) -> Result:
    """One tap's weight, from its polynomial for each pixel's cell."""
    weight = tl.zeros_like(fraction)
    for cell in tl.static_range(CELLS):
        value = tl.zeros_like(fraction) + tl.load(kernel + cell * TERMS + TERMS - 1)
        for term in tl.static_range(TERMS - 2, -1, -1):
            value = value * fraction + tl.load(kernel + cell * TERMS + term)
        weight = tl.where(part == cell, value, weight)
    return weight


@triton.jit
def _visit(
    row: tl.tensor,
    used: tl.tensor,
    spot: tl.tuple,
    re: tl.tensor,
    im: tl.tensor,
    kernel: tl.tensor,
    period: tl.tensor,
    ADJOINT: tl.constexpr,
    TAPS: tl.constexpr,
    CELLS: tl.constexpr,
    TERMS: tl.constexpr,
) -> Result:
    """Add the profiles' values to the pixels `re` and `im` or, in the adjoint, the other way."""
    origin, cells, turns, gain = spot
    cell = tl.floor(cells)
    fraction, part = cells - cell - 0.5, cell.to(tl.int32) & (CELLS - 1)
    index = modulo(origin + (cell.to(tl.int32) >> (CELLS // 2)), period)  # of 1, 2 or 4 cells
    cos, sin = phasor(turns)
    cos, sin = cos * gain, sin * gain
    if ADJOINT:
        value_re, value_im = multiply(re, im, cos, -sin)
    else:
        value_re, value_im = tl.zeros_like(cos), tl.zeros_like(cos)
    for tap in tl.static_range(TAPS):
        weight = _weight(kernel + tap * CELLS * TERMS, part, fraction, CELLS, TERMS)
        if ADJOINT:
            add_complex_atomically(row + 2 * index, weight * value_re, weight * value_im, used)
        else:
            bin_re, bin_im = load_complex(row + 2 * index, used)
            value_re, value_im = value_re + weight * bin_re, value_im + weight * bin_im
        index = tl.where(index + 1 == period, 0, index + 1)
    if not ADJOINT:
        value_re, value_im = multiply(value_re, value_im, cos, sin)
        re, im = re + tl.sum(value_re, 0, keep_dims=True), im + tl.sum(value_im, 0, keep_dims=True)
    return re, im


@triton.jit
def _backproject(
    profiles: tl.tensor,
    s: tl.tuple,
    image: tl.tensor,
    d: tl.tuple,
    reference: tl.tensor,
    r: tl.tuple,
    antennas: tl.tensor,
    n: tl.tuple,
    band: tl.tensor,
    b: tl.tuple,
    field: tl.tensor,
    f: tl.tuple,
    tiles: tl.tensor,
    frames: tl.tensor,
    shear: tl.tensor,
    kernel: tl.tensor,
    scratch: tl.tensor,
    origins: tl.tensor,
    blocks: tl.tensor,
    per_tile: tl.tensor,
    nodes: tl.tensor,
    pulses: tl.tensor,
    period: tl.tensor,
    height: tl.tensor,
    block_rows: tl.tensor,
    phase_error: tl.tensor,
    ADJOINT: tl.constexpr,
    GIVEN: tl.constexpr,
    LEGS: tl.constexpr,
    BEAM: tl.constexpr,
    TAPS: tl.constexpr,
    CELLS: tl.constexpr,
    TERMS: tl.constexpr,
    PULSES: tl.constexpr,
) -> Result:
    REAL: tl.constexpr = profiles.dtype.element_ty
    block, lane = tl.program_id(0).to(tl.int64), tl.arange(0, _ROWS * _COLUMNS)[None, :]
    scratch, origins = scratch + block * FIELDS * AIMED, origins + block * AIMED
    while block < blocks:
        within, rest = take(block, per_tile)
        node, layer = take(rest, nodes)
        tile = tiles + 5 * node
        item, top, right = tl.load(tile), tl.load(tile + 1), tl.load(tile + 4)
        rows = tl.load(tile + 2) - top
        across = (rows + block_rows - 1) // block_rows
        down, strip = take(within, across)
        left = tl.load(tile + 3) + strip * _COLUMNS
        if left < right:
            u, bottom = (
                top + down * rows // across + lane // _COLUMNS,
                top + (down + 1) * rows // across,
            )
            j = tl.minimum(left + lane % _COLUMNS, right - 1)
            i = tl.minimum(u, bottom - 1) + tl.load(shear + j)
            inside = (u < bottom) & (left + lane % _COLUMNS < right) & (i >= 0) & (i < height)
            pixels = image + layer * d[0] + item * d[1] + i * d[2] + j * d[3]

            frame, pair = frames + 12 * item, antennas + item * n[0]
            wide_a, wide_b, wide_c = _coordinates(field, f, item, i, j, height, GIVEN)
            middle_a, da = _centred(wide_a)
            middle_b, db = _centred(wide_b)
            middle_c, dc = _centred(wide_c)
            square = tl.zeros_like(da)
            for axis in tl.static_range(3):
                square += position(frame, da, db, dc, axis) * position(frame, da, db, dc, axis)
            offsets = da.to(REAL), db.to(REAL), dc.to(REAL), square.to(REAL)
            reach = tl.max(da), tl.max(db), tl.max(dc), tl.max(square)
            center, point = (
                _point(frame, middle_a, middle_b, middle_c),
                _point(frame, wide_a, wide_b, wide_c),
            )
            tables = reference + node * r[0], band + item * b[0], b[1]

            re, im = load_complex(pixels, inside & ADJOINT)
            start = tl.zeros_like(block)
            while start < pulses:
                aimed = tl.minimum(start + tl.arange(0, AIMED), pulses - 1)
                tl.debug_barrier()
                error = aim(
                    scratch,
                    origins,
                    frame,
                    center,
                    reach,
                    pair,
                    n,
                    tables,
                    aimed,
                    period,
                    LEGS,
                    TAPS,
                    CELLS,
                )
                tl.debug_barrier()
                first = start
                while first < tl.minimum(start + AIMED, pulses):
                    pulse = first + tl.arange(0, PULSES)[:, None]
                    used, pulse = inside & (pulse < pulses), tl.minimum(pulse, pulses - 1)
                    if error <= phase_error:
                        origin, cells, turns = by_series(
                            scratch, origins, pulse - start, offsets, LEGS
                        )
                    else:
                        origin, cells, turns = closely(
                            point, pair, n, tables, pulse, period, LEGS, TAPS, CELLS, REAL
                        )
                    gain = beam_weight(point, pair, n, tables, pulse, REAL) if BEAM else 1.0
                    row = profiles + layer * s[0] + node * s[1] + pulse * s[2]
                    re, im = _visit(
                        row,
                        used,
                        (origin, cells, turns, gain),
                        re,
                        im,
                        kernel,
                        period,
                        ADJOINT,
                        TAPS,
                        CELLS,
                        TERMS,
                    )
                    first += PULSES
                start += AIMED
            if not ADJOINT:
                put_complex(pixels, re, im, inside, True)
        block += tl.num_programs(0)
