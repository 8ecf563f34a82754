import numpy as np
import pytest
import scenes
import torch
from cases import noise, relative_error
from torch import func
from torch.autograd import gradcheck, gradgradcheck

from torchsar import Geometry, bulk_motion_compensation, simulate

BAND = {"center_frequency": 9.6e9, "frequency_step": 1.5e6}


def truth(samples, move, sign=-1):
    count = samples.shape[-1]
    frequencies = np.longdouble(9.6e9) + (np.arange(count) - count // 2) * np.longdouble(1.5e6)
    turns = -2 * sign * move.numpy()[..., None] * frequencies / np.longdouble(scenes.C)
    return samples.numpy() * np.exp(2j * np.pi * (turns - np.rint(turns)).astype(float))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("count", [1, 64, 333, 4096])
def test_accuracy(count, sign, simd):
    move = noise(2, 9).real.double()
    for dtype, ranges, limit in (
        (torch.complex64, 7e5 + 900 * move, 2e-6),
        (torch.complex128, 3 * move, 1e-12),
    ):
        x = noise(2, 9, count, dtype=dtype)
        found = bulk_motion_compensation(x, ranges, sign=sign, **BAND)
        assert found.dtype == dtype
        assert relative_error(found, truth(x, ranges, sign)) < limit


def test_float32_ranges_are_widened_before_any_arithmetic():
    x, target, initial = noise(3, 9, 50), 7e5 + 90 * noise(9).real, 6e5 + 90 * noise(9).imag
    found = bulk_motion_compensation(x.conj(), target, initial_reference_range=initial, **BAND)
    assert (
        relative_error(found, truth(x.conj().resolve_conj(), target.double() - initial.double()))
        < 2e-6
    )


def test_it_moves_a_collection_to_a_new_reference():
    track = scenes.chip(16).positions
    old, new = (
        Geometry(track, 9.6e9 - 10 * 1.5e6, 1.5e6, 21, reference_range=np.full(16, r))
        for r in (1e4, 9990.0)
    )
    before, after = (simulate.point_targets(geometry, [1.0, 2.0, 0.0]) for geometry in (old, new))
    moved = bulk_motion_compensation(
        before, new.reference_range, initial_reference_range=old.reference_range, **BAND
    )
    assert relative_error(moved, after) < 1e-6


def slow_band(samples, ranges):
    return bulk_motion_compensation(samples, ranges, center_frequency=1e8, frequency_step=2e7)


def test_derivatives_of_every_kind():
    x, ranges = noise(2, 3, 4, dtype=torch.complex128), noise(3).real.double()
    assert relative_error(func.vmap(slow_band, (0, None))(x, ranges), slow_band(x, ranges)) == 0
    assert (
        relative_error(func.vmap(slow_band, (None, 0))(x, ranges[None])[0], slow_band(x, ranges))
        == 0
    )
    inputs = x.requires_grad_(), ranges.requires_grad_()
    assert gradcheck(slow_band, inputs, check_forward_ad=True)
    assert gradgradcheck(slow_band, inputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference_range": torch.zeros(4)}, "reference_range must have a value per pulse"),
        ({"reference_range": torch.zeros(2, 1)}, "reference_range must have a value per pulse"),
        ({"reference_range": torch.zeros(3, 5)}, "reference_range must have a value per pulse"),
        ({"initial_reference_range": torch.zeros(4)}, "initial_reference_range"),
        ({"frequency_step": 0.0}, "frequency_step must not be zero"),
        ({"sign": 0}, "sign must be"),
        ({"samples": torch.zeros(2, 5, 8)}, "samples must be complex"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bulk_motion_compensation(
            **{"samples": noise(2, 5, 8), "reference_range": torch.zeros(5)} | BAND | changes
        )
