"""Polar format's interpolator on its own, against the tones that it must reproduce."""

import numpy as np
import pytest
import torch
from cases import noise, relative_error

from torchsar import bump


@pytest.mark.parametrize("budget", [1e-2, 1e-3, 1e-4, 1e-5, 1e-7])
def test_it_meets_its_budget_in_either_layout(budget):
    chosen, cells = bump.choose(budget, 2.0**-52), 200
    count = int(chosen.occupancy * cells)
    spectrum, bins = noise(30, count, dtype=torch.complex128), torch.arange(count) - count // 2

    def tones(positions):
        return torch.exp(2j * np.pi / cells * bins[:, None].double() * positions[..., None, :])

    weighted = spectrum * torch.from_numpy(chosen.weights(count, cells))
    signal = (weighted @ tones(torch.arange(cells).double()))[None, None]
    positions = torch.from_numpy(np.random.default_rng(0).uniform(0, cells, (30, 100)))
    truth = (spectrum[:, None] @ tones(positions))[:, 0]
    place, kernel = (
        torch.arange(2.0).double()[:, None].expand(1, 2, 30),
        torch.tensor(chosen.coefficients, dtype=torch.float64),
    )
    for layout in (signal, signal.mT.contiguous().mT):
        found = signal.new_empty(1, 1, 30, 100)
        torch.ops.torchsar.resample(
            layout, found, positions[None], place, None, None, None, kernel, False
        )
        assert relative_error(found[0, 0], truth) < budget
