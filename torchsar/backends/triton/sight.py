"""Where a block's pixels lie in a run of pulses: the formulas of csrc/common/block.h.

`aim` does the float64 work, a pulse to a thread, and leaves small coefficients in the program's
scratch memory. `by_series` reads them back for every pixel. `closely` is the float64 fallback.
"""

import triton
import triton.language as tl

from torchsar.backends.triton.common import Result, modulo, phasor, wrap

AIMED = tl.constexpr(128)  # pulses at a time
FIELDS = tl.constexpr(12)  # per pulse: phase, its rate, cell, its rate, then four slopes per leg
_TWO_WAY = tl.constexpr(2 / 299_792_458)  # seconds per metre of range


@triton.jit
def position(
    frame: tl.tensor, a: tl.tensor, b: tl.tensor, c: tl.tensor, axis: tl.constexpr
) -> Result:
    """One component of the vector with these coordinates."""
    return (
        a * tl.load(frame + 3 + axis)
        + b * tl.load(frame + 6 + axis)
        + c * tl.load(frame + 9 + axis)
    )


@triton.jit
def _from_antenna(
    antennas: tl.tensor, n: tl.tuple, leg: tl.tensor, pulse: tl.tensor, point: tl.tuple
) -> Result:
    at = antennas + leg * n[1] + pulse
    x, y, z = (
        point[0] - tl.load(at),
        point[1] - tl.load(at + n[2]),
        point[2] - tl.load(at + 2 * n[2]),
    )
    return x, y, z, tl.sqrt(x * x + y * y + z * z + 1e-30)


@triton.jit
def _reading(
    tables: tl.tuple, pulse: tl.tensor, distance: tl.tensor, period: tl.tensor, TAPS: tl.constexpr
) -> Result:
    """The phase in turns and the first tap's bin at a range, each with its rate per metre."""
    reference, band, band_stride = tables
    offset = distance - tl.load(reference + pulse)
    rate = tl.load(band + pulse) * _TWO_WAY
    bins = tl.load(band + band_stride + pulse) * _TWO_WAY * period
    return wrap(rate * offset), rate, bins * offset + (1 - TAPS / 2), bins


@triton.jit
def aim(
    scratch: tl.tensor,
    origins: tl.tensor,
    frame: tl.tensor,
    center: tl.tuple,
    reach: tl.tuple,
    antennas: tl.tensor,
    n: tl.tuple,
    tables: tl.tuple,
    pulse: tl.tensor,
    period: tl.tensor,
    LEGS: tl.constexpr,
    TAPS: tl.constexpr,
    CELLS: tl.constexpr,
) -> Result:
    """Fill the scratch for `AIMED` pulses, and return the series' largest rms phase error."""
    REAL: tl.constexpr = scratch.dtype.element_ty
    ROUNDING: tl.constexpr = 0.28 * (2.0**-23 if tl.float32 == REAL else 2.0**-52)
    slot = tl.arange(0, AIMED)
    total, slack = tl.zeros((AIMED,), tl.float64), tl.zeros((AIMED,), tl.float64)
    for leg in tl.static_range(LEGS):
        x, y, z, r = _from_antenna(antennas, n, leg, pulse, center)
        inverse = 1 / r
        most = reach[3] * inverse / 2
        for k in tl.static_range(3):
            e = frame + 3 + 3 * k
            slope = (x * tl.load(e) + y * tl.load(e + 1) + z * tl.load(e + 2)) * inverse
            most += tl.abs(slope) * reach[k]
            tl.store(scratch + (4 + 4 * leg + k) * AIMED + slot, slope.to(REAL))
        tl.store(scratch + (7 + 4 * leg) * AIMED + slot, (inverse / 2).to(REAL))
        ratio = most * inverse
        total, slack = total + r, slack + most * (ROUNDING + 0.21 * ratio * ratio * ratio)
    turns, rate, first_bin, bins = _reading(tables, pulse, total / LEGS, period, TAPS)
    whole = tl.floor(first_bin)
    tl.store(scratch + slot, turns.to(REAL))
    tl.store(scratch + AIMED + slot, (rate / LEGS).to(REAL))
    tl.store(scratch + 2 * AIMED + slot, ((first_bin - whole) * CELLS).to(REAL))
    tl.store(scratch + 3 * AIMED + slot, (bins * (CELLS / LEGS)).to(REAL))
    tl.store(origins + slot, modulo(whole.to(tl.int64), period).to(tl.int32))
    return tl.max(tl.abs(rate) * slack * (6.283185307179586 / LEGS))


@triton.jit
def by_series(
    scratch: tl.tensor, origins: tl.tensor, slot: tl.tensor, offsets: tl.tuple, LEGS: tl.constexpr
) -> Result:
    """The bin that cells count from, the position in cells, and the phase in turns."""
    a, b, c, square = offsets
    metres = tl.zeros_like(slot * a)
    for leg in tl.static_range(LEGS):
        w = scratch + (4 + 4 * leg) * AIMED + slot
        half = tl.load(w + 3 * AIMED)
        g = half * square + tl.load(w + 2 * AIMED) * c + tl.load(w) * a + tl.load(w + AIMED) * b
        metres += g + g * g * half * (2 * half * g - 1)
    at = scratch + slot
    cells = tl.load(at + 2 * AIMED) + tl.load(at + 3 * AIMED) * metres
    origin = tl.broadcast_to(tl.load(origins + slot), cells.shape)
    return origin, cells, tl.load(at) + tl.load(at + AIMED) * metres


@triton.jit
def closely(
    point: tl.tuple,
    antennas: tl.tensor,
    n: tl.tuple,
    tables: tl.tuple,
    pulse: tl.tensor,
    period: tl.tensor,
    LEGS: tl.constexpr,
    TAPS: tl.constexpr,
    CELLS: tl.constexpr,
    REAL: tl.constexpr,
) -> Result:
    """What `by_series` returns, from each pixel's own range."""
    total = _from_antenna(antennas, n, 0, pulse, point)[3]
    if LEGS == 2:
        total = (total + _from_antenna(antennas, n, 1, pulse, point)[3]) / 2
    turns, _, first_bin, _ = _reading(tables, pulse, total, period, TAPS)
    whole = tl.floor(first_bin)
    origin = (whole - tl.floor(whole / period) * period).to(tl.int32)
    return origin, ((first_bin - whole) * CELLS).to(REAL), turns.to(REAL)


@triton.jit
def beam_weight(
    point: tl.tuple,
    antennas: tl.tensor,
    n: tl.tuple,
    tables: tl.tuple,
    pulse: tl.tensor,
    REAL: tl.constexpr,
) -> Result:
    """The formula of `torchsar.beam.weight`, from each pixel's own look."""
    x, y, z, r = _from_antenna(antennas, n, 0, pulse, point)
    at, row = tables[1] + pulse, tables[2]
    ahead = x * tl.load(at + 2 * row) + y * tl.load(at + 3 * row) + z * tl.load(at + 4 * row)
    off = (ahead / r - tl.load(at + 5 * row)).to(REAL)
    s = tl.minimum(tl.maximum((1 - tl.abs(off)) / tl.load(at + 6 * row).to(REAL), -1), 1)
    t, droop = (1 - tl.abs(s)) / 2, tl.load(at + 7 * row).to(REAL)
    tail = t * t * t * t * t * (126 + t * (-420 + t * (540 + t * (-315 + 70 * t))))
    return tl.where(s > 0, 1 - tail, tail) * (2 - droop + droop * phasor(off / 2)[0]) / 2
