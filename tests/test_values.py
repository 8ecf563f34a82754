"""Geometry and Grid, and every kind of bad input."""

import dataclasses

import numpy as np
import pytest
import scenes
import torch
from cases import FORMERS, SMALL, aliases_allowed, tiny, white
from torch.utils.data import default_collate

from torchsar import (
    ExactBackprojection,
    FactorizedBackprojection,
    Geometry,
    Grid,
    SamplingWarning,
    TooLargeError,
)

SCENE = tiny()
TRACK, GEOMETRY, GRID = SCENE.positions, SCENE.geometry(), SCENE.grid()
NAN_TRACK = np.where(np.arange(20)[:, None] == 7, np.nan, TRACK)


def geometry(**changes):
    given = {
        "positions": TRACK,
        "start_frequency": 9e9,
        "frequency_step": 1e6,
        "num_frequencies": 17,
    }
    return Geometry(**given | changes)


def former(**options):
    return FactorizedBackprojection(GRID, GEOMETRY, **options)


BAD = [
    (lambda: geometry(positions=TRACK.T), r"positions must have shape \[\.\.\., pulses, 3\]"),
    (lambda: geometry(positions=TRACK[:0]), "positions must have shape"),
    (lambda: geometry(positions=NAN_TRACK), r"positions must be finite.*\[7, 0\]"),
    (lambda: geometry(positions=TRACK + 0j), "positions must hold real numbers"),
    (lambda: geometry(positions="track"), "positions must be a tensor"),
    (lambda: geometry(positions=[[1, 2, 3], [1, 2]]), "positions must be a tensor"),
    (
        lambda: geometry(positions=torch.tensor(TRACK, requires_grad=True)),
        "need reference_range given",
    ),
    (lambda: geometry(frequency_step=0), "frequency_step must not be zero"),
    (lambda: geometry(start_frequency=float("inf")), "start_frequency must be finite"),
    (lambda: geometry(start_frequency=[9e9, 9.1e9]), r"start_frequency.*\[batch, 1\]"),
    (lambda: geometry(num_frequencies=0), "num_frequencies must be at least 1"),
    (lambda: geometry(num_frequencies=17.5), "num_frequencies must be a whole number"),
    (lambda: geometry(reference_range=np.ones(19)), "reference_range must broadcast"),
    (lambda: geometry(receiver_positions=TRACK[:5]), "receiver_positions must have shape"),
    (lambda: geometry(positions=[TRACK] * 2, reference_range=np.ones((3, 20))), "must broadcast"),
    (lambda: GEOMETRY.shifted(np.zeros((5, 3))), "offset must have shape"),
    (lambda: GEOMETRY.select([]), "pulses must"),
    (lambda: Geometry.stack([GEOMETRY, geometry(num_frequencies=4)]), "num_frequencies differs"),
    (lambda: Grid((0, 4), 1), r"shape\[0\] must be at least 1"),
    (lambda: Grid(4, 1), r"shape must be \(rows, columns\)"),
    (lambda: Grid((4, 4), (1, 0)), "spacing must not be zero"),
    (lambda: Grid((4, 4), (1, 1, 1)), "spacing must have shape"),
    (lambda: Grid((4, 4), 1, center=(0, 0)), "center must have shape"),
    (lambda: Grid((4, 4), 1, axes=[(1, 0, 0), (-1, 0, 0)]), "axes must span a plane"),
    (lambda: Grid((4, 5), 1, heights=np.zeros((5, 4))), "heights must have shape"),
    (lambda: Grid((1, 1), 1, heights=[[np.nan]]), "heights must be finite"),
    (lambda: Grid.from_points(np.zeros((4, 3))), "points must have shape"),
    (lambda: Grid.fit(GEOMETRY, extent=-1), "extent must be"),
    (lambda: Grid.fit(GEOMETRY, center=(0, -900, 0)), "center lies outside"),
    (lambda: ExactBackprojection(GEOMETRY, GRID), "grid must be a Grid"),
    (lambda: former(tolerance=0), "tolerance 0 is out of reach"),
    (lambda: former(tolerance=-70), "such as 3e-4 for -70 dB"),
    (lambda: former(tolerance=float("nan")), "out of reach"),
    (lambda: former(tolerance="tight"), "tolerance must be a number"),
    (lambda: former(tolerance=1e-7)(white(SCENE)), "out of reach in torch.complex64.*complex128"),
    (lambda: former(backend="gpu"), "backend 'gpu' is unknown.*'torch'"),
    (lambda: former(window="hann"), "unknown window 'hann'"),
    (lambda: former(window=("hamming", 3)), "takes these positive parameters"),
    (lambda: former(window=np.ones(20)), "window must be None, a name"),
    (
        lambda: former(window=(np.ones(17), np.ones(20))),
        "20 pulse weights and 17 frequency weights",
    ),
    (lambda: former()(white(SCENE).real), "samples must be complex64 or complex128"),
    (lambda: former()(white(SCENE).numpy()), "samples must be a tensor"),
    (lambda: former()(white(SCENE).T), "swap the last two"),
    (lambda: former().project(white(SCENE)), r"image must have shape \[\.\.\., 9, 11\]"),
    (lambda: former()(white(SCENE, 3), Geometry.stack([GEOMETRY] * 2)), "must broadcast"),
    (lambda: ExactBackprojection(GRID)(white(SCENE)), "geometry is missing"),
    (
        lambda: ExactBackprojection(GRID, GEOMETRY.shifted(torch.zeros(3, requires_grad=True))),
        "pass it to the call",
    ),
]


