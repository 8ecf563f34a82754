"""A moving beam against the float64 direct sum, whose weights are written out afresh."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from cases import FORMERS, adjoint_gap, image_error, noise, relative_error, torch_sum, white
from scipy.signal import windows

import torchsar
from torchsar import Beam, ExactBackprojection, FactorizedBackprojection, Geometry, Grid, execute
from torchsar.stages import Decimate

RESERVE = 10 ** (-2 / 20)


def stripmap(apertures=3):
    return scenes.strip(apertures, 400, 96)


def sliding():
    scene = stripmap(2)
    steering = np.linspace(1, -1, len(scene.positions)) * 0.7 * scene.beam.width
    return replace(
        scene, beam=replace(scene.beam, squint=steering), shape=(700, 80), spacing=(3.0, 0.9)
    )


def drone():
    """Squinted, swaying and near, over hills, on a grid that is turned from the track."""
    along = np.linspace(-60, 60, 2400)
    track = np.stack([along, -60 + 0.05 * np.sin(along / 2), 30 + 0 * along], -1)
    i, j = np.indices((420, 70))
    return scenes.Scene(
        track,
        5.8e9,
        200e6 / 128,
        128,
        (420, 70),
        (0.12, 0.3),
        center=(10.0, 0.0, 0.0),
        axes=((0.96, 0.28, 0), (-0.28, 0.96, 0)),
        heights=np.sin(i / 50) * np.cos(j / 30),
        reference_range=np.full(2400, 68.0),
        beam=Beam(0.2, 0.15, axis=np.array([1.0, 0, 0]), edge=0.5),
    )


def bistatic():
    scene = stripmap(2)
    return replace(
        scene, receiver_positions=scene.positions + np.array([300.0, 40, 0]), shape=(500, 40)
    )


@pytest.mark.parametrize("kind", FORMERS)
@pytest.mark.parametrize("make", [stripmap, sliding, drone, bistatic])
def test_the_default_tolerance_holds(make, kind):
    scene = make()
    former = kind(scene.grid(), scene.geometry())
    x, y = white(scene), noise(*scene.shape, seed=1)
    image = former(x)
    assert image_error(scene, x, image) < RESERVE * former.tolerance
    assert adjoint_gap(x, image, y, former.project(y)) < 1e-5
    decimates = any(isinstance(level, Decimate) for level in former.plan().levels)
    assert decimates == (kind is FactorizedBackprojection) or make is drone


@pytest.mark.parametrize("kind", FORMERS)
def test_there_are_no_seams(kind):
    """Every row is checked, so the borders of all parts and tiles are among them."""
    scene = replace(stripmap(2), shape=(830, 32))
    former, x = kind(scene.grid(), scene.geometry()), white(scene)
    assert "parts" in str(former)
    i, j = (index.ravel() for index in np.meshgrid(np.arange(830), [0, 15, 31], indexing="ij"))
    truth = scenes.direct_sum(scene, x.numpy(), scene.points(i, j))
    errors = np.abs(former(x)[i, j].numpy() - truth).reshape(830, 3) / truth.std()
    assert np.sqrt((errors**2).mean(1)).max() < 2 * former.tolerance


def test_a_named_window_moves_with_the_beam(backend):
    scene = replace(stripmap(1), shape=(200, 24))
    x, (i, j) = white(scene), scene.probes()
    former = FactorizedBackprojection(
        scene.grid(), scene.geometry(), window="hamming", backend=backend
    )
    truth = scenes.direct_sum(
        scene, x.numpy() * windows.hamming(96), scene.points(i, j), droop=0.92
    )
    assert relative_error(former(x)[i, j], truth) < 3e-4


def test_ten_times_the_strip_is_ten_times_the_work_in_the_same_memory():
    figures = []
    for apertures in (3, 30):
        scene = scenes.strip(apertures, 300, 64)
        schedule, backend = FactorizedBackprojection(scene.grid(), scene.geometry())._schedule(
            torch.complex64
        )
        memory = max(execute.working_memory(part.plan, backend, 8) for part in schedule.parts)
        figures.append(np.array([schedule.cost, memory]))
    assert (figures[1] / figures[0] < [12, 1.2]).all()


@pytest.mark.parametrize("kind", FORMERS)
def test_pixels_that_the_beam_misses_are_zero(kind):
    scene = replace(stripmap(1), shape=(3000, 16))
    x = white(scene)
    image = kind(scene.grid(), scene.geometry())(x)
    assert not image[:500].any()
    assert image_error(scene, x, image) < 3e-4
    far = replace(scene, center=(3e4, 0.0, 0.0), shape=(8, 8))
    assert not kind(far.grid(), far.geometry())(x).any()


def test_simulated_echoes_are_lit_by_it():
    scene = replace(scenes.strip(1, 60, 16), shape=(50, 9))
    image, points = torch.zeros(50, 9, dtype=torch.complex64), scene.grid().points()
    image[3, 7], image[41, 0] = 1j, 0.5
    echo = torchsar.simulate.point_targets(scene.geometry(), points[[3, 41], [7, 0]], [1j, 0.5])
    assert (
        relative_error(ExactBackprojection(scene.grid(), scene.geometry()).project(image), echo)
        < 1e-4
    )


def test_position_gradients_hold_the_beam_still():
    scene = replace(scenes.strip(1, 40, 12), shape=(40, 6))
    x, y, points = white(scene), noise(*scene.shape, seed=1), scene.grid().points()
    offset = torch.zeros(len(x), 3, dtype=torch.float64, requires_grad=True)
    geometry = scene.geometry().shifted(offset)
    (found,) = torch.autograd.grad(
        ExactBackprojection(scene.grid())(x, geometry), offset, y, retain_graph=True
    )

    weights = torch.from_numpy(scene.lit(points.flatten(0, 1).numpy(), slice(None)))
    tables = geometry.positions[:, None], geometry.reference_range[:, None], geometry.frequencies()
    each = torch_sum(x[:, None], points, *tables) * weights.unflatten(1, scene.shape)
    assert relative_error(found, torch.autograd.grad(each.sum(0), offset, y.to(each))[0]) < 1e-3


def test_it_travels_with_its_geometry():
    scene = replace(scenes.strip(1, 60, 16), shape=(50, 9))
    geometry, x = scene.geometry(), white(scene, 2)
    former = pickle.loads(pickle.dumps(ExactBackprojection(scene.grid(), geometry)))
    halves = [former(x[:, part], geometry.select(part)) for part in (slice(70), slice(70, None))]
    assert image_error(scene, x[1], sum(halves)[1]) < 1e-4
    narrow = replace(scene, beam=replace(scene.beam, width=scene.beam.width / 2))
    both = Geometry.stack([geometry, geometry.with_beam(narrow.beam)])
    compiled = torch.compile(former, backend="aot_eager", fullgraph=True)
    assert max(map(image_error, (scene, narrow), x, compiled(x, both))) < 1e-4


def test_every_way_to_state_a_beam_gives_the_same_weights():
    track = torchsar.simulate.straight_track(600, 3000.0).numpy()
    geometry, times = Geometry(track, 9.6e9, 1e6, 8), track[:, 0] / 150
    points = np.random.default_rng(0).uniform(-1, 1, (60, 3)) * [900, 1500, 0] + [470, 0, 0]
    scene = scenes.Scene(
        track, 0, 0, 0, (1, 1), (1, 1), beam=Beam(0.04, 0.05, axis=np.array([1.0, 0, 0]))
    )
    truth = scene.lit(points, slice(None))
    side = np.hypot(points[:, 1] + 8e3, 5e3)
    first, last = ((points[:, 0] - side * np.tan(angle)) / 150 for angle in (0.07, 0.03))
    front, back = (2 * 150 / 0.03 * np.sin(angle) for angle in (0.07, 0.03))
    for beam in (
        Beam(0.04, 0.05),
        Beam(0.04, boresight=[np.tan(0.05), 0.8, -0.6]),
        Beam.from_doppler((front + back) / 2, front - back, speed=150, wavelength=0.03),
        Beam.from_dwell(track, times, points, (first + last) / 2, last - first),
    ):
        assert relative_error(geometry.with_beam(beam).beam_weights(points), truth) < 1e-6


def test_grid_fit_samples_the_beams_resolution_over_the_whole_strip():
    scene = stripmap()
    grid = Grid.fit(scene.geometry())
    assert grid.spacing[0].item() == pytest.approx(scene.spacing[0], rel=0.03)
    assert grid.shape[0] > 0.9 * scene.shape[0]
    points = grid.points()[[0, 0, -1, -1], [0, -1, 0, -1]]
    assert (scene.geometry().beam_weights(points).sum(0) > 350).all()


def test_a_beam_wider_than_the_pulse_rate_allows_warns_of_ghosts():
    scene = stripmap(1)
    wide = replace(scene, beam=replace(scene.beam, width=1.5 * scene.beam.width))
    with pytest.warns(torchsar.SamplingWarning, match="ghosts will appear") as caught:
        ExactBackprojection(wide.grid(), wide.geometry())
    distance = float(str(caught[0].message).split("appear ")[1].split()[0])
    assert distance == pytest.approx(1.3 * scene.beam.width * 725e3, rel=0.05)


@pytest.mark.parametrize(
    ("beam", "cause"),
    [
        (Beam(0.0), "width must be positive"),
        (Beam(4.0), "radians"),
        (Beam(0.1, edge=0), "edge must be"),
        (Beam([0.1, 0.2]), "a value per pulse"),
        (Beam(0.1, axis=[0, 0, 0]), "axis must not be zero"),
        (Beam(float("nan")), "finite"),
    ],
)
def test_a_bad_beam_is_refused(beam, cause):
    with pytest.raises(ValueError, match=cause):
        scenes.chip(16).geometry().with_beam(beam)


def test_shuffled_pulses_need_the_beams_axis():
    shuffled = stripmap(1).geometry().select(np.random.default_rng(0).permutation(1000))
    with pytest.raises(ValueError, match="out of order"):
        shuffled.with_beam(Beam(0.01))


def test_polar_format_refuses_a_beam():
    scene = stripmap(1)
    with pytest.raises(ValueError, match=r"moving beam.*FactorizedBackprojection"):
        torchsar.PolarFormat(scene.grid(), scene.geometry()).plan()
