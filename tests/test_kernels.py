"""Each native op against its plain twin and its adjoint, on ragged sizes at every SIMD level."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from cases import adjoint_gap, noise, relative_error

from torchsar.backends import plain
from torchsar.plan import readout

DTYPES = [torch.complex64, torch.complex128]
ops = torch.ops.torchsar


def uniform(rng, *shape, scale=1.0):
    return torch.from_numpy(rng.uniform(-scale, scale, shape))


def size(rng, most):
    return int(rng.choice([1, 2, *rng.integers(1, most + 1, 4)]))


def pad_case(rng, real):
    rows, count = (size(rng, 3), size(rng, 4), size(rng, 9)), size(rng, 70)
    gain = uniform(rng, *rows[1:]) if rng.random() < 0.5 else None
    return (
        (*rows, count),
        (*rows, count + int(rng.integers(40))),
        (gain, uniform(rng, count).to(real)),
    )


def cut_case(rng, real):
    layers, parents, children, pulses, count = (size(rng, most) for most in (3, 3, 7, 9, 60))
    parent = torch.from_numpy(np.sort(rng.integers(parents, size=children)))
    center = torch.from_numpy(rng.integers(-500, 500, (children, pulses)))
    tables = parent, center, uniform(rng, children, pulses), uniform(rng, count).to(real)
    return (layers, parents, pulses, size(rng, 90)), (layers, children, pulses, count), tables


def decimate_case(rng, real):
    layers, parents, children, pulses, kept = (size(rng, most) for most in (2, 3, 5, 230, 90))
    count, taps = size(rng, int(rng.choice([60, 900]))), size(rng, min(kept, 12))
    taps = min(taps, kept)
    tables = (
        uniform(rng, parents, pulses) if rng.random() < 0.5 else None,
        torch.from_numpy(np.sort(rng.integers(parents, size=children))),
        uniform(rng, children, pulses),
        uniform(rng, children, pulses, scale=3),
        torch.from_numpy(rng.permutation(pulses)),
        torch.from_numpy(np.sort(rng.integers(kept - taps + 1, size=pulses))),
        uniform(rng, pulses, taps).to(real),
    )
    return (layers, parents, pulses, count), (layers, children, kept, count), tables


def backproject_case(rng, real, phase_error=0.0):
    layers, items, pulses, rows, columns = (size(rng, most) for most in (10, 2, 40, 90, 40))
    period, legs, given = 8 * size(rng, 30), int(rng.integers(1, 3)), rng.choice([0, 0, 1, 3])
    shear = torch.from_numpy(np.rint(rng.choice([0, 0.4, -1]) * np.arange(columns)).astype(int))
    top, bottom = -int(shear.max()), rows - int(shear.min())
    cuts = np.unique([top, rng.integers(top, bottom), bottom])
    tiles = [(item, a, b, 0, columns) for item in range(items) for a, b in pairwise(cuts)]

    spacing = rng.choice(
        [0.02, 0.1, 30.0] if phase_error == 0 else [0.02, 0.1]
    )  # 30 m is read sparsely
    frame = torch.cat([uniform(rng, items, 1, 3), spacing * torch.eye(3).expand(items, 3, 3)], 1)
    antennas = (
        uniform(rng, items, legs, 3, pulses, scale=50) + torch.tensor([300.0, -4e3, 2e3])[:, None]
    )
    band = torch.stack(
        [5e9 + uniform(rng, items, pulses, scale=1e6), torch.full((items, pulses), 3e8 / period)], 1
    )
    terms = int(rng.choice([4, 8]))
    # A smooth interpolator, so that rounding onto a neighbouring cell changes nothing.
    kernel = readout.design(
        readout.Choice(8.0, int(rng.integers(7, 10)), terms), 16, 1.0, np.ones(16)
    ).kernel
    tables = (
        torch.tensor(tiles),
        4480 + uniform(rng, len(tiles), pulses, scale=500),
        antennas,
        band,
        frame,
        uniform(rng, items, rows, columns, given, scale=20) if given else None,
        shear,
        torch.from_numpy(kernel).to(real).contiguous(),
        size(rng, 64) if phase_error == 0 else int(rng.integers(18, 65)),
        phase_error,
    )
    return (layers, len(tiles), pulses, period), (layers, items, rows, columns), tables


CASES = {
    "pad": pad_case,
    "cut": cut_case,
    "decimate": decimate_case,
    "backproject": backproject_case,
}


def both_ways(kernel, x, y, tables):
    ax, ay = torch.zeros_like(y), torch.zeros_like(x)
    kernel(x, ax, *tables, False)
    kernel(y, ay, *tables, True)
    return ax, ay


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CASES)
def test_op_matches_its_specification_and_its_adjoint(name, dtype, simd):
    limit = (
        5e-6 if dtype == torch.complex64 else 2e-9
    )  # the second is float64's rounding of a range
    for seed in range(12):
        source, target, tables = CASES[name](np.random.default_rng(seed), dtype.to_real())
        x, y = noise(*source, dtype=dtype), noise(*target, dtype=dtype, seed=1)
        ax, ay = both_ways(getattr(ops, name), x, y, tables)
        true_ax, true_ay = both_ways(getattr(plain, name), x, y, tables)
        assert relative_error(ax, true_ax) < limit, seed
        assert relative_error(ay, true_ay) < limit, seed
        assert adjoint_gap(x, ax, y, ay) < limit, seed
        assert adjoint_gap(x, true_ax, y, true_ay) < limit, seed


@pytest.mark.parametrize("phase_error", [2e-5, 1e-4, 1e-3])
def test_quick_range_arithmetic_keeps_its_phase_error(phase_error, simd):
    for seed in range(12):
        source, target, tables = backproject_case(
            np.random.default_rng(seed), torch.float32, phase_error
        )
        x, y = noise(*source), noise(*target, seed=1)
        found, truth = (
            both_ways(ops.backproject, x, y, tables),
            both_ways(plain.backproject, x, y, tables),
        )
        assert max(map(relative_error, found, truth)) < phase_error, seed


@pytest.mark.parametrize("dtype", DTYPES)
def test_gradient_matches_its_specification(dtype, simd):
    for seed in range(8):
        source, target, tables = backproject_case(np.random.default_rng(seed), dtype.to_real())
        x, y = noise(*source, dtype=dtype), noise(*target, dtype=dtype, seed=1)
        results = []
        for kernel in (ops.backproject_gradient, plain.backproject_gradient):
            shapes = (source[1], *tables[2].shape[1:]), source[1:3], (*target[1:], 3)
            results.append([torch.zeros(shape, dtype=torch.float64) for shape in shapes])
            kernel(x, y, *results[-1], *tables)
        assert max(map(relative_error, *results)) < (2e-5 if dtype == torch.complex64 else 1e-8), (
            seed
        )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [1, 15, 16, 17, 1024, 2100])
def test_rotate_matches_its_specification(count, dtype, simd):
    rng, x = np.random.default_rng(0), noise(5, count, dtype=dtype)
    tables = uniform(rng, 5, scale=9), uniform(rng, 5, scale=0.3)
    found, truth = torch.empty_like(x), torch.empty_like(x)
    ops.rotate(x, found, *tables)
    plain.rotate(x, truth, *tables)
    assert relative_error(found, truth) < (3e-7 if dtype == torch.complex64 else 1e-12)


@pytest.mark.parametrize("poison", [float("nan"), float("inf"), 1e300, -1e18, 0.0])
@pytest.mark.parametrize("name", CASES)
def test_wild_tables_stay_in_bounds(name, poison, simd):
    """The guard cells catch a stray write, and AddressSanitizer a stray read."""
    for seed in range(3):
        rng = np.random.default_rng(seed)
        source, target, tables = CASES[name](rng, torch.float32)
        for index, table in enumerate(tables):
            if isinstance(table, torch.Tensor) and table.dtype == torch.float64:
                spoilt = table.masked_fill(torch.from_numpy(rng.random(table.shape) < 0.3), poison)
                for shapes, adjoint in (((source, target), False), ((target, source), True)):
                    guarded = torch.zeros(*shapes[1][:3], shapes[1][3] + 64, dtype=torch.complex64)
                    arguments = *tables[:index], spoilt, *tables[index + 1 :]
                    getattr(ops, name)(noise(*shapes[0]), guarded[..., 32:-32], *arguments, adjoint)
                    assert not guarded[..., :32].any()
                    assert not guarded[..., -32:].any()


@pytest.mark.parametrize("name", CASES)
def test_mismatched_tables_are_refused(name):
    source, target, tables = CASES[name](np.random.default_rng(4), torch.float32)
    x, y = noise(*source), noise(*target)
    for index, table in enumerate(tables):
        if not isinstance(table, torch.Tensor):
            continue
        wrong = [table[None], table.to(torch.int16), table[:0]]
        if table.dtype == torch.int64 and not (
            name == "cut" and index == 1
        ):  # a centre may be anywhere
            wrong += [table + 2**50, table - 2**50]
        for bad in wrong:
            with pytest.raises(RuntimeError, match=r"dimension|dtype|out of range"):
                getattr(ops, name)(x, y, *tables[:index], bad, *tables[index + 1 :], False)
    with pytest.raises(RuntimeError, match="dtype"):
        getattr(ops, name)(x, y.to(torch.complex128), *tables, False)
