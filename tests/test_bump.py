"""Polar format's interpolator on its own, against the tones that it must reproduce."""

import numpy as np
import pytest
import torch
from cases import noise, relative_error

from torchsar import bump


@pytest.mark.parametrize("epsilon", [2.0**-23, 2.0**-52])
def test_its_inverse_holds_at_every_budget(epsilon):
    for budget in np.geomspace(3e-8, 0.1, 60):
        if chosen := bump.choose(budget, epsilon):
            frequency = np.linspace(0, chosen.occupancy / 2, 200)
            inverse = np.polynomial.polynomial.polyval(4 * frequency**2, chosen.inverse(budget))
            assert np.abs(inverse * chosen.response(frequency) - 1).max() < budget / 6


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
