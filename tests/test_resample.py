"""The resampler on its own, against the tones that it must reproduce."""

import numpy as np
import pytest
import torch
from cases import noise, relative_error

from torchsar import bump
from torchsar.resample import resample


@pytest.mark.parametrize("budget", [1e-2, 1e-3, 1e-4, 1e-5, 1e-7])
def test_it_meets_its_budget(budget):
    chosen, cells = bump.choose(budget, 2.0**-52), 200
    count = int(chosen.occupancy * cells)
    spectrum, bins = noise(30, count, dtype=torch.complex128), torch.arange(count) - count // 2

    def tones(positions):
        return torch.exp(2j * np.pi / cells * bins[:, None].double() * positions[..., None, :])

    weighted = spectrum * torch.from_numpy(chosen.weights(count, cells))
    signal = weighted @ tones(torch.arange(cells).double())
    positions = torch.from_numpy(np.random.default_rng(0).uniform(0, cells, (30, 100)))
    truth = (spectrum[:, None] @ tones(positions))[:, 0]
    for layout in (signal, signal.mT.contiguous().mT):
        assert relative_error(resample(layout, positions, chosen), truth) < budget


def test_it_is_differentiable_and_reads_zero_outside():
    positions = torch.tensor([[-0.1, 0.0, 2.6, 4.99, 5.0]] * 2, dtype=torch.float64)
    signal = noise(3, 2, 5, dtype=torch.complex128).requires_grad_()
    chosen = bump.design(6, 0.7)

    def read(x):
        return resample(x, positions, chosen)

    assert (read(signal)[0, 0] != 0).tolist() == [False, True, True, True, False]
    assert torch.autograd.gradcheck(read, signal, check_forward_ad=True)
    assert torch.equal(torch.func.vmap(read)(signal), read(signal))
    compiled = torch.compile(read, backend="aot_eager", fullgraph=True)
    grads = [torch.autograd.grad(f(signal).abs().sum(), signal)[0] for f in (read, compiled)]
    assert torch.equal(*grads)
