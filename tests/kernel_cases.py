"""Random, ragged arguments for each kernel: its source's shape, its target's, and its tables."""

from itertools import pairwise

import numpy as np
import torch

from torchsar import bump
from torchsar.plan import readout


def uniform(rng, *shape, scale=1.0):
    return torch.from_numpy(rng.uniform(-scale, scale, shape))


def size(rng, most):
    return int(rng.choice([1, 2, *rng.integers(1, most + 1, 4)]))


def pad_case(rng, real, small=False):
    rows, count = (size(rng, 3), size(rng, 4), size(rng, 3 if small else 9)), size(rng, 600)
    gain = uniform(rng, *rows[1:]) if rng.random() < 0.5 else None
    return (
        (*rows, count),
        (*rows, count + int(rng.integers(40))),
        (gain, uniform(rng, count).to(real)),
    )


def cut_case(rng, real, small=False):
    layers, parents, children, pulses, count = (
        size(rng, most) for most in (2, 3, 7, 3 if small else 9, 600)
    )
    parent = torch.from_numpy(np.sort(rng.integers(parents, size=children)))
    center = torch.from_numpy(rng.integers(-500, 500, (children, pulses)))
    tables = parent, center, uniform(rng, children, pulses), uniform(rng, count).to(real)
    return (layers, parents, pulses, size(rng, 900)), (layers, children, pulses, count), tables


def decimate_case(rng, real, small=False):
    layers, parents, children, pulses, kept = (
        size(rng, most) for most in ((2, 2, 3, 70, 40) if small else (2, 3, 5, 230, 90))
    )
    count, taps = size(rng, int(rng.choice([60, 150 if small else 900]))), size(rng, min(kept, 12))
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


def sheared_tiles(rng, items, rows, columns):
    shear = torch.from_numpy(np.rint(rng.choice([0, 0.4, -1]) * np.arange(columns)).astype(int))
    top, bottom = -int(shear.max()), rows - int(shear.min())
    cuts = np.unique([top, rng.integers(top, bottom), bottom])
    tiles = [(item, a, b, 0, columns) for item in range(items) for a, b in pairwise(cuts)]
    return tiles, shear, int(np.diff(cuts).max())


def bump_coefficients(rng, real):
    return torch.tensor(bump.design(int(rng.choice(bump.TAPS)), 0.6).coefficients, dtype=real)


def resample_case(rng, real, small=False):
    layers, nodes, rows = (size(rng, most) for most in (2, 3, 12 if small else 40))
    cells, points = size(rng, 300), 3 + size(rng, 40 if small else 100)
    # Rows lie together, a few cells apart, or far apart. Some points fall outside their row.
    along = torch.linspace(-0.1, 1.1, points).double()
    along = along + uniform(rng, nodes, rng.choice([1, rows]), points, scale=0.01)
    apart = uniform(rng, nodes, 2, rows, scale=rng.choice([0.001, 0.02, 0.4]))
    tables = (
        along.expand(nodes, rows, points),
        cells * (apart + torch.tensor([[0.0], [1.0]])),
        uniform(rng, nodes, 2, rows, scale=30) if rng.random() < 0.5 else None,
        uniform(rng, nodes, rows) if rng.random() < 0.5 else None,
        uniform(rng, cells).to(real) if rng.random() < 0.5 else None,
        bump_coefficients(rng, real),
    )
    return (layers, nodes, rows, cells), (layers, nodes, rows, points), tables


def sample_case(rng, real, small=False):
    layers, items, rows, columns = (size(rng, most) for most in (3, 2, 40 if small else 90, 40))
    legs, given, raster = int(rng.integers(1, 3)), rng.choice([0, 0, 1, 3]), rng.integers(40, 70, 2)
    tiles, shear, height = sheared_tiles(rng, items, rows, columns)
    frame = torch.cat([uniform(rng, items, 1, 3), 0.3 * torch.eye(3).expand(items, 3, 3)], 1)
    probes = uniform(rng, items, legs, 3, 3, scale=900) + torch.tensor([300.0, -4e3, 2e3])[:, None]
    mix = uniform(rng, len(tiles), 3, 3, scale=1.5)
    item = [tile[0] for tile in tiles]
    ranges = (probes - frame[:, :1, :, None]).norm(dim=2).mean(1)[item]
    middle = torch.tensor([*raster / 2, 0.3]) - (mix * ranges[:, None]).sum(-1)
    tables = (
        torch.tensor(tiles),
        probes,
        torch.cat([mix, middle[..., None]], -1),
        frame,
        uniform(rng, items, rows, columns, given, scale=10) if given else None,
        shear,
        bump_coefficients(rng, real),
        1 + uniform(rng, size(rng, 9)).to(real),
        height,
        columns,
        size(rng, 64),
    )
    return (layers, len(tiles), *raster.tolist()), (layers, items, rows, columns), tables


def backproject_case(rng, real, small=False, phase_error=0.0, beam=None, overhang=0.0):
    layers, items, pulses, rows, columns = (
        size(rng, most) for most in ((2, 2, 40, 40, 20) if small else (10, 2, 40, 90, 40))
    )
    period, legs, given = 8 * size(rng, 30), int(rng.integers(1, 3)), rng.choice([0, 0, 1, 3])
    tiles, shear, height = sheared_tiles(rng, items, rows, columns)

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
    if rng.random() < 0.4 if beam is None else beam:
        # Some blocks are dark, some evenly lit, and some lie across the beam's edge.
        lit = np.tile([100, 0, 0, -6.7, 0.3, rng.choice([0, 0.8])], (items, pulses, 1))
        lit[..., 3] += rng.uniform(-0.5, 0.5, (items, pulses))
        band = torch.cat([band, torch.from_numpy(lit).mT], 1)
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
        height,
        columns,
        size(rng, 64) if phase_error == 0 and not small else int(rng.integers(18, 65)),
        phase_error,
        overhang,
    )
    return (layers, len(tiles), pulses, period), (layers, items, rows, columns), tables


CASES = {
    "pad": pad_case,
    "cut": cut_case,
    "decimate": decimate_case,
    "backproject": backproject_case,
    "resample": resample_case,
    "sample": sample_case,
}


def both_ways(kernel, x, y, tables):
    ax, ay = torch.zeros_like(y), torch.zeros_like(x)
    kernel(x, ax, *tables, False)
    kernel(y, ay, *tables, True)
    return ax, ay
