"""Each back end's kernels against their plain twins and their own adjoints, on ragged sizes."""

import numpy as np
import pytest
import torch
from cases import adjoint_gap, noise, relative_error
from kernel_cases import CASES, backproject_case, both_ways, uniform

from torchsar.backends import plain

DTYPES = [torch.complex64, torch.complex128]
ops = torch.ops.torchsar


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CASES)
def test_op_matches_its_specification_and_its_adjoint(name, dtype, kernels):
    limit = (
        5e-6 if dtype == torch.complex64 else 2e-9
    )  # the second is float64's rounding of a range
    for seed in kernels.seeds(12):
        source, target, tables = CASES[name](
            np.random.default_rng(seed), dtype.to_real(), kernels.slow
        )
        x, y = noise(*source, dtype=dtype), noise(*target, dtype=dtype, seed=1)
        ax, ay = both_ways(getattr(kernels, name), x, y, tables)
        true_ax, true_ay = both_ways(getattr(plain, name), x, y, tables)
        assert relative_error(ax, true_ax) < limit, seed
        assert relative_error(ay, true_ay) < limit, seed
        assert adjoint_gap(x, ax, y, ay) < limit, seed
        assert adjoint_gap(x, true_ax, y, true_ay) < limit, seed


def test_quick_range_arithmetic_keeps_its_phase_error(kernels):
    for seed in kernels.seeds(24):
        phase_error = [1e-4, 2e-5, 1e-3][seed % 3]
        source, target, tables = backproject_case(
            np.random.default_rng(seed), torch.float32, kernels.slow, phase_error
        )
        x, y = noise(*source), noise(*target, seed=1)
        found, truth = (
            both_ways(kernels.backproject, x, y, tables),
            both_ways(plain.backproject, x, y, tables),
        )
        assert max(map(relative_error, found, truth)) < phase_error, seed


@pytest.mark.parametrize("dtype", DTYPES)
def test_shared_polynomials_cost_only_the_interpolators_error(dtype, kernels):
    for seed in kernels.seeds(12):
        source, target, tables = backproject_case(
            np.random.default_rng(seed), dtype.to_real(), kernels.slow, overhang=0.1
        )
        x, y = noise(*source, dtype=dtype), noise(*target, dtype=dtype, seed=1)
        ax, ay = both_ways(kernels.backproject, x, y, tables)
        truth = both_ways(plain.backproject, x, y, tables)
        # These cubics fit their kernel to about 3e-5 on white profiles, which fill the whole band.
        assert max(map(relative_error, (ax, ay), truth)) < 1e-4, seed
        assert adjoint_gap(x, ax, y, ay) < (5e-6 if dtype == torch.complex64 else 2e-9), seed


@pytest.mark.parametrize("dtype", DTYPES)
def test_gradient_matches_its_specification(dtype, kernels):
    for seed in kernels.seeds(8):
        source, target, tables = backproject_case(
            np.random.default_rng(seed), dtype.to_real(), kernels.slow
        )
        x, y = noise(*source, dtype=dtype), noise(*target, dtype=dtype, seed=1)
        results = []
        for kernel in (kernels.backproject_gradient, plain.backproject_gradient):
            shapes = (source[1], *tables[2].shape[1:]), source[1:3], (*target[1:], 3)
            results.append([torch.zeros(shape, dtype=torch.float64) for shape in shapes])
            kernel(x, y, *results[-1], *tables)
        assert max(map(relative_error, *results)) < (2e-5 if dtype == torch.complex64 else 1e-8), (
            seed
        )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [1, 15, 16, 17, 1024, 2100])
def test_rotate_matches_its_specification(count, dtype, kernels):
    rng, x = np.random.default_rng(0), noise(5, count, dtype=dtype)
    tables = uniform(rng, 5, scale=9), uniform(rng, 5, scale=0.3)
    found, truth = torch.empty_like(x), torch.empty_like(x)
    kernels.rotate(x, found, *tables)
    plain.rotate(x, truth, *tables)
    assert relative_error(found, truth) < (3e-7 if dtype == torch.complex64 else 1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from NumPy, in Triton's interpreter
@pytest.mark.parametrize("name", CASES)
def test_wild_tables_stay_in_bounds(name, kernels):
    """The guard cells catch a stray write, and AddressSanitizer a stray read."""
    poisons = np.array([np.nan, np.inf, 1e300, -1e18, 0.0])
    for seed in kernels.seeds(5 if kernels.slow else 15):
        rng = np.random.default_rng(seed)
        source, target, tables = CASES[name](rng, torch.float32, kernels.slow)
        for index, table in enumerate(tables):
            if isinstance(table, torch.Tensor) and table.dtype == torch.float64:
                wild = np.where(
                    rng.random(table.shape) < 0.3, rng.choice(poisons, table.shape), table.numpy()
                )
                spoilt = torch.from_numpy(wild)
                for shapes, adjoint in (((source, target), False), ((target, source), True)):
                    guarded = torch.zeros(*shapes[1][:3], shapes[1][3] + 64, dtype=torch.complex64)
                    arguments = *tables[:index], spoilt, *tables[index + 1 :]
                    getattr(kernels, name)(
                        noise(*shapes[0]), guarded[..., 32:-32], *arguments, adjoint
                    )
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