@pytest.mark.parametrize(("action", "message"), BAD)
def test_bad_input_names_the_argument_and_the_cure(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action()


@pytest.mark.parametrize("kind", FORMERS)
def test_a_job_too_large_for_memory_is_refused_with_its_size(kind):
    with aliases_allowed():
        huge = kind(Grid((10**6, 10**6), 0.1), GEOMETRY)
    with pytest.raises(TooLargeError, match=r"needs 8,000\.0 GB"):
        huge(white(SCENE))
    assert "8,000.0 GB" in str(huge)
    with pytest.raises(TooLargeError, match="GB"):
        kind(GRID, GEOMETRY)(white(SCENE).expand(10**10, 20, 17))


def test_suspicious_units_warn():
    with pytest.warns(SamplingWarning, match="looks like GHz"):
        geometry(start_frequency=9.6, frequency_step=1e-3)
    with pytest.warns(SamplingWarning, match="positions came as torch.float32"):
        geometry(positions=scenes.orbit(500).positions.astype(np.float32))
    with pytest.warns(SamplingWarning, match="looks like GHz"):
        geometry(frequency_step=1e-3)
    with pytest.warns(SamplingWarning, match="points came as torch.float32"):
        Grid.from_points(torch.full((1, 1, 3), 6e6))
    assert geometry(positions=torch.tensor(TRACK / 10).float()).positions.dtype == torch.float64


@pytest.mark.parametrize("name", scenes.SCENES)
def test_the_benchmark_scenes_do_not_warn(name):
    scene = scenes.SCENES[name]()
    assert ExactBackprojection(scene.grid(), scene.geometry()).grid.shape == scene.shape


def test_values_are_float64_copies_of_any_array_like():
    track = TRACK.astype(">f8")[::-1]
    built = Geometry(track, 9_600_000_001.5, np.float64(1e6), np.int64(17))
    track[:] = 0
    assert np.array_equal(built.positions, TRACK[::-1])
    assert built.frequencies()[2].item() == 9_602_000_001.5
    assert np.allclose(built.reference_range, np.linalg.norm(TRACK[::-1], axis=-1), rtol=1e-15)
    assert Grid((2, 2), [0.1, 0.3]).spacing.tolist() == [0.1, 0.3]
    with pytest.raises(dataclasses.FrozenInstanceError):
        built.num_frequencies = 3


def test_shifted_keeps_the_reference():
    moved = GEOMETRY.shifted([0, 0, 1.0])
    assert torch.equal(moved.reference_range, GEOMETRY.reference_range)
    assert np.array_equal(moved.positions, TRACK + np.array([0, 0, 1]))


def test_points_follow_the_formula():
    scene = dataclasses.replace(
        SMALL["turned-over"](),
        center=(1, 2, 3),
        heights=np.random.default_rng(0).random((257, 311)),
    )
    i, j = scene.probes()
    assert np.allclose(scene.grid().points()[i, j], scene.points(i, j), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "name", ["chip", "orbit", "squinted", "drone", "circular", "bistatic", "shuffled"]
)
def test_fit_is_unaliased_and_nearly_as_large_as_it_can_be(name):
    pulses = SMALL[name]().geometry()
    grid = Grid.fit(pulses)
    ExactBackprojection(grid, pulses)  # any warning is an error
    with pytest.warns(SamplingWarning):
        ExactBackprojection(Grid(grid.shape, 1.5 * grid.spacing), pulses)


def test_fit_samples_the_resolution():
    grid = Grid.fit(scenes.chip().geometry(), extent=(10, 20), oversampling=2)
    assert grid.spacing.tolist() == pytest.approx([0.291 / 2, 0.291 / 2], rel=0.01)
    assert grid.shape == (68, 137)


def test_values_collate():
    other = geometry(start_frequency=np.linspace(9e9, 9.1e9, 20))
    pulses, grids = default_collate(
        [(GEOMETRY, GRID), (other, Grid(GRID.shape, 0.1, center=(1, 2, 3)))]
    )
    assert pulses.batch_shape == grids.batch_shape == (2,)
    assert torch.equal(pulses.frequencies()[1], other.frequencies())
    assert torch.equal(grids.points()[0], GRID.points())


def test_a_detached_value_stops_following_its_parameter():
    heights = torch.zeros(2, 2, dtype=torch.float64, requires_grad=True)
    grid = Grid((2, 2), 1, heights=heights).detach()
    with torch.no_grad():
        heights += 1
    assert not grid.heights.any()


def test_a_cropped_grid_has_the_same_points():
    grid = Grid(
        (7, 10),
        (0.3, -2),
        center=(1, 2, 3),
        axes=[[0.6, 0.8, 0], [0, 0, 1]],
        heights=torch.rand(7, 10),
    )
    for whole in (grid, Grid.from_points(grid.points())):
        part = whole.crop(slice(2, None), slice(1, 5))
        assert torch.allclose(part.points(), grid.points()[2:, 1:5])
    with pytest.raises(ValueError, match="no step"):
        grid.crop(slice(None, None, 2), slice(None))
